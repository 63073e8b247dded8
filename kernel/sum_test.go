package kernel

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/fanfold/fanfold/collective"
	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/internal/testenv/gputest"
	"github.com/fanfold/fanfold/pool"
	"github.com/fanfold/fanfold/reduce"
)

const termsPerItem = 24

// Each way of tallying an item's terms takes another route or pattern. A term whose bin is
// negative is left out.
var tallyings = []struct {
	name, count, bin string
	bins             int
	goBin            func(item, k int) int
}{
	{"one term", "1", "0", 1, func(_, k int) int { return -min(k, 1) }},
	{"one bin", "24", "1", 2, func(_, _ int) int { return 1 }},
	{"consecutive", "it.x_len", "k", termsPerItem, func(_, k int) int { return k }},
	{"the same for all", "it.x_len", "k * k % 7", 7, func(_, k int) int { return k * k % 7 }},
	{"scattered", "it.x_len", "(it.index * 5 + k * k) % 700", 700, func(i, k int) int { return (i*5 + k*k) % 700 }},
	{"too large to share", "24", "k * 300", 7000, func(_, k int) int { return k * 300 }},
	{"some items", "((int)it.index & 1)", "it.index % 3", 3, func(i, k int) int { return i%3 - 9*max(k, 1-i%2) }},
	{"varying", "it.index % 25", "k / 2", 12, func(i, k int) int { return k/2 - 99*min(max(k+1-i%25, 0), 1) }},
}

// spreads draw terms of T, given its largest exponent.
var spreads = map[string]func(r *rand.Rand, largest int) float64{
	"near 1": func(r *rand.Rand, _ int) float64 { return r.NormFloat64() },
	// These two are about as far apart as the terms of a bin can be and still fold.
	"30 bits apart": func(r *rand.Rand, _ int) float64 { return math.Ldexp(r.NormFloat64(), r.IntN(30)) },
	"45 bits apart": func(r *rand.Rand, _ int) float64 { return math.Ldexp(r.NormFloat64(), -45*(r.IntN(2000)/1999)) },
	"huge":          func(r *rand.Rand, e int) float64 { return math.Ldexp(r.Float64()-0.5, e-6) },
	"subnormal":     func(r *rand.Rand, e int) float64 { return math.Ldexp(r.NormFloat64(), r.IntN(30)-e-20) },
	"integers":      func(r *rand.Rand, _ int) float64 { return float64(r.IntN(3)) },
	"everywhere":    func(r *rand.Rand, e int) float64 { return math.Ldexp(r.NormFloat64(), r.IntN(2*e+40)-e-50) },
	"extremes": func(r *rand.Rand, e int) float64 {
		return math.Ldexp(r.Float64()-0.5, []int{e + 1, -e - 10, 0}[r.IntN(3)])
	},
	"not finite": func(r *rand.Rand, _ int) float64 {
		return []float64{math.Inf(1), math.Inf(-1), math.NaN(), 0.1}[min(r.IntN(300), 3)]
	},
}

func testExactSums(t *testing.T, ds []device.Device) {
	exactSumsOf[float32](t, ds, 127)
	exactSumsOf[float64](t, ds, 1023)
}

func exactSumsOf[T float32 | float64](t *testing.T, ds []device.Device, largest int) {
	n := 700
	if ds[0].Kind() == device.CUDA && !gputest.OnHardware() {
		n = 70
	}
	for _, c := range tallyings {
		k := newKernel(t, Spec{Inputs: []Field{{"x", TypeOf[T](), []int{Dynamic}}}, Outputs: doubles("y", Dynamic), Tallies: []Tally{
			{"count", Int64, nil, collective.Sum}, {"sum", TypeOf[T](), []int{c.bins}, collective.Sum},
		}}, fmt.Sprintf(`FF_FN void item(ff_item it) {
  for (int k = 0; k < %s; k++) ff_tally(it.sum, %s, it.x[k]);
  ff_tally(it.count, 0, 1);
  it.y[0] += 1;
}`, c.count, c.bin))
		for name, spread := range spreads {
			random := rand.New(rand.NewPCG(1, 2))
			x, y, sums := make([]T, n*termsPerItem), make([]float64, n*20), make([]reduce.ExactSum[T], c.bins)
			for i := range x {
				x[i] = T(spread(random, largest))
				if bin := c.goBin(i/termsPerItem, i%termsPerItem); bin >= 0 {
					sums[bin].Add(0, x[i])
				}
			}
			sum, count := newReducer[T](t, collective.Sum, c.bins), newReducer[int64](t, collective.Sum, 1)
			check(t, inBatches(t, ds, n, n/2-2, func(ctx context.Context, l *pool.Lane, lo, hi int) error {
				return k.Run(ctx, l, lo, hi-lo, Slice("x", x[lo*termsPerItem:hi*termsPerItem]), Slice("y", y[lo*20:hi*20]),
					Reducer("sum", sum), Reducer("count", count))
			}))
			got, items := make([]T, c.bins), []int64{0}
			check(t, errors.Join(sum.Finish(t.Context(), got), count.Finish(t.Context(), items)))
			for bin := range got {
				if want := sums[bin].Value(); got[bin] != want && (got[bin] == got[bin] || want == want) {
					t.Errorf("%v, %s, %s: bin %d is %v, want %v", TypeOf[T](), c.name, name, bin, got[bin], want)
					break
				}
			}
			// A GPU repeats a launch that lacked planes, which must count nothing twice.
			if items[0] != int64(n) || slices.Max(y) != 1 || sum.Inexact() {
				t.Errorf("%s, %s: counted %d items, wrote up to %v, inexact %v", c.name, name, items[0], slices.Max(y), sum.Inexact())
			}
		}
	}
}

// Terms just under a plane's limit overflow its digits after 2^23 of them, unless it carries. The
// stand-in can afford only enough to make it carry.
func testCarries(t *testing.T, ds []device.Device) {
	const term = 0x1p20 - 0x1p-20
	n := 1 << 24
	if ds[0].Kind() == device.CUDA && !gputest.OnHardware() {
		n = 1 << 10
	}
	for _, bins := range []int{2, 20, 7000} {
		k := newKernel(t, Spec{Params: []Param{{"term", Float64}}, Tallies: []Tally{{"sum", Float64, []int{bins}, collective.Sum}}}, fmt.Sprintf(
			"FF_FN void item(ff_item it) { for (int k = 0; k < %d; k++) ff_tally(it.sum, k, k & 1 ? -it.term : it.term); }", min(bins, 20)))
		sum, got := newReducer[float64](t, collective.Sum, bins), make([]float64, bins)
		check(t, once(t, ds, k, 0, n, Value("term", term), Reducer("sum", sum)))
		check(t, sum.Finish(t.Context(), got))
		if want := term * float64(n); got[0] != want || got[1] != -want {
			t.Errorf("%d bins: got %v, want ±%v", bins, got[:2], want)
		}
		if ds[0].Kind() == device.CPU && bins == 20 {
			break // it has no other way for more bins
		}
	}
}

// Fast math and a buffer both add as they go, but fast math does so in float64.
func testPlainSums(t *testing.T, ds []device.Device) {
	const source = "FF_FN void item(ff_item it) { for (int k = 0; k < 20; k++) ff_tally(it.sum, k, it.index ? 1 : it.big); }"
	for _, bins := range []int{20, 7000} {
		for _, fast := range []bool{false, true} {
			k := newKernel(t, Spec{FastMath: fast, Params: []Param{{"big", Float32}}, Tallies: []Tally{{"sum", Float32, []int{bins}, collective.Sum}}}, source)
			sum, got := newReducer[float32](t, collective.Sum, bins), make([]float32, bins)
			check(t, once(t, ds, k, 0, 101, Value[float32]("big", 1<<24), Reducer("sum", sum)))
			check(t, sum.Finish(t.Context(), got))
			if got[19] != 1<<24+100 {
				t.Errorf("%d bins, fast %v: the reducer has %v", bins, fast, got[19])
			}

			b, err := device.Alloc[float32](ds[0], bins)
			check(t, err)
			check(t, inBatches(t, ds[:1], 1, 1, func(ctx context.Context, l *pool.Lane, _, _ int) error {
				return errors.Join(device.Fill(l.Stream(), b, 0.5), k.Run(ctx, l, 0, 101, Value[float32]("big", 3), Buffer("sum", b)),
					device.Download(l.Stream(), got, b))
			}))
			if check(t, b.Free()); got[19] != 103.5 {
				t.Errorf("%d bins, fast %v: the buffer has %v", bins, fast, got[19])
			}
		}
	}
}

func testOneNaN(t *testing.T, ds []device.Device) {
	k := newKernel(t, Spec{Inputs: doubles("x"), Outputs: []Field{{"wide", Float64, []int{Dynamic}}, {"narrow", Float32, []int{Dynamic}}}},
		"FF_FN void item(ff_item it) { it.narrow[it.narrow_len - 1] = it.wide[it.wide_len - 1] = sqrt(it.x[0]); }")
	x := slices.Repeat([]float64{-1, math.Float64frombits(0xFFF8000000000123), 4}, 100)
	for _, row := range []int{1, shortRow + 1} {
		wide, narrow := make([]float64, row*len(x)), make([]float32, row*len(x))
		check(t, once(t, ds, k, 0, len(x), Slice("x", x), Slice("wide", wide), Slice("narrow", narrow)))
		for i := range x {
			got := [2]uint64{math.Float64bits(wide[(i+1)*row-1]), uint64(math.Float32bits(narrow[(i+1)*row-1]))}
			if want := [][2]uint64{{0x7FF8 << 48, 0x7FC00000}, {0x4000 << 48, 0x40000000}}[i%3/2]; got != want {
				t.Fatalf("rows of %d, item %d: got %#x, want %#x", row, i, got, want)
			}
		}
	}
}

// The logs are sized for items that do not fail, and these add more after they have.
func testFirstFailure(t *testing.T, ds []device.Device) {
	k := newKernel(t, Spec{Inputs: doubles("x"), Params: []Param{{"n", Int32}}, Tallies: []Tally{
		{"a", Float64, []int{20}, collective.Sum}, {"b", Float64, []int{20}, collective.Sum},
	}}, `FF_FN void item(ff_item it) {
  int n = it.x[0];
  if (n != it.n) ff_fail(&it, 5);
  ff_tally(it.b, it.index == 90 ? -1 : 0, 1);
  for (int k = 0; k < n; k++) ff_tally(it.a, k, ff_uniform(&it));
}`)
	for _, c := range []struct {
		n, items int
		odd      float64 // at item 40
		want     ItemError
	}{{20, 80, 9000, ItemError{Index: 40, Code: 5}}, {20, 99, 20, ItemError{Index: 90, Tally: "b"}}, {21, 99, 21, ItemError{Tally: "a"}}} {
		x := slices.Repeat([]float64{float64(c.n)}, c.items)
		x[40] = c.odd
		err := once(t, ds, k, 0, c.items, Slice("x", x), Value("n", int32(c.n)),
			Reducer("a", newReducer[float64](t, collective.Sum, 20)), Reducer("b", newReducer[float64](t, collective.Sum, 20)))
		if got, ok := errors.AsType[*ItemError](err); !ok || *got != c.want {
			t.Errorf("got %v, want %v", err, &c.want)
		}
	}
}
