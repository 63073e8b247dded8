package main

import (
	"errors"
	"math"

	"github.com/fanfold/fanfold/kernel/philox"
)

// This file is the Go twin of plasticity.c.

// A tensor is symmetric, in Mandel notation: xx, yy, zz, then yz, xz and xy times √2.
type tensor = [6]float64

// A material flows at yield + saturation × (1 − exp(−rate × equivalent plastic strain)), about a
// back stress of kinematic × plastic strain.
type material struct{ young, poisson, yield, saturation, rate, kinematic float64 }

type state struct {
	plastic    tensor
	equivalent float64
}

func (m material) validate() error {
	switch {
	case !(m.young > 0 && m.yield > 0):
		return errors.New("-young and -yield must be above 0")
	case !(m.poisson > -1 && m.poisson < 0.5):
		return errors.New("-poisson must be above -1 and below 0.5")
	case !(min(m.saturation, m.rate, m.kinematic) >= 0):
		return errors.New("-saturation, -rate and -kinematic must be 0 or more")
	case math.IsInf(m.young+m.yield+m.saturation+m.rate+m.kinematic, 0):
		return errors.New("the material's constants must be finite")
	}
	return nil
}

// update advances a point to a total strain by radial return, and reports whether that converged.
func (m *material) update(s *state, strain, stress *tensor) bool {
	shear, bulk := m.young/(2*(1+m.poisson)), m.young/(3*(1-2*m.poisson))
	volume := strain[0] + strain[1] + strain[2]
	var over tensor
	var mises float64
	for i, unit := range &identity {
		deviator := 2 * shear * (strain[i] - unit*(volume/3) - s.plastic[i])
		stress[i] = deviator + unit*bulk*volume
		over[i] = deviator - m.kinematic*s.plastic[i]
		mises += 1.5 * over[i] * over[i]
	}
	if mises = math.Sqrt(mises); mises <= m.yield {
		return true
	}

	stiffness, slip := 3*shear+1.5*m.kinematic, 0.0
	for iteration := 0; ; iteration++ {
		unspent := m.saturation * math.Exp(-m.rate*(s.equivalent+slip))
		excess := mises - stiffness*slip - (m.yield + m.saturation - unspent)
		if iteration == 0 && excess <= 0 {
			return true
		}
		if iteration == 50 || math.IsNaN(excess) || math.IsInf(excess, 0) {
			return false
		}
		slip += excess / (stiffness + m.rate*unspent)
		if math.Abs(excess) <= 1e-10*mises {
			break
		}
	}
	s.equivalent += slip
	for i := range over {
		flow := 1.5 * slip / mises * over[i]
		s.plastic[i] += flow
		stress[i] -= 2 * shear * flow
	}
	return true
}

var identity = tensor{1, 1, 1}

// integrate takes one point through its history and adds each step's stress to sum. An empty given
// stands for one cycle of 1% tension and compression, scattered in all components; out may be empty.
func (m *material) integrate(point int, given, out, sum []float64) bool {
	random := philox.New(seed, point)
	peak := tensor{0.01, -0.005, -0.005}
	for i := range peak {
		peak[i] += 0.004 * (random.Uniform() - 0.5)
	}
	var s state
	var strain, stress tensor
	steps := len(sum) / 6
	for step := range steps {
		if len(given) > 0 {
			strain = tensor(given[6*step:])
		} else {
			load := math.Abs(math.Abs(4*float64(step+1)/float64(steps)-1)-2) - 1
			for i := range strain {
				strain[i] = load * peak[i]
			}
		}
		if !m.update(&s, &strain, &stress) {
			return false
		}
		if len(out) > 0 {
			copy(out[6*step:], stress[:])
		}
		for i, component := range &stress {
			sum[6*step+i] += component
		}
	}
	return true
}
