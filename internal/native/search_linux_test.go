package native_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/fanfold/fanfold/internal/native"
)

const variable = "FANFOLD_TEST_LIBRARY"

// install makes files that do not load, in the current folder.
func install(t *testing.T, paths ...string) {
	for _, path := range paths {
		if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, nil, 0o666); err != nil {
			t.Fatal(err)
		}
	}
}

func TestCandidatesComeInOrder(t *testing.T) {
	t.Chdir(t.TempDir())
	install(t, "a/lib/old.so", "a/lib64/new.so", "b/old.so", "c/new.so")
	s := native.Search{Variable: variable, Sonames: []string{"new.so", "old.so"},
		Before: []native.Place{{"a/lib", "a/lib64"}}, After: []native.Place{{"b"}, {"absent"}, {"c"}}}
	want := []string{"a/lib64/new.so", "a/lib/old.so", "new.so", "old.so", "b/old.so", "c/new.so"}
	if got := s.Candidates(); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestLoadPassesOverWhatDoesNotLoad(t *testing.T) {
	t.Chdir(t.TempDir())
	install(t, "damaged/libc.so.6")
	s := native.Search{Variable: variable, Sonames: []string{"libabsent.so", "libc.so.6"}, Before: []native.Place{{"damaged"}}}
	if lib, err := s.Load(); err != nil || lib.Path != "libc.so.6" {
		t.Errorf("got %v and %v", lib, err)
	}
	t.Setenv(variable, "/absent.so")
	if _, err := s.Load(); err == nil || !strings.Contains(err.Error(), variable+"=/absent.so") {
		t.Errorf("with a wrong override, got %v", err)
	}
}

func TestAFailureNamesWhatWasLookedFor(t *testing.T) {
	_, err := native.Search{Variable: variable, Sonames: []string{"libabsent.so.2", "libabsent.so.1"},
		Before: []native.Place{{"/first"}}, After: []native.Place{{"/last"}}}.Load()
	for _, word := range []string{"libabsent.so.2 or libabsent.so.1", "/first", "/last", variable} {
		if err == nil || !strings.Contains(err.Error(), word) {
			t.Errorf("the error lacks %q: %v", word, err)
		}
	}
}

func TestNVIDIAsLibrariesAreFoundWhereCondaAndPipPutThem(t *testing.T) {
	for _, c := range []struct{ variable, value, folder string }{
		{"CONDA_PREFIX", "", "lib"},
		{"CONDA_PREFIX", "", "lib/python3.12/site-packages/nvidia/nccl/lib"},
		{"VIRTUAL_ENV", "", "lib64/python3.9/site-packages/nvidia/cuda_nvrtc/lib"},
		{"HOME", "", ".local/lib/python3.13/site-packages/nvidia/cu13/lib"},
		{"PATH", "bin", "lib/python3/dist-packages/nvidia/nccl/lib"},
		{"PYTHONPATH", "", "nvidia/cu13/lib"},
	} {
		t.Run(c.variable, func(t *testing.T) {
			root := filepath.Join(t.TempDir(), "env [1]")
			want, python := filepath.Join(root, c.folder, "libwanted.so"), filepath.Join(root, "bin", "python3")
			install(t, want, python)
			if err := os.Chmod(python, 0o777); err != nil {
				t.Fatal(err)
			}
			found := func() []string {
				return native.Search{Sonames: []string{"libwanted.so"}, After: native.CUDAPlaces()}.Candidates()[1:]
			}
			t.Chdir(root)
			if t.Setenv(c.variable, "./"+c.value); len(found()) > 0 {
				t.Errorf("the working folder gave %v", found())
			}
			if t.Setenv(c.variable, filepath.Join(root, c.value)); !slices.Equal(found(), []string{want}) {
				t.Errorf("got %v, want %s", found(), want)
			}
		})
	}
}
