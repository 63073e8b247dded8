package ranges

import (
	"math/rand/v2"
	"testing"
)

func TestSetAgreesWithBitmap(t *testing.T) {
	const n = 40
	rng := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		var s Set
		var want [n]bool
		for range rng.IntN(10) {
			lo := rng.IntN(n)
			hi := min(n, lo+rng.IntN(8))
			s.Add(Range{lo, hi})
			for x := lo; x < hi; x++ {
				want[x] = true
			}
		}
		missing := s.Missing(n)
		if !s.Within(n) || !missing.Within(n) || s.Count()+missing.Count() != n {
			t.Fatalf("%v and %v do not divide [0, %d)", s, missing, n)
		}
		for x, in := range want {
			if s.Has(x) != in || missing.Has(x) == in {
				t.Fatalf("%v, missing %v: wrong about %d", s, missing, x)
			}
		}
	}
}

func TestWithinRefusesMalformedSets(t *testing.T) {
	for _, s := range []Set{{{-1, 2}}, {{2, 2}}, {{0, 2}, {2, 3}}, {{4, 5}, {0, 1}}, {{0, 11}}} {
		if s.Within(10) {
			t.Errorf("%v was accepted", s)
		}
	}
}
