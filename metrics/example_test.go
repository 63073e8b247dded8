package metrics_test

import (
	"context"
	"fmt"
	"log"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/dispatcher"
	"github.com/fanfold/fanfold/generator"
	"github.com/fanfold/fanfold/metrics"
	"github.com/fanfold/fanfold/scheduler"
)

func Example() {
	registry := prometheus.NewRegistry() // Serve it with promhttp.HandlerFor.
	observer, err := metrics.New(registry, "stress")
	if err != nil {
		log.Fatal(err)
	}
	devices, err := device.Open("cpu")
	if err != nil {
		log.Fatal(err)
	}
	work := func(_ context.Context, _ *dispatcher.Batch, s generator.Span) (int, error) { return s.Len(), nil }
	d, err := dispatcher.New(scheduler.Simple(devices[0], 250), work, dispatcher.Observe(observer))
	if err != nil {
		log.Fatal(err)
	}
	defer d.Close()
	if err := d.Each(context.Background(), generator.Range(0, 1000)); err != nil {
		log.Fatal(err)
	}

	families, err := registry.Gather()
	if err != nil {
		log.Fatal(err)
	}
	for _, f := range families {
		if f.GetName() == "fanfold_items_total" {
			fmt.Println(f.GetMetric()[0].GetCounter().GetValue())
		}
	}
	// Output: 1000
}
