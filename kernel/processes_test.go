package kernel

import (
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
)

// The ranks of a cluster start together, and meet an empty cache or one with a damaged entry.
func TestProcessesShareTheCache(t *testing.T) {
	const folderVariable = "KERNEL_TEST_CACHE"
	ds := cpus(t, "cpu")
	if folder := os.Getenv(folderVariable); folder != "" {
		t.Setenv("FANFOLD_CACHE", folder)
		y := make([]float64, 1)
		check(t, once(t, ds, newKernel(t, Spec{Outputs: doubles("y")}, indexItem), 7, 1, Slice("y", y)))
		if y[0] != 7 {
			t.Errorf("got %v", y)
		}
		return
	}
	folder := t.TempDir()
	t.Setenv(folderVariable, folder)
	for range 2 {
		var group sync.WaitGroup
		for range 4 {
			group.Go(func() {
				if out, err := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$").CombinedOutput(); err != nil {
					t.Errorf("%v: %s", err, out)
				}
			})
		}
		group.Wait()
		entries, err := filepath.Glob(filepath.Join(folder, "kernels", "*"))
		if err != nil || len(entries) != 4 {
			t.Fatalf("the cache holds %v (%v), want the assembly of the kernel and of the runtime, the library, and the trap", entries, err)
		}
		for _, entry := range entries {
			check(t, os.Truncate(entry, 1000))
		}
	}
}
