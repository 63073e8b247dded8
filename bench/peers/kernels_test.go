package main

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/fanfold/fanfold/internal/npy"
)

func TestEveryInstalledToolAgreesOnEveryWorkload(t *testing.T) {
	lacking := t.Skip
	if os.Getenv("FANFOLD_TOOLS") == "required" {
		lacking = t.Fatal
	}
	if _, err := exec.LookPath("cc"); err != nil {
		lacking(err)
	}
	python, ok := pythonWith(t.Context(), "python3", "numpy")
	if !ok {
		python, ok = pythonWith(t.Context(), "/usr/bin/python3", "numpy")
	}
	if !ok {
		lacking("no Python has NumPy")
	}
	var out strings.Builder
	options := kernelOptions{python: python, only: strings.Join(workloadNames(), ","), scale: 0.005}
	if err := options.compare(t.Context(), &out, 1); err != nil {
		t.Fatal(err)
	}
	const timed = ` [\d.]+ \([\d.]+\) \|`
	for _, w := range workloads {
		numpy := timed
		if w.fanfoldOnly {
			numpy = ` – \|`
		}
		row := regexp.MustCompile(`(?m)^\| ` + w.name + ` \| \d+ \|` + timed + `.*` + numpy + `$`)
		if len(row.FindAllString(out.String(), -1)) != 2 {
			t.Errorf("%s lacks fanfold's or NumPy's times in\n%s", w.name, &out)
		}
	}
}

// A fakeTool has a variant for each cost, and writes its moments as the result of asian.
type fakeTool struct {
	moments []float64
	costs   map[string]cost
}

func (fakeTool) title() string { return "fake" }

func (f fakeTool) enter(_ context.Context, job stagedJob) (*entry, error) {
	e := &entry{close: func() {}, run: func(variant string) (cost, error) {
		if f.moments == nil {
			return f.costs[variant], nil
		}
		return f.costs[variant], npy.Save(filepath.Join(job.dir, "m.npy"), f.moments, []int{len(f.moments)})
	}}
	for variant := range f.costs {
		e.variants = append(e.variants, variant)
	}
	return e, nil
}

// The mean payoff is 5, with a standard error of 0.1.
var referenceTool = fakeTool{[]float64{1e4, 5e4, 125e4}, map[string]cost{"": {2, 1}}}

func fakeAsian(t *testing.T) stagedJob {
	return stagedJob{workload{items: 1e4, digest: digestAsian}, t.TempDir()}
}

func TestAPeerWithAWrongAnswerPostsNoTime(t *testing.T) {
	for name, c := range map[string]struct {
		moments []float64
		want    error
	}{
		"within its error": {[]float64{1e4, 5.2e4, 130e4}, nil},
		"biased":           {[]float64{1e4, 6e4, 130e4}, errWrong},
		"a path short":     {[]float64{1e4 - 1, 5e4, 125e4}, errWrong},
		"NaN":              {[]float64{1e4, math.NaN(), 125e4}, errWrong},
		"infinite":         {[]float64{1e4, 5e4, math.Inf(1)}, errWrong},
		"too few results":  {[]float64{1e4, 5e4}, errWrong},
		"no results":       {nil, fs.ErrNotExist},
	} {
		_, err := timeJob(t.Context(), fakeAsian(t), []tool{referenceTool, fakeTool{c.moments, referenceTool.costs}}, 1)
		if !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}

func TestTheTableHasEachToolsBestVariantOrItsAbsence(t *testing.T) {
	tools := []tool{
		referenceTool,
		fakeTool{referenceTool.moments, map[string]cost{"serial": {3, 3}, "parallel": {4, 2}}},
		pythonTool{name: "JAX", python: filepath.Join(t.TempDir(), "python")},
	}
	cells, err := timeJob(t.Context(), fakeAsian(t), tools, 3)
	if err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	printKernelTimes(&out, tools, []kernelRow{{workload: "asian", items: 7, cells: cells}}, 3)
	for _, want := range []string{
		"| asian | 7 | 2.000 (1.00) | 3.000 (1.50) | not installed |",
		"| asian | 7 | 1.000 (1.00) | 2.000 (2.00) | not installed |",
	} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("no %q in\n%s", want, &out)
		}
	}
}

func TestBadKernelFlagsAreRefused(t *testing.T) {
	for want, options := range map[string]kernelOptions{`"asain"`: {only: "spectra,asain", scale: 1}, "-scale": {only: "asian", scale: 2}} {
		if err := options.compare(t.Context(), io.Discard, 1); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want a mention of %s", err, want)
		}
	}
}
