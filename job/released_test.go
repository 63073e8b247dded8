package job_test

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/fanfold/fanfold/internal/testenv/need"
	"github.com/fanfold/fanfold/job"
)

// Release d727512 was stopped 24 items into the third of four combinations. The folder want has the
// files of its unbroken run, whose sums need no rounding.
func TestReleasedCheckpointResumes(t *testing.T) {
	need.Program(t, "cc")
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS("testdata/released")); err != nil {
		t.Fatal(err)
	}
	j, err := job.Load(filepath.Join(dir, "job.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	report, err := j.Run(t.Context(), job.Options{Resume: true})
	if err != nil || report.Resumed != 2*64+24 || report.Ran != 2*64-24 {
		t.Fatalf("%+v, %v", report, err)
	}
	for _, path := range j.Outputs() {
		got, _ := os.ReadFile(path)
		if want, err := os.ReadFile(filepath.Join(dir, "want", filepath.Base(path))); err != nil || !bytes.Equal(got, want) {
			t.Errorf("%s differs from the release's (%v)", filepath.Base(path), err)
		}
	}
}
