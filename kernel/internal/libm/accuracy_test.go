package libm

import (
	"flag"
	"fmt"
	"math"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/fanfold/fanfold/internal/testenv/need"
)

var (
	rounds     = flag.Int("rounds", 1, "how many samples of 5,000 points TestAccuracy draws for each function")
	floatsStep = flag.Int("floats-step", 4099, "the step between the floats that TestFloatsAgainstDoubles tries; 1 takes minutes")
)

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
	programs := map[string]string{}
	for name, b := range map[string]build{
		"gcc":               native("gcc", "-O1"),
		"gcc, contracted":   native("gcc", "-O2", "-ffp-contract=fast"),
		"clang, contracted": native("clang", "-O1", "-ffp-contract=fast"),
	} {
		programs[name], _ = b.evaluator(t, all)
	}
	type miss struct {
		ulps, x, y, got, want float64
		build                 string
	}
	worst := make([]miss, len(all))
	for seed := range uint64(*rounds) {
		inputs := sampleAll(all, 5000, seed)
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

// The functions on doubles, which TestAccuracy checks, are quick enough to check every float.
func TestFloatsAgainstDoubles(t *testing.T) {
	t.Parallel()
	all := slices.DeleteFunc(subjects(), func(s subject) bool { return !s.single() || s.binary || s.result != "float" })
	program, _ := native("gcc", fmt.Sprint("-DSTEP=", *floatsStep)).compile(t, forCPU()+listing(all)+testdata(t, "floats.c"), "-lm")
	out, err := exec.CommandContext(t.Context(), program).Output()
	check(t, err)
	results := strings.NewReader(string(out))
	for _, s := range all {
		var worst, x float64
		_, err := fmt.Fscan(results, &worst, &x)
		check(t, err)
		report := t.Logf
		if worst > families[s.family].bound {
			report = t.Errorf
		}
		report("%-8s %.4f ULP at %x", s.name, worst, x)
	}
}
