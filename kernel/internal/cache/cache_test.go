package cache

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"
)

var image = bytes.Repeat([]byte("code"), 10_000)

// load checks what Load delivers, and returns where from and whether it had to build.
func load(t *testing.T, key string) (path string, built bool) {
	t.Helper()
	err := Load(key, func() ([]byte, error) { built = true; return image, nil }, func(got []byte, from string) error {
		path = from
		if file, err := os.ReadFile(from); err != nil || !bytes.Equal(got, image) || !bytes.HasPrefix(file, image) {
			t.Errorf("got %d bytes, and %d in the file (%v)", len(got), len(file), err)
		}
		return nil
	})
	if err != nil {
		t.Error(err)
	}
	return path, built
}

func TestDamagedEntryIsRebuilt(t *testing.T) {
	t.Setenv("FANFOLD_CACHE", t.TempDir())
	path, _ := load(t, "k")
	entry, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	for _, damaged := range [][]byte{nil, entry[:len(entry)/2], append([]byte("x"), entry[1:]...)} {
		if err := os.WriteFile(path, damaged, 0o600); err != nil {
			t.Fatal(err)
		}
		_, first := load(t, "k")
		if _, second := load(t, "k"); !first || second {
			t.Errorf("with %d bytes left: built %v, then %v", len(damaged), first, second)
		}
	}
}

func TestRefusedEntryIsUsedFromACopy(t *testing.T) {
	t.Setenv("FANFOLD_CACHE", t.TempDir())
	cached, _ := load(t, "k")
	err := Load("k", func() ([]byte, error) { return nil, errors.New("built again") }, func(_ []byte, path string) error {
		if path == cached {
			return errors.New("mounted noexec")
		}
		return nil
	})
	if err != nil {
		t.Error(err)
	}
}

func TestUnwritableCacheLeavesNothing(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(file, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("FANFOLD_CACHE", file)
	path, _ := load(t, "k")
	if _, err := os.Stat(filepath.Dir(path)); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("%s remains", path)
	}
}

// Over NFS, replacing a library that another machine has loaded crashes the process there.
func TestSlowerBuilderKeepsTheEntryInUse(t *testing.T) {
	t.Setenv("FANFOLD_CACHE", t.TempDir())
	var first os.FileInfo
	err := Load("k", func() (_ []byte, err error) {
		path, _ := load(t, "k")
		first, err = os.Stat(path)
		return []byte("another build"), err
	}, func(got []byte, path string) error {
		if now, err := os.Stat(path); err != nil || !os.SameFile(first, now) || !bytes.Equal(got, image) {
			t.Errorf("the entry was replaced, or another delivered (%v)", err)
		}
		return nil
	})
	if err != nil {
		t.Error(err)
	}
}

func TestOnlyUnusedEntriesExpire(t *testing.T) {
	t.Setenv("FANFOLD_CACHE", t.TempDir())
	used, _ := load(t, "used")
	unused, _ := load(t, "unused")
	foreign := filepath.Join(filepath.Dir(used), "notes.txt")
	old := time.Now().Add(-2 * lifetime)
	if err := errors.Join(os.WriteFile(foreign, nil, 0o600), os.Chtimes(foreign, old, old), os.Chtimes(used, old, old), os.Chtimes(unused, old, old)); err != nil {
		t.Fatal(err)
	}
	load(t, "used")
	load(t, "new")
	for path, want := range map[string]bool{used: true, unused: false, foreign: true} {
		if _, err := os.Stat(path); (err == nil) != want {
			t.Errorf("%s: %v", path, err)
		}
	}
}
