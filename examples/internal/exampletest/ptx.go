// Package exampletest holds the checks and benchmarks that several examples share.
package exampletest

import (
	"bytes"
	"flag"
	"os"
	"testing"

	"github.com/fanfold/fanfold/internal/testenv/need"
	"github.com/fanfold/fanfold/kernel"
)

var update = flag.Bool("update", false, "write the embedded PTX again")

// CheckPTX fails unless spec.PTX is what the source compiles to. With -update it writes that to file.
func CheckPTX(t *testing.T, spec kernel.Spec, file string) {
	t.Helper()
	k, err := kernel.New(spec)
	if err != nil {
		t.Fatal(err)
	}
	if !*update {
		if !bytes.Contains(spec.PTX, []byte(k.Digest())) {
			t.Fatalf("%s was built from another source: run go generate", file)
		}
		need.NVRTC(t)
	}
	ptx, err := k.PTX()
	switch {
	case err != nil:
		t.Fatal(err)
	case !bytes.Contains(ptx, []byte("release 12.0,")) && *update:
		t.Fatal("embedded PTX needs NVRTC 12.0, so that every supported driver loads it: set FANFOLD_NVRTC")
	case !bytes.Contains(ptx, []byte("release 12.0,")):
		t.Skip("the source compiles, but only NVRTC 12.0 gives the same PTX")
	case *update:
		if err := os.WriteFile(file, ptx, 0o644); err != nil {
			t.Fatal(err)
		}
	case !bytes.Equal(ptx, spec.PTX):
		t.Errorf("%s is out of date: run go generate", file)
	}
}
