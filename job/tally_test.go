package job

import (
	"maps"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/fanfold/fanfold/internal/fold/exact"
	"github.com/fanfold/fanfold/internal/npy"
	"github.com/fanfold/fanfold/internal/testenv/need"
)

// The folder was left by a release that wrote checkpoints of version 1, stopped in the second sweep point.
func TestResumeFromVersion1(t *testing.T) {
	need.Program(t, "cc")
	const items, doneBefore = 300_000, 300_227
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS("testdata/version1")))
	t.Chdir(dir)
	text, err := os.ReadFile("job.yaml")
	must(t, err)
	first := interrupt(t, string(text)+smallBatches, 3)
	if last := mustRun(t, string(text), Options{Resume: true}); first.Resumed != doneBefore || last.Resumed != doneBefore+first.Ran {
		t.Fatalf("%+v, then %+v", first, last)
	}
	single, twice := make([]float32, 3), make([]float64, 2)
	for i := range items {
		single[i%3] += 0.25 * float32(i%5)
		twice[i%2] -= 0.25 * float64(i)
	}
	wantArray(t, "single.npy", slices.Repeat(single, 2), 2, 3)
	wantArray(t, "twice.npy", slices.Repeat(twice, 2), 2, 2)
	wantArray(t, "count.npy", []int64{items, items}, 2)
	wantArray(t, "least.npy", []float64{0.5, 0.5}, 2)
}

func TestMathDecidesTheAnswer(t *testing.T) {
	need.Program(t, "cc")
	enterFolder(t, testItems)
	interrupt(t, inC+smallBatches, 3)
	_, err := run(t, inC+"math: fast", Options{Resume: true})
	wantRefusal(t, err, "math changed")
	if report := mustRun(t, inC+"math: strict", Options{Resume: true}); report.Resumed == 0 {
		t.Fatalf("%+v", report)
	}
	interrupt(t, inC+smallBatches+"math: fast", 3)
	_, err = run(t, inC, Options{Resume: true})
	wantRefusal(t, err, "math changed")
	mustRun(t, inC+"math: fast", Options{Resume: true})
	wantResults(t, testItems, false)
}

func TestSettingMath(t *testing.T) {
	j := mustParse(t, base)
	if err := j.Set("math", "fast"); err != nil || !j.fastMath {
		t.Errorf("fast is %v after %v", j.fastMath, err)
	}
	j = mustParse(t, base+"params: {math: 1}")
	if err := j.Set("math", "2"); err != nil || j.fastMath || scalarAs[float64](j.params[0].value) != 2 {
		t.Errorf("the param did not come first: %v", err)
	}
	if err := mustParse(t, inGo).Configure("math", "fast"); err == nil || !strings.Contains(err.Error(), "Go function") {
		t.Errorf("a Go function gave %v", err)
	}
}

func TestTalliesShareTheMemoryForDigits(t *testing.T) {
	for tallies, want := range map[string]map[string]int{
		"a: a.npy, n: {file: n.npy, dtype: int64}, top: {file: top.npy, op: max}": {"a": exact.Planes},
		"a: {file: a.npy, shape: 33554432}":                                       {"a": 3},
		"a: {file: a.npy, shape: 33554433}, b: b.npy":                             {"b": exact.Planes},
		"a: {file: a.npy, shape: 2e7}, b: {file: b.npy, shape: 1e6}":              {"a": 5, "b": 13},
		"a: {file: a.npy, shape: 134217727, dtype: int64}, b: b.npy":              {},
	} {
		if got := mustParse(t, base+"tallies: {"+tallies+"}").digitPlanes(); !maps.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", tallies, got, want)
		}
	}
}

// collectWarnings returns options that append to a list.
func collectWarnings(list *[]string) Options {
	return Options{Resume: true, OnWarning: func(message string) {
		if strings.HasPrefix(message, "tally") {
			*list = append(*list, message)
		}
	}}
}

func TestCheckWarnsOfATallyTooLargeToBeExact(t *testing.T) {
	need.Program(t, "cc")
	enterFolder(t, testItems)
	const huge = "tallies: {huge: {file: huge.npy, shape: 5e7}, small: small.npy, "
	for text, want := range map[string]int{inC: 1, inC + "math: fast\n": 0, inGo: 0} {
		var warnings []string
		j := mustParse(t, strings.Replace(text, "tallies: {", huge, 1)+"devices: cpu")
		_, err := j.Check(t.Context(), collectWarnings(&warnings))
		must(t, err)
		if len(warnings) != want || want > 0 && !strings.Contains(warnings[0], "tally huge is not exact: it has too many bins") {
			t.Errorf("%s\ngave %q", text, warnings)
		}
	}
}

func TestMinAndMaxGiveOneNaN(t *testing.T) {
	need.Program(t, "cc")
	enterFolder(t, 0)
	write(t, "nan.c", "FF_FN void item(ff_item it) { ff_tally(it.least, 0, it.x[0]); ff_tally(it.most, 0, it.x[0]); }")
	must(t, npy.Save("x.npy", []float64{1, math.Float64frombits(0xFFF8123 << 36), 2}, []int{3}))
	mustRun(t, "kernel: nan.c\ninputs: {x: x.npy}\nlanes: 1\n"+
		"tallies: {least: {file: least.npy, op: min}, most: {file: most.npy, op: max, dtype: float32}}", Options{})
	least, _, err := npy.Load[float64]("least.npy")
	must(t, err)
	most, _, err := npy.Load[float32]("most.npy")
	must(t, err)
	if a, b := math.Float64bits(least[0]), math.Float32bits(most[0]); a != 0x7FF8<<48 || b != 0x7FC00000 {
		t.Errorf("got %#x and %#x", a, b)
	}
}
