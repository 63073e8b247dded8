package main

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fanfold/fanfold/internal/testenv/need"
)

// assemble does what a driver does with PTX. It fails on any warning.
func assemble(t *testing.T, path, architecture string, options ...string) (log string, err error) {
	options = append(options, "-arch="+architecture, "--warning-as-error", "-o", filepath.Join(t.TempDir(), "cubin"), path)
	output, err := exec.CommandContext(t.Context(), need.Toolkit(t, 13, "bin/ptxas"), options...).CombinedOutput()
	return string(output), err
}

const root, noSpills = "../../..", "--warn-on-spills"

// Turing is the oldest that CUDA 13 knows, Hopper the data centre's, and Blackwell the newest.
func TestAllPTXAssemblesWithoutSpills(t *testing.T) {
	found := 0
	err := fs.WalkDir(os.DirFS(root), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && path != "." && entry.IsDir() && (path == "dist" || strings.HasPrefix(entry.Name(), ".")) {
			return fs.SkipDir
		}
		if filepath.Ext(path) != ".ptx" {
			return err
		}
		found++
		options := []string{noSpills}
		if path == "internal/testenv/standin/testdata/samples.ptx" { // it recurses, to test the interpreter's stack
			options = nil
		}
		t.Run(path, func(t *testing.T) {
			t.Parallel()
			for _, architecture := range []string{"sm_75", "sm_90", "sm_120"} {
				if log, err := assemble(t, filepath.Join(root, path), architecture, options...); err != nil {
					t.Errorf("%s: %v\n%s", architecture, err, log)
				}
			}
		})
		return err
	})
	if err != nil || found == 0 {
		t.Errorf("found %d files: %v", found, err)
	}
}

func TestASpillIsRefused(t *testing.T) {
	log, err := assemble(t, root+"/examples/plasticity/plasticity.ptx", "sm_90", noSpills, "--maxrregcount=24", "--override-directive-values")
	if err == nil || !strings.Contains(log, "spill") {
		t.Errorf("with too few registers: %v\n%s", err, log)
	}
}
