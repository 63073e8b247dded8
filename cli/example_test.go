package cli_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"

	"github.com/fanfold/fanfold/cli"
	"github.com/fanfold/fanfold/job"
)

// A program of your own registers its functions, and then calls cli.Main. This example passes its
// own arguments, so it calls Run.
func Example() {
	job.Register("halve", func(b *job.Binding) job.Func {
		half := job.Output[float64](b, "half")
		return func(_ context.Context, b *job.Batch) error {
			for i := range half(b) {
				half(b)[i] = float64(b.Offset+i) / 2
			}
			return nil
		}
	})

	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "job.yaml")
	if err := os.WriteFile(path, []byte("function: halve\nitems: 100\noutputs: {half: half.npy}\n"), 0o666); err != nil {
		log.Fatal(err)
	}
	fmt.Println("exit code", cli.Run(context.Background(), []string{"run", path}, io.Discard, os.Stderr))
	// Output: exit code 0
}
