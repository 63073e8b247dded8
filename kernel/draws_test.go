package kernel

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/fanfold/fanfold/collective"
	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/internal/testenv/gputest"
	"github.com/fanfold/fanfold/internal/testenv/need"
	"github.com/fanfold/fanfold/kernel/philox"
	"github.com/fanfold/fanfold/pool"
)

// Each case reaches the random numbers by another way on the CPU. Call k is a normal if isNormal.
var drawCases = []struct {
	name, calls, isNormal string
	taped                 bool
	goCalls               func(index, steps int) int
	goIsNormal            func(index, k int) bool
}{
	{"uniforms", "5", "false", true, func(_, _ int) int { return 5 }, func(_, _ int) bool { return false }},
	{"normals", "37", "true", true, func(_, _ int) int { return 37 }, func(_, _ int) bool { return true }},
	{"mixed", "40", "k % 3 == 1", true, func(_, _ int) int { return 40 }, func(_, k int) bool { return k%3 == 1 }},
	{"by a param", "it.steps", "k != 2", true, func(_, steps int) int { return steps }, func(_, k int) bool { return k != 2 }},
	{"by the item", "it.index % 150", "false", false, func(i, _ int) int { return i % 150 }, func(_, _ int) bool { return false }},
	{"normals by the item", "it.index % 150", "true", false, func(i, _ int) int { return i % 150 }, func(_, _ int) bool { return true }},
	{"every period", "150", "k % (it.index % 12 + 2) < 2 - it.index % 2", false,
		func(_, _ int) int { return 150 }, func(i, k int) bool { return k%(i%12+2) < 2-i%2 }},
	{"no period", "150", "(k * k + it.index) % 7 < 3", false, func(_, _ int) int { return 150 }, func(i, k int) bool { return (k*k+i)%7 < 3 }},
}

func drawKernel(t *testing.T, calls, isNormal string) *Kernel {
	return newKernel(t, Spec{Outputs: doubles("y", Dynamic), Params: []Param{{"steps", Int32}}}, fmt.Sprintf(`FF_FN void item(ff_item it) {
  for (int k = 0; k < %s; k++) {
    if (%s) it.y[k] = ff_normal(&it);
    else it.y[k] = ff_uniform(&it);
  }
}`, calls, isNormal))
}

func testDraws(t *testing.T, ds []device.Device) {
	const first, seed = 1<<32 - 100, 7
	n, allSteps := 300, []int{9, 0, 150, 2 * maxTapeRows}
	if ds[0].Kind() == device.CUDA && !gputest.OnHardware() {
		n, allSteps = 30, allSteps[:1]
	}
	for _, c := range drawCases {
		k := drawKernel(t, c.calls, strings.ReplaceAll(c.isNormal, "it.index", "(it.index % 84)"))
		for _, steps := range allSteps {
			row := max(150, steps)
			got, want := make([]float64, n*row), make([]float64, n*row)
			check(t, inBatches(t, ds, n, 131, func(ctx context.Context, l *pool.Lane, lo, hi int) error {
				return k.Run(ctx, l, first+lo, hi-lo, Slice("y", got[lo*row:hi*row]), Seed(seed), Value("steps", int32(steps)))
			}))
			for i := range n {
				s := philox.New(seed, first+i)
				for call := range c.goCalls(first+i, steps) {
					draw := s.Uniform
					if c.goIsNormal((first+i)%84, call) {
						draw = s.Normal
					}
					want[i*row+call] = draw()
				}
			}
			if !slices.Equal(got, want) {
				t.Errorf("%s, %d steps: the numbers differ from package philox's", c.name, steps)
			}
			if c.calls != "it.steps" {
				break
			}
		}
	}
}

func TestDrawsComeFromATapeWhereTheyCan(t *testing.T) {
	compiler := gcc(t)
	for _, c := range drawCases {
		code, err := drawKernel(t, c.calls, c.isNormal).compileCPU(t.Context(), compiler)
		check(t, err)
		if taped := strings.Contains(code.Assembly, "ff__fill_uniforms"); taped != c.taped {
			t.Errorf("%s: taped is %v", c.name, taped)
		}
	}
}

// 1 - 12 * dt is zero if the product is rounded, and above zero if it is fused.
func TestCountsThatDependOnRounding(t *testing.T) {
	const n = 1000
	for _, c := range []struct {
		options, steps, dt string
		fast               bool
	}{{"", "it.n", "it.dt", true}, {"", "13", "(1.0 / 12)", true}, {" -ffast-math", "it.n", "it.dt", false}} {
		t.Setenv("CC", need.Program(t, "gcc")+c.options)
		k := newKernel(t, Spec{
			FastMath: c.fast, Outputs: doubles("y", 2), Params: []Param{{"n", Int64}, {"dt", Float64}},
			Tallies: []Tally{{"s", Float64, nil, collective.Sum}},
		}, fmt.Sprintf(`FF_FN void item(ff_item it) {
  for (int k = 0; k < %s; k++) {
    double t = k * %s;
    it.y[0] += t;
    it.y[0] += ff_uniform(&it);
    if (1 - t > 0) it.y[1] += 1, ff_tally(it.s, 0, 1.0);
  }
}`, c.steps, c.dt))
		y, sum, got := make([]float64, 2*n), newReducer[float64](t, collective.Sum, 1), []float64{0}
		check(t, once(t, cpus(t, "cpu"), k, 0, n, Slice("y", y), Value("n", int64(13)), Value("dt", 1.0/12), Reducer("s", sum)))
		check(t, sum.Finish(t.Context(), got))
		want := 0.0
		for i := range n {
			want += y[2*i+1]
		}
		if got[0] != want || want < 12*n {
			t.Errorf("%+v: the items added %v terms, and the tally is %v", c, want, got[0])
		}
	}
}

// A failed item leaves the tape in mid-stream, for blocks that hold another item's numbers.
func TestDrawsAfterAFailure(t *testing.T) {
	k := newKernel(t, Spec{Outputs: doubles("y"), Params: []Param{{"n", Int64}}}, `FF_FN void item(ff_item it) {
  double x = ff_normal(&it);
  x += ff_normal(&it);
  if (it.index >= 70) ff_fail(&it, 7);
  for (int64_t k = 0; k < it.n; k++) x += ff_normal(&it);
  it.y[0] = x;
}`)
	y := make([]float64, 72)
	err := once(t, cpus(t, "cpu"), k, 0, len(y), Slice("y", y), Value("n", int64(1000)))
	if failure, ok := errors.AsType[*ItemError](err); !ok || failure.Index != 70 {
		t.Errorf("got %v, want the failure of item 70", err)
	}
	want, stream := 0.0, philox.New(0, 71)
	for range 1002 {
		want += stream.Normal()
	}
	if y[71] != want {
		t.Errorf("the second failed item got %v, want %v", y[71], want)
	}
}
