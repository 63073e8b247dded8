package kernel

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/fanfold/fanfold/internal/testenv/need"
)

const usesK = "#include <model.h>\nFF_FN void item(ff_item it) { it.y[0] = K; }"

func TestEditedHeaderOnTheSearchPathIsCompiled(t *testing.T) {
	ds, folder := cpus(t, "cpu"), t.TempDir()
	t.Setenv("CPATH", folder)
	for _, digit := range "121" {
		writeFiles(t, folder, map[string]string{"model.h": "#define K " + string(digit)})
		y := []float64{0}
		check(t, once(t, ds, newKernel(t, Spec{Outputs: doubles("y")}, usesK), 0, 1, Slice("y", y)))
		if y[0] != float64(digit-'0') {
			t.Errorf("got %v, want %c", y[0], digit)
		}
	}
}

func TestHeaderEditedBeforeItIsCompiledSpoilsNoEntry(t *testing.T) {
	ds, folder := cpus(t, "cpu"), t.TempDir()
	t.Setenv("CPATH", folder)
	writeFiles(t, folder, map[string]string{"model.h": "#define K 3"})
	k := newKernel(t, Spec{Outputs: doubles("y")}, usesK)
	_, err := k.BuildInputs(t.Context())
	check(t, err)
	check(t, os.WriteFile(filepath.Join(folder, "model.h"), []byte("#define K 4"), 0o666))
	if err := k.Compile(t.Context(), ds[0]); err == nil || !strings.Contains(err.Error(), "changed while") {
		t.Errorf("got %v", err)
	}
}

func TestMacroOfTheCompilerIsACaveat(t *testing.T) {
	t.Setenv("CC", need.Program(t, "cc")+" -DK=1 -DUNUSED")
	e, err := newKernel(t, Spec{Outputs: doubles("y")}, "FF_FN void item(ff_item it) { it.y[0] = K; }").Explain(t.Context())
	check(t, err)
	if !slices.EqualFunc(e.Caveats, []string{"macro K for the CPU only"}, strings.Contains) {
		t.Errorf("the caveats are %q", e.Caveats)
	}
}

func TestBuildInputsNeedNoCompiler(t *testing.T) {
	t.Setenv("CC", "no-such-compiler -DK=1")
	if inputs, err := newKernel(t, Spec{}, emptyItem).BuildInputs(t.Context()); err != nil || len(inputs) != 1 {
		t.Errorf("got %v, %v", inputs, err)
	}
}
