package main

import (
	"math"

	"github.com/fanfold/fanfold/kernel/philox"
)

// This file is the Go twin of montecarlo.c.

// A photon's fates.
const (
	uncollided = iota
	scatteredThrough
	reflected
	absorbed
	fateCount
)

// Absorptions are counted by depth, and by distance from the beam. The last ring takes everything
// beyond the others.
const layers, rings, ringsPerPath = 512, 512, 64

// A slab has a thickness in mean free paths. A collision scatters, isotropically, with the
// probability albedo, and otherwise absorbs.
type slab struct{ thickness, albedo float64 }

// follow returns the fate of a photon that enters along the z axis.
func (s slab) follow(random philox.Stream, absorptions []int64) int {
	x, y, z, dx, dy, dz := 0.0, 0.0, 0.0, 0.0, 0.0, 1.0
	for through := uncollided; ; through = scatteredThrough {
		flight := -math.Log(random.Uniform())
		x, y, z = x+flight*dx, y+flight*dy, z+flight*dz
		if z >= s.thickness {
			return through
		}
		if z < 0 {
			return reflected
		}
		if random.Uniform() >= s.albedo {
			break
		}
		dz = 2*random.Uniform() - 1
		across := math.Sqrt(1 - dz*dz)
		sin, cos := math.Sincos(2 * math.Pi * random.Uniform())
		dx, dy = across*cos, across*sin
	}
	layer, ring := int(z/s.thickness*layers), int(min(math.Sqrt(x*x+y*y)*ringsPerPath, rings-1))
	absorptions[layer*rings+ring]++
	return absorbed
}
