package job_test

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/fanfold/fanfold/internal/testenv/need"
	"github.com/fanfold/fanfold/job"
)

// Release d727512 was stopped 24 items into the third of four combinations. The folder want has the
// files of its unbroken run, whose sums need no rounding.
func loadReleased(t *testing.T) (j *job.Job, dir string) {
	need.Program(t, "cc")
	dir = t.TempDir()
	if err := os.CopyFS(dir, os.DirFS("testdata/released")); err != nil {
		t.Fatal(err)
	}
	j, err := job.Load(filepath.Join(dir, "job.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	return j, dir
}

func wantReleased(t *testing.T, j *job.Job, dir string, o job.Options) {
	t.Helper()
	o.Resume = true
	report, err := j.Run(t.Context(), o)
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

func TestReleasedCheckpointResumes(t *testing.T) {
	j, dir := loadReleased(t)
	wantReleased(t, j, dir, job.Options{})
}

func TestReleasedCheckpointResumesWithAWarningUnderMacros(t *testing.T) {
	j, dir := loadReleased(t)
	t.Setenv("CC", "cc -DK=1")
	var warnings string
	wantReleased(t, j, dir, job.Options{OnWarning: func(message string) { warnings += message }})
	if !strings.Contains(warnings, "too old to show whether these have changed: macro K in CC") {
		t.Errorf("the warnings are %q", warnings)
	}
}

// The files have been marked by then, and the checkpoint has no mark.
func TestReleasedCheckpointSurvivesAKillBeforeTheNextIsSaved(t *testing.T) {
	j, dir := loadReleased(t)
	stop, path := make(chan struct{}), filepath.Join(dir, "count.npy.checkpoint")
	released, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	halt := sync.OnceFunc(func() { close(stop) })
	_, err = j.Run(t.Context(), job.Options{Resume: true, Stop: stop, OnProgress: func(job.Progress) { halt() }})
	if saved, _ := os.ReadFile(path); !errors.Is(err, job.ErrStopped) || bytes.Equal(saved, released) {
		t.Fatalf("no new checkpoint was saved: %v", err)
	}
	if err := os.WriteFile(path, released, 0o666); err != nil {
		t.Fatal(err)
	}
	wantReleased(t, j, dir, job.Options{})
}
