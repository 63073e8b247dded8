// Newton shows a dispatcher as the inner loop of an implicit solver. A bundle of creeping fibres
// carries a constant load, and each time step finds the strain at which their stresses balance it.
// A step that fails is cut in half and repeated from the committed state.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"math"
	"os"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/dispatcher"
	"github.com/fanfold/fanfold/reduce"
)

const (
	load     = 1.0 // mean stress
	duration = 20.0
)

func main() {
	spec := flag.String("devices", "auto", `devices to use, such as "cpu" or "cpu,cuda:0"`)
	fibres := flag.Int("fibres", 100_000, "number of fibres")
	flag.Parse()
	log.SetFlags(0)
	if err := run(*spec, *fibres); err != nil {
		log.Fatal("newton: ", err)
	}
}

func run(spec string, fibres int) error {
	if fibres < 1 || fibres > 1<<28 {
		return fmt.Errorf("-fibres must be 1 to %d, not %d", 1<<28, fibres)
	}
	devices, err := device.Open(spec)
	if err != nil {
		return err
	}
	defer device.CloseAll(devices)
	b, err := newBundle(devices, fibres)
	if err != nil {
		return err
	}
	defer b.dispatcher.Close()
	return creep(context.Background(), b, os.Stdout)
}

// creep steps through time, lengthening the step after a success and halving it after a failure.
func creep(ctx context.Context, b *bundle, out io.Writer) error {
	strain, steps, cuts := load/young, 0, 0
	for t, dt := 0.0, 2.0; t < duration; {
		dt = min(dt, duration-t)
		balanced, err := balance(ctx, b, strain, dt)
		if dispatcher.IsRecoverable(err) && dt > 1e-6 {
			dt, cuts = dt/2, cuts+1
			continue
		} else if err != nil {
			return err
		}
		b.commit()
		strain, t, dt, steps = balanced, t+dt, dt*1.2, steps+1
	}
	weakest, _ := reduce.Min(b.stress)
	strongest, _ := reduce.Max(b.stress)
	_, err := fmt.Fprintf(out, "strain %.6f after %d steps and %d cuts; stresses %.4f to %.4f\n", strain, steps, cuts, weakest, strongest)
	return err
}

// balance is the global Newton iteration: one run of the dispatcher for each guess of the strain.
func balance(ctx context.Context, b *bundle, strain, dt float64) (float64, error) {
	for range 20 {
		if err := b.evaluate(ctx, strain, dt); err != nil {
			return 0, err
		}
		stress, _ := reduce.Mean(b.stress)
		if math.Abs(stress-load) < 1e-10 {
			return strain, nil
		}
		tangent, _ := reduce.Mean(b.tangent)
		strain -= (stress - load) / tangent
	}
	return 0, dispatcher.Recoverable(errors.New("the load was not balanced"))
}
