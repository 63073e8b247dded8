// Package headertest compares a binding, which is built without headers, with its vendor's header.
// A test states claims in C++, and the compiler judges them.
package headertest

import (
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/fanfold/fanfold/internal/testenv/need"
)

//go:embed shapes.h
var shapes string

// CUDAInclude is the folder of a toolkit's own headers.
const CUDAInclude = "targets/x86_64-linux/include/"

// A Header collects claims about one file.
type Header struct {
	Text string

	t        testing.TB
	path     string
	compiler string
	options  []string
	source   strings.Builder
}

// Open reads a header of [need.Toolkit], which is compiled with the given options.
func Open(t testing.TB, release int, file string, options ...string) *Header {
	t.Helper()
	path := need.Toolkit(t, release, file)
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return &Header{Text: string(text), t: t, path: path, compiler: need.Program(t, "g++"),
		options: append(options, "-include", path, "-I", need.Toolkit(t, release, CUDAInclude))}
}

// Claim notes a constant expression that must be true.
func (h *Header) Claim(format string, args ...any) {
	claim := fmt.Sprintf(format, args...)
	fmt.Fprintf(&h.source, "static_assert(%s, %q);\n", claim, claim)
}

// Declare adds C++ for later claims to use.
func (h *Header) Declare(code string) { fmt.Fprintln(&h.source, code) }

// Takes claims that a function has so many parameters, each of which [native.Call] can pass.
func (h *Header) Takes(function string, parameters int) {
	h.Claim("arity(%s) == %d && takesWords(%[1]s)", function, parameters)
}

// Imitation claims that every function of a stand-in whose name starts with prefix reads its
// arguments and writes its results in the header's widths, so that a binding which suits the one
// suits the other. It returns their names. The declarations are the types of their parameters.
func (h *Header) Imitation(folder, prefix, declarations string) (names []string) {
	h.t.Helper()
	files, _ := filepath.Glob(filepath.Join(folder, "*.cpp"))
	preprocess := exec.Command(h.compiler, "-E", "-P", "-x", "c++", "-I", filepath.Join(folder, "../../standin/src"), "-")
	preprocess.Stdin = strings.NewReader(`#include "` + strings.Join(files, "\"\n#include \"") + "\"\n")
	text, err := preprocess.Output()
	if err != nil {
		h.t.Fatalf("preprocess %s: %v", folder, err)
	}
	h.Declare("namespace imitation {\n" + declarations + "\n}")
	definition := regexp.MustCompile(`\b(?:int|CUresult|const char \*) ?(` + prefix + `[A-Z]\w+)\(([^()]*)\)\s*\{`)
	for _, match := range definition.FindAllStringSubmatch(string(text), -1) {
		name := match[1]
		h.Declare(fmt.Sprintf("namespace imitation { void like_%s(%s); }", name, match[2]))
		h.Claim("sameShape(imitation::like_%s, %[1]s)", name)
		names = append(names, name)
	}
	return names
}

// Refute returns the claims that are false, or nil.
func (h *Header) Refute() error {
	compile := exec.Command(h.compiler, append(h.options, "-std=c++17", "-fsyntax-only", "-w", "-x", "c++", "-")...)
	compile.Env = append(os.Environ(), "LC_ALL=C")
	compile.Stdin = strings.NewReader(shapes + h.source.String())
	output, err := compile.CombinedOutput()
	if err == nil {
		return nil
	}
	for _, line := range regexp.MustCompile(`error: .*`).FindAll(output, -1) {
		err = errors.Join(err, errors.New(string(line)))
	}
	return err
}

// Verify fails the test if a claim is false.
func (h *Header) Verify() {
	h.t.Helper()
	if err := h.Refute(); err != nil {
		h.t.Errorf("%s disagrees: %v", h.path, err)
	}
}
