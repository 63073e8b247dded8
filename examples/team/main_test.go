package main

import (
	"context"
	"math"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/fanfold/fanfold/cluster"
	"github.com/fanfold/fanfold/examples/internal/exampletest"
	"github.com/fanfold/fanfold/internal/testenv/gputest"
	"github.com/fanfold/fanfold/internal/testenv/mpitest"
	"github.com/fanfold/fanfold/internal/testenv/need"
)

func TestPTXIsCurrent(t *testing.T) { exampletest.CheckPTX(t, spec, "swarm.ptx") }

func output(t *testing.T, devices string, oscillators int, coupling float64) string {
	t.Helper()
	need.Program(t, "cc")
	var out strings.Builder
	if err := run(t.Context(), nil, devices, oscillators, coupling, &out); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func lastCoherence(t *testing.T, output string) float64 {
	t.Helper()
	words := strings.Fields(output)
	coherence, err := strconv.ParseFloat(words[len(words)-1], 64)
	if err != nil {
		t.Fatal(err)
	}
	return coherence
}

// With normal paces of deviation 0.5, the swarm falls into step above a coupling of √(2/π).
func TestSwarmFallsIntoStepOnlyWhenCoupledStrongly(t *testing.T) {
	if weak, strong := lastCoherence(t, output(t, "cpu@2", 5000, 0.3)), lastCoherence(t, output(t, "cpu@2", 5000, 2)); weak > 0.1 || strong < 0.9 {
		t.Errorf("the coherence is %v when weakly coupled, and %v when strongly", weak, strong)
	}
}

func TestEveryTeamGivesTheSameOutput(t *testing.T) {
	mpitest.Program(func() {
		cluster.Main(context.Background(), func(ctx context.Context, world *cluster.Comm) error {
			return run(ctx, world, "cpu", 1000, 2, os.Stdout)
		})
	})
	want := output(t, "cpu", 1000, 2)
	if got := output(t, "cpu@7", 1000, 2); got != want {
		t.Errorf("seven lanes give\n%sand one gives\n%s", got, want)
	}
	mpitest.Each(t, func(t *testing.T, l mpitest.Launcher) {
		if got := l.Launch(t, 3); got.Code != 0 || strings.Count(got.Output, want) != 1 {
			t.Errorf("three ranks give code %d and\n%sand one lane gives\n%s", got.Code, got.Output, want)
		}
	})
}

func TestGPUAgreesWithTheCPU(t *testing.T) {
	gputest.Require(t, 1)
	if got, want := lastCoherence(t, output(t, "cuda:0@2", 50, 2)), lastCoherence(t, output(t, "cpu", 50, 2)); math.Abs(got-want) > 1e-5 {
		t.Errorf("got %v, want %v", got, want)
	}
}
