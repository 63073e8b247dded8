package pool_test

import (
	"context"
	"fmt"
	"log"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/pool"
)

// A table is uploaded once to each device, however many lanes use it.
func ExamplePerDevice() {
	devices, err := device.Open("cpu")
	if err != nil {
		log.Fatal(err)
	}
	defer device.CloseAll(devices)

	table := pool.PerDevice(func(l *pool.Lane) (device.Buffer[float64], error) {
		fmt.Println("loading on", l.Device())
		buffer, err := device.Alloc[float64](l.Device(), 3)
		if err != nil {
			return buffer, err
		}
		return buffer, device.Upload(l.Stream(), buffer, []float64{0.5, 1, 2})
	}, func(_ *pool.Lane, buffer device.Buffer[float64]) error { return buffer.Free() })

	p, err := pool.New(devices, pool.Lanes(3), table)
	if err != nil {
		log.Fatal(err)
	}
	defer p.Close()

	seen := make([][3]float64, 3)
	err = p.Each(context.Background(), func(_ context.Context, l *pool.Lane) error {
		return device.Download(l.Stream(), seen[l.Index()][:], table.Get(l))
	})
	fmt.Println(seen, err)
	// Output:
	// loading on cpu
	// [[0.5 1 2] [0.5 1 2] [0.5 1 2]] <nil>
}
