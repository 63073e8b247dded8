package main

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"

	"github.com/fanfold/fanfold/device"
)

//go:generate go run github.com/fanfold/fanfold/internal/cmd/genptx -o affine.ptx affine.cu

var (
	//go:embed affine.cu
	affineSource string
	//go:embed affine.ptx
	affinePTX []byte
	//go:embed gpu.py
	peerScript string
)

// The streaming job is y = 2x + 1 over 1 GiB of float32, and the sum is of 8 buffers of 256 MiB.
const streamed, summed, members = 1 << 28, 1 << 26, 8

// A gpuTime is how long one contender took over one job: ordinary, pinned or sum.
type gpuTime struct {
	Job, Name string
	Seconds   float64
	Skipped   string // why there is no time
}

func compareGPU(ctx context.Context, out io.Writer, rounds int) error {
	gpus, err := device.Open(fmt.Sprint("cuda:0@", members))
	if errors.Is(err, device.ErrUnavailable) {
		return fmt.Errorf("%w: %w", errNotMeasured, err)
	} else if err != nil {
		return err
	}
	name := gpus[0].Name()
	ours, err := timeFanfoldOnGPU(ctx, gpus, streamed, summed, rounds)
	if err = errors.Join(err, device.CloseAll(gpus)); err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, "python3", "-c", peerScript, affineSource,
		strconv.Itoa(streamed), strconv.Itoa(summed), strconv.Itoa(members), strconv.Itoa(rounds))
	cmd.Stderr = os.Stderr
	text, err := cmd.Output()
	if err != nil {
		return fmt.Errorf("python3: %w", err)
	}
	var theirs []gpuTime
	if err := json.Unmarshal(text, &theirs); err != nil {
		return err
	}
	fmt.Fprintf(out, "On %s. Peers are at their best chunk size.\n\n", name)
	printGPUTimes(out, ours, theirs)
	return nil
}

func printGPUTimes(out io.Writer, ours, theirs []gpuTime) {
	fmt.Fprint(out, "| job | how | ms | multiple of fanfold's |\n| --- | --- | --- | --- |\n")
	for _, base := range ours {
		for _, t := range append([]gpuTime{base}, theirs...) {
			if t.Job == base.Job && t.Skipped != "" {
				fmt.Fprintf(out, "| %s | %s | not measured: %s | |\n", t.Job, t.Name, t.Skipped)
			} else if t.Job == base.Job {
				fmt.Fprintf(out, "| %s | %s | %.3f | %.2f |\n", t.Job, t.Name, 1e3*t.Seconds, t.Seconds/base.Seconds)
			}
		}
	}
}
