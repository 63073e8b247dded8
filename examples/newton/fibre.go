package main

import (
	_ "embed"
	"math"
)

//go:generate go run github.com/fanfold/fanfold/internal/cmd/genptx -o fibre.ptx fibre.cu
//go:embed fibre.ptx
var fibrePTX []byte

const young = 1000.0

// fluidity is A in a fibre's creep law: creep rate = A·stress⁵.
func fluidity(fibre int) float64 { return 1e-3 * float64(1+fibre%10) }

// relax takes one backward Euler step of a fibre from its committed creep strain. The stress is
// NaN if the step is too long for its Newton iteration.
func relax(fibre int, committed, strain, dt float64) (trial, stress, tangent float64) {
	k := young * dt * fluidity(fibre)
	elastic := young * (strain - committed)
	s := elastic
	for range 9 {
		s4 := s * s * s * s
		residual, slope := s+k*s4*s-elastic, 1+5*k*s4
		if math.Abs(residual) < 1e-12 {
			return strain - s/young, s, young / slope
		}
		s -= residual / slope
	}
	return committed, math.NaN(), math.NaN()
}
