package libm

import (
	"flag"
	"math"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/fanfold/fanfold/internal/gputest/need"
)

var rounds = flag.Int("rounds", 1, "how many samples of 10,000 points TestAccuracy draws for each function")

// reference returns a program that answers requests with MPFR.
func reference(t *testing.T, all []subject) string {
	t.Helper()
	probe := exec.CommandContext(t.Context(), need.Program(t, "gcc"), "-fsyntax-only", "-x", "c", "-")
	probe.Stdin = strings.NewReader("#include <mpfr.h>\n")
	if out, err := probe.CombinedOutput(); err != nil {
		need.Tool(t, &exec.Error{Name: "libmpfr-dev: " + string(out), Err: err})
	}
	path, _ := build{"gcc"}.compile(t, listing(all)+testdata(t, "reference.c"), "-lmpfr", "-lm")
	return path
}

// ulps measures a result by the three numbers of reference.c. Zeros must have the right sign, and where
// an argument or the true result is zero, infinite or NaN, nothing but the nearest number will do.
func ulps(got float64, truth []float64, arguments ...float64) float64 {
	want, ulp, offset := truth[0], truth[1], truth[2]
	special := ulp == 0 || slices.ContainsFunc(arguments, func(x float64) bool { return x == 0 || math.IsInf(x, 0) })
	switch {
	case same(got, want):
		return math.Abs(offset)
	case special || math.IsNaN(got) || math.Signbit(got) != math.Signbit(want):
		return math.Inf(1)
	}
	return math.Abs((got-want)/ulp - offset)
}

func TestAccuracy(t *testing.T) {
	t.Parallel()
	all := subjects()
	truth := reference(t, all)
	programs := map[string]string{
		"gcc":               native("gcc").evaluator(t, all),
		"gcc, contracted":   native("gcc", "-ffp-contract=fast").evaluator(t, all),
		"clang, contracted": native("clang", "-ffp-contract=fast").evaluator(t, all),
	}
	type miss struct {
		ulps, x, y, got, want float64
		build                 string
	}
	worst := make([]miss, len(all))
	for seed := range uint64(*rounds) {
		inputs := sampleAll(all, 10_000, seed)
		want := ask(t, inputs, 3, truth)
		for name, program := range programs {
			for i, results := range ask(t, inputs, 1, program) {
				for j, got := range results {
					arguments := []float64{inputs[i].x[j], inputs[i].y[j]}
					if !all[i].binary {
						arguments = arguments[:1]
					}
					if e := ulps(got, want[i][3*j:], arguments...); e > worst[i].ulps {
						worst[i] = miss{e, inputs[i].x[j], inputs[i].y[j], got, want[i][3*j], name}
					}
				}
			}
		}
	}
	for i, s := range all {
		report, w := t.Logf, worst[i]
		if w.ulps > families[s.family].bound {
			report = t.Errorf
		}
		report("%-8s %.3f ULP at %v, %v: got %x, want %x (%s)", s.name, w.ulps, w.x, w.y, w.got, w.want, w.build)
	}
}
