// Package standin builds and steers a strict imitation of libcuda, for tests. It checks fanfold's
// binding and multi-GPU logic, and says nothing about any GPU. Most tests want package gputest;
// this one is for those that cannot import device.
package standin

import (
	"crypto/sha256"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/fanfold/fanfold/internal/testenv/need"
)

//go:embed src
var driverSources embed.FS

var errCannotBuild = errors.New("stand-in libraries need Linux and g++")

// No soname: a library that had libcuda's would also answer later requests for the real one.
var flags = []string{
	"-std=c++17", "-shared", "-fPIC", "-pthread", "-ffp-contract=off", "-frounding-math",
	"-O1", "-fno-semantic-interposition", "-fvisibility-inlines-hidden",
}

var driverPath = sync.OnceValues(func() (string, error) { return build("cuda", driverSources) })

// Path returns the file of the stand-in driver, which it builds if need be.
func Path(t testing.TB) string {
	t.Helper()
	path, err := driverPath()
	check(t, err)
	return path
}

// Build returns the file of a stand-in for a library on top of the driver, such as "nccl". All the
// .cpp files in sources, whatever their folder, form one translation unit. They can include
// "standin.h" and call the stand-in driver directly.
func Build(t testing.TB, name string, sources fs.FS) string {
	t.Helper()
	path, err := build(name, sources, Path(t))
	check(t, err)
	return path
}

func check(t testing.TB, err error) {
	t.Helper()
	if errors.Is(err, errCannotBuild) {
		need.Tool(t, err)
	}
	if err != nil {
		t.Fatal(err)
	}
}

// build compiles a library unless the user's cache holds one made from the same text by the same compiler.
func build(name string, sources fs.FS, libraries ...string) (string, error) {
	if runtime.GOOS != "linux" {
		return "", errCannotBuild
	}
	compiler, err := exec.Command("g++", "-v").CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%w: %w", errCannotBuild, err)
	}
	files, err := translationUnit(sources)
	if err != nil {
		return "", err
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	key := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q", compiler, flags, libraries, files))
	folder := filepath.Join(cache, "fanfold", "standin", fmt.Sprintf("%x", key[:12]))
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return "", err
	}
	// Test binaries start together; one compiles while the rest wait.
	lock, err := os.Open(folder)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if err := lockUntilClosed(lock); err != nil {
		return "", err
	}
	library := filepath.Join(folder, "lib"+name+"-standin.so")
	if _, err := os.Stat(library); err == nil {
		return library, nil
	}
	return library, compile(library, files, libraries)
}

const unitName = "unit.cc"

// translationUnit returns the sources by base name, with standin.h and a file that includes them all.
func translationUnit(sources fs.FS) (map[string][]byte, error) {
	header, err := driverSources.ReadFile("src/standin.h")
	if err != nil {
		return nil, err
	}
	files := map[string][]byte{"standin.h": header}
	err = fs.WalkDir(sources, ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[entry.Name()], err = fs.ReadFile(sources, path)
		}
		return err
	})
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if strings.HasSuffix(name, ".cpp") {
			files[unitName] = fmt.Appendf(files[unitName], "#include %q\n", name)
		}
	}
	return files, err
}

// compile gives the library its name only once it is whole.
func compile(library string, files map[string][]byte, libraries []string) error {
	folder := filepath.Dir(library)
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(folder, name), text, 0o644); err != nil {
			return err
		}
	}
	partial := fmt.Sprintf("%s.%d", library, os.Getpid())
	command := exec.Command("g++", slices.Concat(flags, []string{"-o", partial, unitName}, libraries, []string{"-ldl"})...)
	command.Dir = folder
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("compile %s: %w\n%s", library, err, output)
	}
	return os.Rename(partial, library)
}
