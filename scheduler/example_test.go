package scheduler_test

import (
	"context"
	"fmt"
	"log"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/dispatcher"
	"github.com/fanfold/fanfold/generator"
	"github.com/fanfold/fanfold/scheduler"
)

func ExampleAdaptive() {
	devices, err := device.Open("cpu@2")
	if err != nil {
		log.Fatal(err)
	}
	count := func(_ context.Context, _ *dispatcher.Batch, s generator.Span) (int, error) { return s.Len(), nil }
	d, err := dispatcher.New(scheduler.Adaptive(devices), count)
	if err != nil {
		log.Fatal(err)
	}
	defer d.Close()
	add := func(sum, n int) (int, error) { return sum + n, nil }
	fmt.Println(dispatcher.Fold(context.Background(), d, generator.Range(0, 1_000_000), 0, add))
	// Output: 1000000 <nil>
}

func ExamplePartitioned() {
	devices, err := device.Open("cpu@2")
	if err != nil {
		log.Fatal(err)
	}
	where := func(_ context.Context, b *dispatcher.Batch, s generator.Span) (string, error) {
		return fmt.Sprint(s, " on ", b.Lane().Device()), nil
	}
	d, err := dispatcher.New(scheduler.Partitioned(devices, []int{6, 3}, 4), where)
	if err != nil {
		log.Fatal(err)
	}
	defer d.Close()
	placed, err := d.Run(context.Background(), generator.Range(0, 9))
	fmt.Printf("%q %v\n", placed, err)
	// Output: ["{0 4} on cpu#0" "{4 6} on cpu#0" "{6 9} on cpu#1"] <nil>
}
