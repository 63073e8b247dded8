package main

import (
	"math"
	"slices"
)

// A digest reduces a workload's files to an answer. Each tool draws its own random numbers, so a
// Monte Carlo answer holds only statistics.

func digestSpectra(r *results) answer {
	const waves = 500
	return slices.Concat(exactly(r, "chi2", r.items), exactly(r, "s1", waves), exactly(r, "s2", waves), exactly(r, "sw", 1))
}

func digestAsian(r *results) answer {
	m := take[float64](r, "m", 3)
	// The job tallies no fourth moment. This bounds it, as a multiple of the second's square.
	const kurtosis = 8
	return answer{
		{"paths", m[0], 0},
		mean("payoff", r.items, m[1], m[2]),
		mean("squared payoff", r.items, m[2], kurtosis*m[2]*m[2]/float64(r.items)),
	}
}

func digestPlasticity(r *results) (a answer) {
	const steps, components = 100, 6
	stress, total := take[float64](r, "stress", r.items*steps*components), take[float64](r, "stress_sum", steps*components)
	var squares [steps * components]float64
	var mises, misesSquares [steps]float64 // this varies little between points, so it tests the hardening closely
	for i := range r.items * steps {
		step, s := i%steps, stress[i*components:][:components]
		trace, norm := s[0]+s[1]+s[2], 0.0
		for c, v := range s {
			squares[step*components+c] += v * v
			norm += v * v
		}
		square := 1.5 * (norm - trace*trace/3)
		mises[step] += math.Sqrt(square)
		misesSquares[step] += square
	}
	for i := range total {
		a = append(a, mean("stress", r.items, total[i], squares[i]))
	}
	for step := range steps {
		a = append(a, mean("von Mises stress", r.items, mises[step], misesSquares[step]))
	}
	return a
}

func digestPhotons(r *results) (a answer) {
	const side, block = 512, 64
	var photons int64
	for _, n := range take[int64](r, "fates", 4) {
		a, photons = append(a, count("fates", n)), photons+n
	}
	var coarse [side / block * side / block]int64
	for i, n := range take[int64](r, "absorbed", side*side) {
		coarse[i/side/block*(side/block)+i%side/block] += n
	}
	for _, n := range coarse {
		a = append(a, count("absorbed", n))
	}
	return append(a, figure{"photons", float64(photons), 0})
}

func digestScholes(r *results) (a answer) {
	const tolerance = 2e-5 // a float32 sum of hundreds of terms, in any order
	for _, price := range take[float32](r, "price", r.items) {
		a = append(a, figure{"price", float64(price), tolerance * (1 + math.Abs(float64(price)))})
	}
	return a
}

// Only fanfold runs this, and every build draws the same uniforms.
func digestDeposit(r *results) answer { return exactly(r, "mesh", 512*512) }
