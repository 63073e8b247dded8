package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/fanfold/fanfold/internal/testenv/need"
)

// NVRTC numbers call sites through the life of a process, so each generation gets its own.
func TestMain(m *testing.M) {
	if os.Getenv("GENPTX_TEST_CHILD") != "" {
		main()
		return
	}
	m.Run()
}

func TestOutputDoesNotDependOnTheFolder(t *testing.T) {
	need.Tool(t, checkRelease(need.NVRTC(t)))
	generate := func() string {
		folder := t.TempDir()
		err := os.CopyFS(folder, fstest.MapFS{
			"k.h":  {Data: []byte("namespace { __device__ __noinline__ int scale(int x) { return x * FACTOR; } }")},
			"k.cu": {Data: []byte("#include \"k.h\"\nextern \"C\" __global__ void k(int *x) { *x = scale(*x); }")},
		})
		if err != nil {
			t.Fatal(err)
		}
		output := filepath.Join(folder, "k.ptx")
		command := exec.Command(os.Args[0], "-o", output, filepath.Join(folder, "k.cu"), "-DFACTOR=7007")
		command.Env = append(os.Environ(), "GENPTX_TEST_CHILD=1")
		if log, err := command.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, log)
		}
		ptx, err := os.ReadFile(output)
		if err != nil {
			t.Fatal(err)
		}
		return string(ptx)
	}
	first, second := generate(), generate()
	if first != second || !strings.Contains(first, "7007") || !strings.Contains(first, ".target sm_70") {
		t.Errorf("got\n%s\nand\n%s", first, second)
	}
}

func TestInlinePTXMustAssemble(t *testing.T) {
	need.Tool(t, checkRelease(need.NVRTC(t)))
	source := filepath.Join(t.TempDir(), "k.cu")
	needsSM80 := `extern "C" __global__ void k(short *x) { asm("cvt.rn.bf16.f32 %0, 1.0;" : "=h"(*x)); }`
	if err := os.WriteFile(source, []byte(needsSM80), 0o644); err != nil {
		t.Fatal(err)
	}
	if err := run(source+".ptx", []string{source}); err == nil || !strings.Contains(err.Error(), "sm_80") {
		t.Errorf("got %v, want the assembler's refusal", err)
	}
}
