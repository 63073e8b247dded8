package exact

import (
	"math"
	"math/big"
	"math/rand/v2"
	"testing"

	"github.com/fanfold/fanfold/internal/elem"
)

// value is bin i of s, without rounding.
func value(s *Sum, i int) *big.Float {
	total := new(big.Float).SetPrec(4096)
	for p, digits := range s.Digits {
		if digits != nil {
			total.Add(total, new(big.Float).SetMantExp(new(big.Float).SetInt64(digits[i]), p*DigitBits+LowestBit))
		}
	}
	if s.Rest != nil {
		total.Add(total, big.NewFloat(s.Rest[i]))
	}
	return total
}

func rounded(s *Sum) (singles []uint32, doubles []uint64) {
	singles, doubles = make([]uint32, s.Len), make([]uint64, s.Len)
	s.Round(elem.Float32, elem.Bytes(singles))
	s.Round(elem.Float64, elem.Bytes(doubles))
	return singles, doubles
}

// randomSum favours digits with few bits set, which make ties, near ties and cancellation.
func randomSum(r *rand.Rand, lowest, planes int) *Sum {
	digit := func() int64 {
		sign := r.Int64N(2)*2 - 1
		return sign * [...]int64{0, 1, 1 << r.IntN(62), 1<<r.IntN(62) + 1<<r.IntN(40), 1<<DigitBits - 1, r.Int64N(1 << 62)}[r.IntN(6)]
	}
	s := &Sum{Len: 200}
	for p := lowest; p < min(lowest+planes, Planes); p++ {
		if r.IntN(5) > 0 {
			s.Digits[p] = make([]int64, s.Len)
			for i := range s.Len {
				s.Digits[p][i] = digit()
			}
		}
	}
	if r.IntN(2) == 0 {
		s.Rest = make([]float64, s.Len)
		for i := range s.Len {
			s.Rest[i] = math.Ldexp(float64(digit()), min((lowest+r.IntN(7)-3)*DigitBits+LowestBit, 960))
		}
	}
	return s
}

func TestRoundMatchesBigFloat(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for lowest := range Planes {
		for planes := range 7 {
			s := randomSum(r, lowest, planes)
			singles, doubles := rounded(s)
			for i := range s.Len {
				want := value(s, i)
				single, _ := want.Float32()
				double, _ := want.Float64()
				if singles[i] != math.Float32bits(single) || doubles[i] != math.Float64bits(double) {
					t.Fatalf("%s rounds to %#x and %#x, want %x and %x", want.Text('p', 0), singles[i], doubles[i], single, double)
				}
			}
		}
	}
}

func TestAddKeepsTheValueAndBoundsTheDigits(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	for lowest := range Planes - 6 {
		a, b := randomSum(r, lowest, 4), randomSum(r, lowest+1, 4)
		a.Rest = nil
		want := make([]*big.Float, a.Len)
		for i := range want {
			term := math.Float64frombits(r.Uint64() &^ (1 << 52)) // finite
			want[i] = value(a, i)
			want[i].Add(want[i], value(b, i)).Add(want[i], big.NewFloat(term))
			b.AddTerm(i, term)
		}
		a.Add(b)
		for i := range want {
			if got := value(a, i); got.Cmp(want[i]) != 0 {
				t.Fatalf("got %s, want %s", got.Text('p', 0), want[i].Text('p', 0))
			}
			for p, digits := range a.Digits {
				if digits != nil && max(digits[i], -digits[i]) > 1<<(DigitBits-1) {
					t.Fatalf("plane %d holds %#x", p, digits[i])
				}
			}
		}
	}
}

func TestCarryKeepsANegativeSumInFewPlanes(t *testing.T) {
	s := &Sum{Len: 1}
	s.Digits[27] = []int64{-3 << DigitBits}
	s.Carry()
	for p, digits := range s.Digits {
		if (digits != nil) != (p == 28) {
			t.Errorf("plane %d is %v", p, digits)
		}
	}
}

func TestZerosInfinitiesAndNaNs(t *testing.T) {
	oddNaN := math.Float64frombits(0xFFF0000000000123)
	s := &Sum{Len: 4, Rest: []float64{math.Copysign(0, -1), math.Inf(-1), oddNaN, math.Inf(1)}}
	s.AddTerm(0, math.Copysign(0, -1))
	s.AddTerm(3, math.Inf(-1))
	for _, digits := range [][]int64{nil, {0, 5, 5, 5}} {
		s.Digits[Planes-1] = digits
		singles, doubles := rounded(s)
		if [4]uint32(singles) != [4]uint32{0, 0xFF800000, 0x7FC00000, 0x7FC00000} ||
			[4]uint64(doubles) != [4]uint64{0, 0xFFF << 52, 0x7FF8 << 48, 0x7FF8 << 48} {
			t.Errorf("with digits %v: got %#x and %#x", digits, singles, doubles)
		}
	}
}

func BenchmarkRound(b *testing.B) {
	r := rand.New(rand.NewPCG(5, 6))
	s := &Sum{Len: 1 << 20}
	for p := 25; p < 29; p++ {
		s.Digits[p] = make([]int64, s.Len)
		for i := range s.Len {
			s.Digits[p][i] = r.Int64N(1 << CarryBit)
		}
	}
	dst := make([]byte, 8*s.Len)
	for b.Loop() {
		s.Round(elem.Float64, dst)
	}
	b.ReportMetric(float64(b.Elapsed())/float64(b.N*s.Len), "ns/bin")
}
