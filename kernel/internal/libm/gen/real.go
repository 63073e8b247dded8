package main

import "math/big"

// precision leaves hundreds of bits after the cancellations of a fit's normal equations.
const precision = 512

// A number is never changed once it is made.
type number = *big.Float

func blank() number          { return new(big.Float).SetPrec(precision) }
func num(x float64) number   { return blank().SetFloat64(x) }
func add(a, b number) number { return blank().Add(a, b) }
func sub(a, b number) number { return blank().Sub(a, b) }
func mul(a, b number) number { return blank().Mul(a, b) }
func quo(a, b number) number { return blank().Quo(a, b) }
func neg(a number) number    { return blank().Neg(a) }
func abs(a number) number    { return blank().Abs(a) }
func sqrt(a number) number   { return blank().Sqrt(a) }

func rounded(a number, bits int) number {
	return blank().Set(new(big.Float).SetPrec(uint(bits)).Set(a))
}

func larger(a, b number) number {
	if a.Cmp(b) > 0 {
		return a
	}
	return b
}

var (
	one  = num(1)
	pi   = blank().SetMantExp(new(big.Float).SetInt(scaledPi(precision)), -precision)
	ln2  = log(num(2))
	ln10 = log(num(10))
)

// scaledPi returns pi times 2^bits, by Machin's formula.
func scaledPi(bits uint) *big.Int {
	const guard = 32
	arccot := func(factor, n int64) *big.Int {
		sum, power := new(big.Int), new(big.Int).Lsh(big.NewInt(factor), bits+guard)
		power.Quo(power, big.NewInt(n))
		for k := int64(1); power.Sign() != 0; k += 2 {
			sum.Add(sum, new(big.Int).Quo(power, big.NewInt(k)))
			power.Quo(power, big.NewInt(-n*n))
		}
		return sum
	}
	sum := new(big.Int).Sub(arccot(16, 5), arccot(4, 239))
	return sum.Rsh(sum, guard)
}

// series sums terms that start at first. Term n is term n-1 times x and times the fraction ratio(n).
func series(first, x number, ratio func(n int) (above, below int)) number {
	const bits = 160
	sum, term := first, first
	for n := 1; term.Sign() != 0 && term.MantExp(nil) > sum.MantExp(nil)-bits; n++ {
		above, below := ratio(n)
		term = quo(mul(mul(term, x), num(float64(above))), num(float64(below)))
		sum = add(sum, term)
	}
	return sum
}

// factorialSeries returns the sum of x^n / (start + step*n)!, for a step of 1 or 2. With it, the
// remainders of exp, sin, cos, sinh and cosh need no subtraction.
func factorialSeries(x number, start, step int) number {
	first := one
	for k := 2; k <= start; k++ {
		first = quo(first, num(float64(k)))
	}
	return series(first, x, func(n int) (int, int) {
		last := start + step*n
		if step == 2 {
			return 1, last * (last - 1)
		}
		return 1, last
	})
}

// oddSeries returns the sum of z^n / (start + 2n), a remainder of atanh.
func oddSeries(z number, start int) number {
	return series(quo(one, num(float64(start))), z, func(n int) (int, int) { return start + 2*n - 2, start + 2*n })
}

func exp(x number) number {
	if x.Sign() < 0 {
		return quo(one, exp(neg(x)))
	}
	return factorialSeries(x, 0, 1)
}

func cos(x number) number { return factorialSeries(neg(mul(x, x)), 0, 2) }

func log(x number) number {
	root := sqrt(sqrt(sqrt(x)))
	s := quo(sub(root, one), add(root, one))
	return mul(mul(num(16), s), oddSeries(mul(s, s), 1))
}

// atanRatio returns atan(x)/x for z = x^2, by Euler's series.
func atanRatio(z number) number {
	return series(quo(one, add(one, z)), quo(z, add(one, z)), func(n int) (int, int) { return 2 * n, 2*n + 1 })
}

// asinRatio returns asin(x)/x for z = x^2.
func asinRatio(z number) number {
	return series(one, z, func(n int) (int, int) { return (2*n - 1) * (2*n - 1), 2 * n * (2*n + 1) })
}

// erfRatio returns erf(x)/x for z = x^2.
func erfRatio(z number) number {
	return series(quo(num(2), sqrt(pi)), neg(z), func(n int) (int, int) { return 2*n - 1, n * (2*n + 1) })
}

// erfcx returns exp(x^2) erfc(x), for a positive x.
func erfcx(x number) number {
	if z := mul(x, x); x.Cmp(num(4)) < 0 {
		return mul(exp(z), sub(one, mul(x, erfRatio(z))))
	}
	fraction := x
	for n := 150; n > 0; n-- {
		fraction = add(x, quo(num(float64(n)/2), fraction))
	}
	return quo(one, mul(sqrt(pi), fraction))
}
