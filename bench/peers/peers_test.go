package main

import (
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/fanfold/fanfold/internal/testenv/gputest"
)

func TestEveryContenderGivesTheResultsInOrder(t *testing.T) {
	times, err := timeDispatch(t.Context(), 3, 500, 10, 1)
	if err != nil || len(times) != len(contenders) {
		t.Errorf("got %v, %v", times, err)
	}
}

func TestAWrongResultIsAnError(t *testing.T) {
	_, err := medians(t.Context(), []trial{{"cheat", func() error { return nil }, func() error { return errWrong }}}, 1)
	if !errors.Is(err, errWrong) {
		t.Errorf("got %v", err)
	}
}

func TestAnUnknownPartIsRefused(t *testing.T) {
	if err := run(t.Context(), io.Discard, []string{"dispatch", "tpu"}, 1); err == nil || !strings.Contains(err.Error(), `"tpu"`) {
		t.Errorf("got %v", err)
	}
}

func TestRatiosAreToFanfoldOnTheSameJob(t *testing.T) {
	var out strings.Builder
	printGPUTimes(&out, []gpuTime{{"pinned", "fanfold", 1, ""}, {"sum", "fanfold", 2, ""}},
		[]gpuTime{{"sum", "chain", 5, ""}, {"pinned", "CuPy", 0, "no module"}})
	for _, want := range []string{"| sum | chain | 5000.000 | 2.50 |", "| pinned | CuPy | not measured: no module | |"} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("no %q in\n%s", want, &out)
		}
	}
}

func TestGPUJobsGiveTheRightResults(t *testing.T) {
	times, err := timeFanfoldOnGPU(t.Context(), gputest.Devices(t, "cuda:0@8"), 5000, 1000, 1)
	if err != nil || len(times) != 3 {
		t.Errorf("got %v, %v", times, err)
	}
}
