package main

import (
	"context"
	"fmt"
	"io"
	"os/exec"
)

// compareMPI runs the cluster package's benchmark, which launches Go, C and mpi4py in turn.
func compareMPI(ctx context.Context, out io.Writer, rounds int) error {
	for _, program := range []string{"go", "mpirun"} {
		if _, err := exec.LookPath(program); err != nil {
			return fmt.Errorf("%w: %w", errNotMeasured, err)
		}
	}
	fmt.Fprint(out, "Two ranks. A ratio is fanfold's best time over the peer's, so below 1 fanfold is faster.\n\n")
	cmd := exec.CommandContext(ctx, "go", "test", "-run=^$", "-bench=^BenchmarkMessages$",
		fmt.Sprintf("-benchtime=%dx", rounds), "github.com/fanfold/fanfold/cluster")
	cmd.Stdout, cmd.Stderr = out, out
	return cmd.Run()
}
