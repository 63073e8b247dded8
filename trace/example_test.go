package trace_test

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/dispatcher"
	"github.com/fanfold/fanfold/generator"
	"github.com/fanfold/fanfold/scheduler"
	"github.com/fanfold/fanfold/trace"
)

func Example() {
	var file strings.Builder // Usually an os.File.
	timeline := trace.New(&file)
	devices, err := device.Open("cpu")
	if err != nil {
		log.Fatal(err)
	}
	work := func(_ context.Context, _ *dispatcher.Batch, s generator.Span) (int, error) { return s.Len(), nil }
	d, err := dispatcher.New(scheduler.Simple(devices[0], 250), work, dispatcher.Observe(timeline))
	if err != nil {
		log.Fatal(err)
	}
	defer d.Close()
	if err := d.Each(context.Background(), generator.Range(0, 1000)); err != nil {
		log.Fatal(err)
	}
	if err := timeline.Close(); err != nil {
		log.Fatal(err)
	}
	fmt.Println(strings.Count(file.String(), `"name":"batch"`), "batches")
	// Output: 4 batches
}
