package job_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/fanfold/fanfold/job"
	"github.com/fanfold/fanfold/kernel/philox"
)

const dartsJob = `
function: darts
items: 1e5
params: {radius: 1}
tallies: {hits: {file: hits.npy, dtype: int64}}
sweep: {seed: [1, 2, 3]}
`

func Example() {
	job.Register("darts", func(b *job.Binding) job.Func {
		radius, hits := job.Param[float64](b, "radius"), job.Tally[int64](b, "hits")
		return func(_ context.Context, b *job.Batch) error {
			r := radius(b)
			for i := range b.Len {
				stream := philox.New(b.Seed, b.Offset+i)
				if x, y := stream.Uniform(), stream.Uniform(); x*x+y*y < r*r {
					hits(b)[0]++
				}
			}
			return nil
		}
	})

	dir, err := os.MkdirTemp("", "darts")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "job.yaml")
	if err := os.WriteFile(path, []byte(dartsJob), 0o666); err != nil {
		log.Fatal(err)
	}

	j, err := job.Load(path)
	if err != nil {
		log.Fatal(err)
	}
	report, err := j.Run(context.Background(), job.Options{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(report.Ran, "items at", report.Points, "points, in", filepath.Base(j.Outputs()[0]))
	// Output: 300000 items at 3 points, in hits.npy
}

func init() {
	job.Register("squares", func(b *job.Binding) job.Func {
		sum := job.Tally[int64](b, "sum")
		return func(_ context.Context, b *job.Batch) error {
			for i := b.Offset; i < b.Offset+b.Len; i++ {
				sum(b)[0] += int64(i * i)
			}
			return nil
		}
	})
}

func ExampleJob_Prepare() {
	ctx := context.Background()
	j, err := job.Load("testdata/squares.yaml") // a Go function that tallies the squares of 0 to 999
	if err != nil {
		log.Fatal(err)
	}
	prepared, err := j.Prepare(ctx, 0)
	if err != nil {
		log.Fatal(err)
	}
	defer prepared.Close()

	for _, batch := range []int{10, 500} {
		runner, err := prepared.Start(ctx, job.Settings{Devices: "cpu", Batch: batch}, job.Options{})
		if err != nil {
			log.Fatal(err)
		}
		err = runner.Run(ctx, func(result, _ int, data []byte) error {
			fmt.Println("batch", batch, prepared.Results[result].Name, binary.NativeEndian.Uint64(data))
			return nil
		})
		if err := errors.Join(err, runner.Close()); err != nil {
			log.Fatal(err)
		}
	}
	// Output:
	// batch 10 sum 332833500
	// batch 500 sum 332833500
}
