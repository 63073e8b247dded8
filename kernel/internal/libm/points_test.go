package libm

import (
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
)

// points are the arguments of a subject. One that takes a single argument ignores y.
type points struct{ x, y []float64 }

// A domain says where a family of functions is hard, beside zero, infinity and the subnormals.
type domain struct {
	// intervals are sampled evenly, for the first argument.
	intervals [][2]float64
	// edges are where the method changes, or the result leaves the range. Their neighbours are sampled.
	edges []float64
}

var (
	exponential = domain{[][2]float64{{-1.1, 1.1}, {-20, 20}, {-105, 90}, {-750, 712}},
		[]float64{math.Ln2 / 2, 1.5 * math.Ln2, 9, 18, 20, 40, 89, 89.5, 160, 710, 710.6, 1100, 0x1p-25, 0x1p-54,
			126 * math.Ln2, 128 * math.Ln2, 129 * math.Ln2, 150 * math.Ln2, 1022 * math.Ln2, 1024 * math.Ln2, 1025 * math.Ln2, 1075 * math.Ln2}}
	logarithmic = domain{[][2]float64{{0.69, 0.72}, {1.39, 1.43}, {0.3, 3}, {0, 100}}, []float64{1, math.Sqrt2, math.Sqrt2 / 2, 8, 1000}}
	periodic    = domain{[][2]float64{{0.7, 0.9}, {-7, 7}, {0, 600}, {0, 3e6}}, []float64{math.Pi / 4, math.Pi / 2, math.Pi, 0x1p8, 0x1p20}}
	inverse     = domain{[][2]float64{{-1, 1}, {0.45, 0.6}, {0.8, 2}}, []float64{0.5, 1}}
	gaussian    = domain{[][2]float64{{0.6, 1.2}, {-6.5, 6.5}, {0, 11}, {0, 28}}, []float64{0.75, 4, 6, 10.5, 27.5}}
	rounding    = domain{[][2]float64{{-4, 4}, {-1e10, 1e10}}, []float64{0.5, 1.5, 2.5, 0x1p22, 0x1p23, 0x1p31, 0x1p32, 0x1p51, 0x1p52, 0x1p63}}
	ordinary    = domain{[][2]float64{{-2, 2}, {-30, 30}}, []float64{1, 27, 0x1p50, 0x1p-50, 0x1p500, 0x1p-500}}
)

// families has each family's bound in ULP, and its domain.
var families = map[string]struct {
	bound float64
	domain
}{
	"exp": {1, exponential}, "expm1": {2, exponential}, "sinh": {2, exponential}, "cosh": {2, exponential}, "tanh": {2, exponential},
	"exp2": {2, domain{[][2]float64{{-1, 1}, {-155, 130}, {-1080, 1030}}, []float64{0.5, 126, 128, 150, 160, 1022, 1024, 1075, 1100}}},
	"log":  {1, logarithmic}, "log2": {2, logarithmic}, "log10": {2, logarithmic}, "pow": {1, logarithmic},
	"log1p": {2, domain{[][2]float64{{-1, 2}, {0.4, 0.7}, {0, 100}}, []float64{1, math.Sqrt2 - 1, 1 - math.Sqrt2/2, 0x1p25, 0x1p54}}},
	"sin":   {1, periodic}, "cos": {1, periodic}, "tan": {2, periodic},
	"asin": {2, inverse}, "acos": {2, inverse}, "atan": {2, inverse}, "atan2": {2, inverse},
	"erf": {2, gaussian}, "erfc": {2, gaussian},
	"cbrt": {1, ordinary}, "hypot": {2, ordinary}, "fmin": {0, ordinary}, "fmax": {0, ordinary},
	"round": {0, rounding}, "lround": {0, rounding}, "llround": {0, rounding}, "lrint": {0, rounding}, "llrint": {0, rounding},
	"normal0": {bound: 6}, "normal1": {bound: 6},
}

// A sampler draws the points of one subject.
type sampler struct {
	subject
	domain
	*rand.Rand
	points
}

// sampleAll returns, for each subject, its special points and so many random ones.
func sampleAll(all []subject, count int, seed uint64) []points {
	inputs := make([]points, len(all))
	for i, subject := range all {
		s := sampler{subject: subject, domain: families[subject.family].domain, Rand: rand.New(rand.NewPCG(seed, uint64(i)))}
		if s.intervals == nil {
			s.addUniforms(count)
		} else {
			s.addSpecial()
			s.addRandom(count)
		}
		inputs[i] = s.points
	}
	return inputs
}

func (s *sampler) add(x, y float64) {
	if s.single() {
		x, y = float64(float32(x)), float64(float32(y))
	}
	s.x, s.y = append(s.x, x), append(s.y, y)
}

// format returns the digits of the subject's type, and the exponents of its least number and of its overflow.
func (s *sampler) format() (digits, least, overflow int) {
	if s.single() {
		return 24, -149, 128
	}
	return 53, -1074, 1024
}

func (s *sampler) addSpecial() {
	digits, least, overflow := s.format()
	ulp := math.Ldexp(1, -digits)
	var values []float64
	for _, v := range []float64{0, math.Inf(1), math.NaN(), math.Ldexp(1, least), math.Ldexp(1, least+digits-1),
		math.Ldexp(1-ulp, overflow), 0.5, 1, 1 - ulp, 2, 3, 2.5, 1/ulp - 1, 1 / ulp} {
		values = append(values, v, -v)
	}
	for _, x := range values {
		for i, y := range values {
			if s.binary || i == 0 {
				s.add(x, y)
			}
		}
	}
	for _, edge := range s.edges {
		for step := -2.0; step <= 2; step++ {
			s.add(edge*(1+step*ulp), 1.5)
			s.add(-edge*(1+step*ulp), 7)
		}
	}
}

func (s *sampler) addRandom(count int) {
	digits, least, overflow := s.format()
	if slices.Equal(s.edges, periodic.edges) {
		for exponent := 1 - digits; exponent <= overflow-digits; exponent += 1 + 4000/count {
			s.add(nearestQuarterTurn(digits, exponent), 0)
		}
	}
	for range count {
		x := s.draw()
		switch y := s.draw(); {
		case s.IntN(8) == 0:
			s.add(x, y)
		case s.family != "pow":
			s.add(x, x*s.between(-3, 3))
		case s.IntN(4) == 0:
			s.add(-x, math.Round(s.between(-20, 20))/2)
		default: // results of every size
			s.add(math.Abs(x), s.between(float64(least-2), float64(overflow+1))/math.Log2(math.Abs(x)))
		}
	}
}

func (s *sampler) between(lo, hi float64) float64 {
	return lo + (hi-lo)*float64(s.Uint64())*0x1p-64
}

func (s *sampler) draw() float64 {
	digits, least, overflow := s.format()
	scaled := func(lo, hi int) float64 {
		return math.Copysign(math.Ldexp(s.between(1, 2), lo+s.IntN(hi-lo)), s.between(-1, 1))
	}
	switch s.IntN(8) {
	case 0:
		return scaled(least, overflow)
	case 1:
		return scaled(-digits, digits)
	case 2:
		return math.Copysign(s.edges[s.IntN(len(s.edges))], s.between(-1, 3)) * (1 + scaled(-digits, -2))
	}
	interval := s.intervals[s.IntN(len(s.intervals))]
	return s.between(interval[0], interval[1])
}

// addUniforms adds numbers such as ff_uniform gives, often next to a multiple of a quarter.
func (s *sampler) addUniforms(count int) {
	uniform := func() float64 {
		bits := s.Uint64()
		if s.IntN(4) == 0 {
			bits = s.Uint64()>>62<<62 + uint64(int64(bits)>>s.IntN(64))
		}
		return float64(bits>>11|1) * 0x1p-53
	}
	for range count {
		s.add(uniform(), uniform())
	}
}

// nearestQuarterTurn returns the number m 2^exponent, with m of at most so many digits, that comes
// nearest to a multiple of pi/2. m is the denominator of a convergent of 2^exponent 2/pi.
func nearestQuarterTurn(digits, exponent int) float64 {
	above, below := new(big.Int).Lsh(big.NewInt(2), uint(piBits+exponent)), new(big.Int).Set(scaledPi)
	above.Mod(above, below)
	previous, m := big.NewInt(0), big.NewInt(1)
	for {
		quotient, rest := new(big.Int).QuoRem(below, above, new(big.Int))
		next := quotient.Add(quotient.Mul(quotient, m), previous)
		if next.BitLen() > digits {
			return math.Ldexp(float64(m.Int64()), exponent)
		}
		previous, m, below, above = m, next, above, rest
	}
}

const piBits = 1400

// scaledPi is about pi 2^piBits, from the series 2 (1 + 1/3 + 1*2/(3*5) + ...).
var scaledPi = func() *big.Int {
	sum, term := new(big.Int), new(big.Int).Lsh(big.NewInt(2), piBits)
	for n := int64(1); term.Sign() > 0; n++ {
		sum.Add(sum, term)
		term.Quo(term.Mul(term, big.NewInt(n)), big.NewInt(2*n+1))
	}
	return sum
}()
