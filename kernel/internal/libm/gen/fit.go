package main

import "slices"

// A target is a function to approximate. At x it gives the wanted value, and the weight that turns
// an error in that value into a relative error in the final result.
type target struct {
	from, to float64
	at       func(x number) (value, weight number)
}

// A sample is a target at one point.
type sample struct{ x, value, weight number }

// samples returns the target at Chebyshev's nodes, which leave out the ends and the middle.
func (t target) samples() []sample {
	const count = 160
	half := mul(sub(num(t.to), num(t.from)), num(0.5))
	all := make([]sample, count)
	for i := range all {
		x := add(num(t.from), mul(half, sub(one, cos(quo(mul(pi, num(float64(2*i+1))), num(2*count))))))
		value, weight := t.at(x)
		all[i] = sample{x, value, abs(weight)}
	}
	return all
}

func (s sample) miss(coefficients []number) number {
	sum := blank()
	for _, c := range slices.Backward(coefficients) {
		sum = add(mul(sum, s.x), c)
	}
	return abs(mul(sub(sum, s.value), s.weight))
}

// fit returns a nearly minimax polynomial with coefficients of so many bits, and its worst weighted
// error. It is Lawson's method: least squares, with more emphasis each time where the error is large.
func fit(samples []sample, terms, bits int) (coefficients []number, worst number) {
	const passes = 8
	emphasis := make([]number, len(samples))
	for i, s := range samples {
		emphasis[i] = mul(s.weight, s.weight)
	}
	for range passes {
		exact := leastSquares(samples, emphasis, terms, precision)
		for i, s := range samples {
			emphasis[i] = mul(emphasis[i], s.miss(exact))
		}
	}
	coefficients, worst = leastSquares(samples, emphasis, terms, bits), blank()
	for _, s := range samples {
		worst = larger(worst, s.miss(coefficients))
	}
	return coefficients, worst
}

// leastSquares solves the normal equations. It eliminates from the highest power down, so that each
// coefficient makes up for the rounding of those below it.
func leastSquares(samples []sample, emphasis []number, terms, bits int) []number {
	moments, right := slices.Repeat([]number{blank()}, 2*terms-1), slices.Repeat([]number{blank()}, terms)
	for i, s := range samples {
		power := emphasis[i]
		for k := range moments {
			moments[k] = add(moments[k], power)
			if k < terms {
				right[k] = add(right[k], mul(power, s.value))
			}
			power = mul(power, s.x)
		}
	}
	rows := make([][]number, terms)
	for i := range rows {
		rows[i] = slices.Clone(moments[i : i+terms])
	}
	for pivot := terms - 1; pivot > 0; pivot-- {
		for i := range pivot {
			factor := quo(rows[i][pivot], rows[pivot][pivot])
			for j := range pivot {
				rows[i][j] = sub(rows[i][j], mul(factor, rows[pivot][j]))
			}
			right[i] = sub(right[i], mul(factor, right[pivot]))
		}
	}
	coefficients := make([]number, terms)
	for i := range coefficients {
		rest := right[i]
		for j := range i {
			rest = sub(rest, mul(rows[i][j], coefficients[j]))
		}
		coefficients[i] = rounded(quo(rest, rows[i][i]), bits)
	}
	return coefficients
}
