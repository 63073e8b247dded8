package nvrtc_test

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/fanfold/fanfold/internal/native/nvrtc"
	"github.com/fanfold/fanfold/internal/testenv/need"
)

const architecture = 75 // every supported release targets it

var program = nvrtc.Program{
	Name:    "scale.cu",
	Source:  "#include \"factor.h\"\nextern \"C\" __global__ void scale(int *x) { int unused; *x = FACTOR * EXTRA; }",
	Headers: map[string]string{"factor.h": "#define FACTOR 1001"},
	Options: []string{"-DEXTRA=7"},
}

func TestPTX(t *testing.T) {
	compiler := need.NVRTC(t)
	if compiler.Major < 11 || !slices.Contains(compiler.Architectures, architecture) {
		t.Fatalf("NVRTC %d.%d targets %v", compiler.Major, compiler.Minor, compiler.Architectures)
	}
	ptx, log, err := compiler.PTX(program, architecture)
	if err != nil {
		t.Fatal(err)
	}
	if !bytes.Contains(ptx, []byte("7007")) || !bytes.Contains(ptx, []byte(".target sm_75")) || bytes.Contains(ptx, []byte{0}) {
		t.Errorf("unexpected PTX:\n%s", ptx)
	}
	if !strings.Contains(log, "unused") {
		t.Errorf("the log lacks the warning: %q", log)
	}
}

func TestCubin(t *testing.T) {
	cubin, _, err := need.NVRTC(t).Cubin(program, architecture)
	if err != nil || !bytes.HasPrefix(cubin, []byte("\x7fELF")) {
		t.Errorf("got %d bytes and %v, want an ELF file", len(cubin), err)
	}
}

func TestRefusals(t *testing.T) {
	compiler := need.NVRTC(t)
	for mention, p := range map[string]nvrtc.Program{
		"mine.cu(2)": {Name: "mine.cu", Source: "\nnonsense;"},
		"sideways":   {Name: "mine.cu", Options: []string{"--sideways"}},
	} {
		_, _, err := compiler.PTX(p, architecture)
		if refusal, ok := errors.AsType[*nvrtc.CompileError](err); !ok || !strings.Contains(refusal.Log, mention) {
			t.Errorf("got %v, want a CompileError that mentions %s", err, mention)
		}
	}
	if _, _, err := compiler.PTX(nvrtc.Program{Source: "\x00cut off"}, architecture); err == nil {
		t.Error("a source with a NUL byte was compiled up to it")
	}
}

func TestTheCompilerSuitsTheDriverAndTheCard(t *testing.T) {
	t.Setenv("FANFOLD_NVRTC", "")
	t.Setenv("CUDA_HOME", need.Toolkit(t, 13, ""))
	t.Setenv("CONDA_PREFIX", need.Toolkit(t, 12, ""))
	if all, err := nvrtc.Installed(); fmt.Sprint(all) != "[NVRTC 13.0 NVRTC 12.0]" {
		t.Skipf("this machine has compilers of its own: %v, %v", all, err)
	}
	for _, c := range []struct {
		capability, driver int
		want               string
	}{
		{90, 13000, "NVRTC 13.0 90 90"},
		{90, 12040, "NVRTC 12.0 90 90"},
		{70, 13000, "NVRTC 12.0 70 70"},
		{95, 13000, "NVRTC 13.0 90 90"},
		{120, 12080, "NVRTC 12.0 0 90"},
		{150, 13020, "NVRTC 13.0 0 121"},
		{80, 11080, "NVRTC 12.0 needs a newer driver"},
		{35, 13000, "NVRTC 13.0 needs compute capability 7.5"},
	} {
		choice, err := nvrtc.Choose(nvrtc.GPU{Capability: c.capability, Driver: c.driver})
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprintf("%v %d %d", choice.Compiler, choice.CubinFor, choice.PTXFor)
			if _, _, err := choice.PTX(program, choice.PTXFor); err != nil { // both releases work in one process
				t.Error(err)
			}
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("capability %d and driver %d: got %s, want %s", c.capability, c.driver, got, c.want)
		}
	}
}
