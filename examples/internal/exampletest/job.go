package exampletest

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/internal/npy"
	"github.com/fanfold/fanfold/internal/testenv/need"
	"github.com/fanfold/fanfold/job"
	"github.com/fanfold/fanfold/kernel"
)

// RunJob runs the first items of the job.yaml in the working directory, beside only its kernel, on
// one kind of device. It returns the contents of one of the files that the job writes.
func RunJob[T npy.Element](t *testing.T, source string, kind device.Kind, items int, result string) []T {
	t.Helper()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	_, err := kernel.Compiler(t.Context(), kind)
	need.Tool(t, err)
	t.Setenv("FANFOLD_CACHE", t.TempDir())
	folder := t.TempDir()
	for _, name := range []string{"job.yaml", source} {
		text, err := os.ReadFile(name)
		check(err)
		check(os.WriteFile(filepath.Join(folder, name), text, 0o644))
	}
	j, err := job.Load(filepath.Join(folder, "job.yaml"))
	check(err)
	check(errors.Join(j.Configure("devices", kind.String()), j.Configure("items", fmt.Sprint(items))))
	_, err = j.Run(t.Context(), job.Options{})
	check(err)
	data, _, err := npy.Load[T](filepath.Join(folder, result))
	check(err)
	return data
}
