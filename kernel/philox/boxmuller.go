package philox

import "math"

// boxMuller returns r cos(2 pi u2) and r sin(2 pi u2), for r = sqrt(-2 log u1). It is the twin of the
// kernels' ff__box_muller, operation for operation. The conversions stop Go from fusing a product
// into a sum, here or in a caller.
func boxMuller(u1, u2 float64) (z0, z1 float64) {
	m, k := math.Frexp(u1)
	if m < math.Sqrt2/2 {
		m, k = m+m, k-1
	}
	s := (m - 1) / (m + 1)
	radius := math.Sqrt(math.FMA(s, radiusPolynomial(float64(s*s)), float64(float64(k)*minusTwoLn2)))
	back := 0.5 - u2
	forCos := math.Abs(back) - 0.25
	forSin := 0.25 - math.Abs(forCos)
	cos := float64(forCos * turnPolynomial(float64(forCos*forCos)))
	sin := float64(math.Copysign(forSin, back) * turnPolynomial(float64(forSin*forSin)))
	return float64(radius * cos), float64(radius * sin)
}
