package staging

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func locked(t *testing.T, outputs ...string) *Area {
	t.Helper()
	a, err := Lock(outputs)
	must(t, err)
	t.Cleanup(func() { a.Close() })
	return a
}

func wantFiles(t *testing.T, dir string, want ...string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	must(t, err)
	var got []string
	for _, e := range entries {
		got = append(got, e.Name())
	}
	if !slices.Equal(got, want) {
		t.Fatalf("files are %q, want %q", got, want)
	}
}

func saved(w io.Writer) error {
	_, err := io.WriteString(w, "saved")
	return err
}

func TestOverlappingRunIsRefusedUntilTheFirstEnds(t *testing.T) {
	dir := t.TempDir()
	a, b := filepath.Join(dir, "a"), filepath.Join(dir, "b")
	first := locked(t, b)
	if _, err := Lock([]string{a, b}); !errors.Is(err, ErrLocked) {
		t.Fatalf("got %v", err)
	}
	wantFiles(t, dir, "b.lock")
	must(t, first.Close())
	must(t, locked(t, a, b).Close())
	wantFiles(t, dir)
}

func TestAnotherJobFindsTheCheckpointThatItWouldSpoil(t *testing.T) {
	dir := t.TempDir()
	a, b := filepath.Join(dir, "a"), filepath.Join(dir, "b")
	first := locked(t, a, b)
	must(t, first.Claim(false))
	must(t, os.WriteFile(Partial(b), nil, 0o666))
	must(t, first.SaveCheckpoint(saved))
	must(t, first.Close())

	for range 2 { // looking changes nothing
		second := locked(t, b)
		if got := second.Foreign(); !slices.Equal(got, []string{first.Checkpoint()}) {
			t.Fatalf("foreign checkpoints are %q", got)
		}
		must(t, second.Close())
		wantFiles(t, dir, "a.checkpoint", "a.lock", "b.lock", "b.partial")
	}
	third := locked(t, b)
	must(t, third.Claim(false))
	must(t, third.Close())
	wantFiles(t, dir, "a.lock")
}

func TestFailedSaveKeepsTheEarlierCheckpoint(t *testing.T) {
	dir := t.TempDir()
	a := locked(t, filepath.Join(dir, "a"))
	must(t, a.SaveCheckpoint(saved))
	if err := a.SaveCheckpoint(func(io.Writer) error { return io.ErrShortWrite }); !errors.Is(err, io.ErrShortWrite) {
		t.Fatal(err)
	}
	if got, _ := os.ReadFile(a.Checkpoint()); string(got) != "saved" {
		t.Fatalf("the checkpoint holds %q", got)
	}
	wantFiles(t, dir, "a.checkpoint", "a.lock")
}

func TestNameTooLongForItsWorkingFilesIsRefused(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the limit on a name differs here")
	}
	dir := t.TempDir()
	must(t, CheckWritable(filepath.Join(dir, "new", strings.Repeat("y", 200))))
	if err := CheckWritable(filepath.Join(dir, "new", strings.Repeat("y", 250))); err == nil || !strings.Contains(err.Error(), "too long") {
		t.Errorf("got %v", err)
	}
	wantFiles(t, dir)
}

func TestCanonicalSeesThroughLinks(t *testing.T) {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	t.Chdir(dir)
	must(t, os.MkdirAll("real/deep", 0o777))
	for link, target := range map[string]string{"short": "real/deep", "dangling": "short/new", "loop": "loop", "back": "none/../back"} {
		if err := os.Symlink(target, link); err != nil {
			t.Skip("no symbolic links:", err)
		}
	}
	for path, want := range map[string]string{
		"short/y": "real/deep/y", "short/../y": "real/y", "dangling": "real/deep/new", "./new/dir/y": "new/dir/y",
	} {
		if got, err := Canonical(path); err != nil || got != filepath.Join(dir, want) {
			t.Errorf("%s is %s, %v; want %s", path, got, err, want)
		}
	}
	for _, path := range []string{"loop", "back"} {
		if got, err := Canonical(path); err == nil {
			t.Errorf("%s is %s, want an error", path, got)
		}
	}
}
