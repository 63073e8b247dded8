package main

// The ends of reduced arguments, with room for the rounding of the reduction.
const (
	halfLn2          = 0.3467
	logRatioSquared  = 0.02944 // of (m - 1)/(m + 1), for m = sqrt(2)
	quarterPiSquared = 0.617
	erfSeam          = 0.75
)

var (
	minusTwoLn2 = mul(num(-2), ln2)

	radiusPolynomial = polynomial{"radius_poly", "-4 atanh(s)/s for x = s^2", 7, 0, 1, target{0, logRatioSquared, func(z number) (number, number) {
		return relative(mul(num(-4), oddSeries(z, 1)))
	}}}
	turnPolynomial = polynomial{"turn_poly", "sin(2 pi t)/t for x = t^2", 8, 0, 4, target{0, 0.0625, func(z number) (number, number) {
		turn := add(pi, pi)
		return relative(mul(turn, factorialSeries(neg(mul(z, mul(turn, turn))), 1, 2)))
	}}}
)

// relative is the target of a value that is a factor of the result.
func relative(value number) (number, number) { return value, quo(one, value) }

// afterOne is the target of p, where ratio = 1 + z p is a factor of the result.
func afterOne(z, ratio number) (number, number) { return quo(sub(ratio, one), z), quo(z, ratio) }

// blocks returns the generated definitions of each C file.
func blocks() map[string][]string {
	return map[string][]string{
		"constants.h": {
			split("LN2", ln2, hi, lo),
			split("LOG2E", quo(one, ln2), hi, lo),
			split("HALF_PI", quo(pi, num(2)), hi, lo),
			constant("SQRT_HALF", sqrt(num(0.5))),
		},
		"exp.h": {
			polynomial{"exp_poly", "(exp(x) - 1 - x)/x^2", 10, 5, 0, target{-halfLn2, halfLn2, func(x number) (number, number) {
				return factorialSeries(x, 2, 1), quo(mul(x, x), exp(x))
			}}}.c(),
		},
		"exp2.h": {
			polynomial{"exp2_poly", "(2^x - 1)/x", 11, 6, 1, target{-0.5, 0.5, exp2Remainder}}.c(),
		},
		"expm1.h": {
			polynomial{"expm1_poly", "(exp(x) - 1 - x)/x^2", 10, 5, 1, target{-halfLn2, halfLn2, func(x number) (number, number) {
				return factorialSeries(x, 2, 1), quo(x, factorialSeries(x, 1, 1))
			}}}.c(),
		},
		"sinh.h": {
			polynomial{"sinh_poly", "(sinh(r) - r)/r^3 for x = r^2", 5, 2, 0, target{0, 0.1202, func(z number) (number, number) {
				return factorialSeries(z, 3, 2), z
			}}}.c(),
			polynomial{"cosh_poly", "(cosh(r) - 1)/r^2 for x = r^2", 5, 3, 1, target{0, 0.1202, func(z number) (number, number) {
				return factorialSeries(z, 2, 2), z
			}}}.c(),
		},
		"log.h": {
			split("SHORT_LN2", ln2, part{"HI", 42, 16}, lo),
			split("LOG10_2", quo(ln2, ln10), part{"HI", 42, 16}, lo),
			split("LOG10E", quo(one, ln10), hi, lo),
			polynomial{"log_poly", "(2 atanh(s) - 2s)/s^3 for x = s^2", 7, 3, 0, target{0, logRatioSquared, func(z number) (number, number) {
				return mul(num(2), oddSeries(z, 3)), mul(z, num(0.5))
			}}}.c(),
		},
		"pow_float.h": {
			// The weights count in a float's ULP, and the first has the largest logarithm of a result.
			polynomial{"short_log2_poly", "2 atanh(s)/(s ln 2) for x = s^2", 5, 0, 0, target{0, logRatioSquared, func(z number) (number, number) {
				value := quo(mul(num(2), oddSeries(z, 1)), ln2)
				return value, quo(num(104*0x1p-29), value)
			}}}.c(),
			polynomial{"short_exp2_poly", "(2^x - 1)/x", 6, 0, 0, target{-0.5, 0.5, func(x number) (number, number) {
				value, weight := exp2Remainder(x)
				return value, mul(weight, num(0x1p-29))
			}}}.c(),
		},
		"pow_double.h": {
			split("TWO_THIRDS", quo(num(2), num(3)), hi, lo),
			// The weight has the largest logarithm of a result, which magnifies the error.
			polynomial{"pow_poly", "(2 atanh(s) - 2s - 2s^3/3)/s^5 for x = s^2", 7, 0, 1, target{0, logRatioSquared, func(z number) (number, number) {
				return mul(num(2), oddSeries(z, 5)), mul(mul(z, z), num(745.0/2))
			}}}.c(),
		},
		"angle.h": {
			constant("TWO_OVER_PI", quo(num(2), pi)),
			split("QUARTER_TURN", quo(pi, num(2)), hi, part{"MID", 33, 16}, lo),
			twoOverPi(),
		},
		"sin.h": {
			polynomial{"sin_poly", "(sin(r) - r)/r^3 for x = r^2", 6, 3, 1, target{0, quarterPiSquared, func(z number) (number, number) {
				return afterOne(z, factorialSeries(neg(z), 1, 2))
			}}}.c(),
			polynomial{"cos_poly", "(cos(r) - 1 + r^2/2)/r^4 for x = r^2", 6, 3, 0, target{0, quarterPiSquared, func(z number) (number, number) {
				return factorialSeries(neg(z), 4, 2), quo(mul(z, z), factorialSeries(neg(z), 0, 2))
			}}}.c(),
		},
		"atan.h": {
			polynomial{"atan_poly", "(atan(t) - t)/t^3 for x = t^2", 20, 9, 2, target{0, 1, func(z number) (number, number) {
				return afterOne(z, atanRatio(z))
			}}}.c(),
		},
		"asin.h": {
			polynomial{"asin_poly", "(asin(t) - t)/t^3 for x = t^2", 12, 5, 1, target{0, 0.25, func(z number) (number, number) {
				return afterOne(z, asinRatio(z))
			}}}.c(),
		},
		"erf.h": {
			constant("ERF_SEAM", num(erfSeam)),
			split("LN_SQRT_PI", log(sqrt(pi)), part{"HI", 40, 14}, lo),
			polynomial{"erf_near_poly", "erf(a)/a - 1 for x = a^2", 11, 6, 2, target{0, erfSeam * erfSeam, func(z number) (number, number) {
				return sub(erfRatio(z), one), one
			}}}.c(),
			polynomial{"erf_far_poly", "log(erfc(a)) + a^2 for x = a - 1", 19, 7, 1, target{erfSeam - 1, 5, func(x number) (number, number) {
				a := add(x, one)
				scaled := erfcx(a)
				return log(scaled), larger(quo(scaled, exp(mul(a, a))), num(0x1p-46))
			}}}.c(),
			polynomial{"erfc_poly", "exp(-a^2)/(sqrt(pi) erfc(a)) - a for x = (a - 2)/(a + 3)", 23, 10, 2, target{-0.334, 0.84, func(x number) (number, number) {
				a := quo(add(num(2), mul(num(3), x)), sub(one, x))
				weight := mul(sqrt(pi), erfcx(a))
				return sub(quo(one, weight), a), weight
			}}}.c(),
		},
		"cbrt.h": {
			constant("CBRT_ODD", quo(sub(inverseCbrt(num(2)), inverseCbrt(num(0.5))), num(2))),
			constant("CBRT_EVEN", sub(quo(add(inverseCbrt(num(2)), inverseCbrt(num(0.5))), num(2)), one)),
			polynomial{"cbrt_poly", "x^(-1/3), a first guess", 6, 6, 0, target{0.707, 1.415, func(x number) (number, number) {
				// Newton's method squares an error of about this weight.
				return inverseCbrt(x), num(0x1p-44)
			}}}.c(),
		},
		"box_muller.h": {
			constant("MINUS_TWO_LN2", minusTwoLn2),
			radiusPolynomial.c(),
			turnPolynomial.c(),
		},
	}
}

func exp2Remainder(x number) (value, weight number) {
	return mul(ln2, factorialSeries(mul(x, ln2), 1, 1)), quo(x, exp(mul(x, ln2)))
}

func inverseCbrt(x number) number { return exp(quo(log(x), num(-3))) }
