package collective_test

import (
	"context"
	"fmt"
	"log"

	"github.com/fanfold/fanfold/collective"
	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/dispatcher"
	"github.com/fanfold/fanfold/generator"
	"github.com/fanfold/fanfold/scheduler"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func ExampleAllReduce() {
	devices, err := device.Open("cpu@3")
	check(err)
	defer func() { check(device.CloseAll(devices)) }()
	group, err := collective.NewGroup(devices)
	check(err)
	defer group.Close()

	buffers := make([]device.Buffer[float32], len(devices))
	for rank, d := range devices {
		buffers[rank], err = device.Alloc[float32](d, 2)
		check(err)
		values, _ := buffers[rank].Host()
		values[0], values[1] = float32(rank), 10
	}
	check(collective.AllReduce(context.Background(), group, collective.Sum, buffers, buffers))

	sums, _ := buffers[2].Host()
	fmt.Println(group.Transport(), sums)
	// Output: host [3 30]
}

func ExampleReducer() {
	devices, err := device.Open("cpu@2")
	check(err)
	defer func() { check(device.CloseAll(devices)) }()
	histogram, err := collective.NewReducer[int64](collective.Sum, 3)
	check(err)
	defer histogram.Close()

	d, err := dispatcher.New(scheduler.Adaptive(devices),
		func(_ context.Context, b *dispatcher.Batch, items generator.Span) (struct{}, error) {
			partial, err := histogram.Partial(b.Lane())
			if err != nil {
				return struct{}{}, err
			}
			bins, err := partial.Host() // on a GPU, pass partial.Arg() to a kernel
			if err != nil {
				return struct{}{}, err
			}
			for i := items.Lo; i < items.Hi; i++ {
				bins[i%3]++
			}
			return struct{}{}, nil
		})
	check(err)
	defer d.Close()
	check(d.Each(context.Background(), generator.Range(0, 1000)))

	bins := make([]int64, 3)
	check(histogram.Finish(context.Background(), bins))
	fmt.Println(bins)
	// Output: [334 333 333]
}
