// Hello integrates 4/(1+x²) over [0, 1] on every core.
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/dispatcher"
	"github.com/fanfold/fanfold/generator"
	"github.com/fanfold/fanfold/reduce"
	"github.com/fanfold/fanfold/scheduler"
)

const steps = 100_000_000

func area(_ context.Context, _ *dispatcher.Batch, s generator.Span) (sum float64, _ error) {
	for i := s.Lo; i < s.Hi; i++ {
		x := (float64(i) + 0.5) / steps
		sum += 4 / (1 + x*x)
	}
	return sum / steps, nil
}

func main() {
	d := must(dispatcher.New(scheduler.Adaptive(must(device.Open("cpu"))), area))
	defer d.Close()
	fmt.Printf("%.9f\n", must(dispatcher.Reduce(context.Background(), d, generator.Range(0, steps), reduce.Sum)))
}

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}
