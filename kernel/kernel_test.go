package kernel

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/fanfold/fanfold/collective"
	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/internal/dev/bridge"
	"github.com/fanfold/fanfold/internal/native/nvrtc"
	"github.com/fanfold/fanfold/internal/testenv/gputest"
	"github.com/fanfold/fanfold/internal/testenv/need"
	"github.com/fanfold/fanfold/kernel/internal/libm"
	"github.com/fanfold/fanfold/pool"
)

const (
	emptyItem = "FF_FN void item(ff_item it) {}"
	indexItem = "FF_FN void item(ff_item it) { it.y[0] = it.index; }"
)

func TestNames(t *testing.T) {
	for _, name := range []string{"y", "n", "N", "I", "E", "it", "item", "exp", "y0", "min", "yield", "linux", "state", "a0", "M_sun", "T_MAX", "x_len"} {
		check(t, CheckName(name))
	}
	for _, name := range []string{"", "2x", "a-b", "é", "x;int y", "x\n", "int", "class", "restrict", "index", "ff_x", "FF_FN", "_X", "a__b", "M_PI", "int64_t", strings.Repeat("x", 256)} {
		if _, ok := errors.AsType[*NameError](CheckName(name)); !ok {
			t.Errorf("%q is accepted", name)
		}
	}
}

func TestEveryMacroIsRefusedAsAName(t *testing.T) {
	cmd := exec.Command(need.Program(t, "gcc"), "-std=c11", "-dM", "-E", "-")
	cmd.Stdin = strings.NewReader(prelude("cpu.h") + cText("runtime/runtime.h", "cpu_item.h") + libm.Source())
	macros, err := cmd.Output()
	check(t, err)
	found := regexp.MustCompile(`(?m)^#define (\w+)\s`).FindAllStringSubmatch(string(macros)+cText("gpu.h"), -1)
	if len(found) < 100 {
		t.Fatalf("found only %d macros", len(found))
	}
	for _, m := range found {
		if CheckName(m[1]) == nil {
			t.Errorf("the macro %s is accepted", m[1])
		}
	}
}

func TestNamesOfTheGeneratedCodeAreFree(t *testing.T) {
	var spec Spec
	for _, name := range strings.Fields("it item i j state failure lo hi first seed a0 n0 w exp min linux unix threadIdx size_t signbit y1") {
		spec.Outputs = append(spec.Outputs, Field{name, Float64, nil})
	}
	k := newKernel(t, spec, emptyItem)
	check(t, k.Compile(t.Context(), cpus(t, "cpu")[0]))
	need.NVRTC(t)
	_, err := k.PTX()
	check(t, err)
}

func TestTypesKeepTheirNumbersAndNames(t *testing.T) {
	got := fmt.Sprintf("%d %[1]v", []Type{TypeOf[bool](), TypeOf[int8](), TypeOf[int16](), TypeOf[int32](), TypeOf[int64](), TypeOf[uint8](),
		TypeOf[uint16](), TypeOf[uint32](), TypeOf[uint64](), TypeOf[float32](), TypeOf[float64](), TypeOf[collective.BFloat16](), Float64 + 1})
	want := "[1 2 3 4 5 6 7 8 9 10 11 7 12] [bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float32 float64 uint16 Type(12)]"
	if got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	_, err := ParseType("float16")
	wantError(t, err, "uint64, float32, float64")
}

func TestBadSpecs(t *testing.T) {
	for want, spec := range map[string]Spec{
		`"x" is declared twice: as input and as param`: {Inputs: doubles("x"), Params: []Param{{"x", Int8}}},
		`"x_len" is reserved: it is the length of`:     {Inputs: doubles("x_len"), Outputs: doubles("x")},
		"no valid type":              {Inputs: []Field{{Name: "x"}}},
		"cannot be a tally of int8":  {Tallies: []Tally{{Name: "h", Type: Int8}}},
		"cannot tally by product":    {Tallies: []Tally{{Name: "h", Type: Int64, Op: collective.Product}}},
		"only one dimension":         {Outputs: doubles("y", Dynamic, Dynamic)},
		"too large":                  {Outputs: doubles("y", math.MaxInt/4, 4)},
		"whole, aligned elements":    {Tables: []Table{{"w", Float64, make([]byte, 9)}}},
		"may have 128 names":         {Params: make([]Param, maxNames+1)},
		"needs a Source or a Path":   {},
		"cannot read the kernel":     {Path: filepath.Join(t.TempDir(), "gone.c")},
		"NUL bytes (save it as UTF-": {Source: []byte("\xff\xfeF\x00F\x00")},
		"limited to 16 MiB":          {Source: make([]byte, 16<<20+1)},
	} {
		_, err := New(spec)
		wantError(t, err, want)
	}
}

func TestBadArguments(t *testing.T) {
	ds := cpus(t, "cpu")
	k := newKernel(t, Spec{
		Inputs: doubles("x", 2), Outputs: doubles("y", Dynamic, 2), Tables: []Table{TableOf("w", []int8{1})},
		Params: []Param{{"p", Float64}}, Tallies: []Tally{{"h", Int64, []int{3}, collective.Max}},
	}, emptyItem)
	memory := make([]float64, 16)
	x, y, p := Slice("x", memory[:4]), Slice("y", memory[4:12]), Value("p", 1.0)
	h := func(op collective.Op, n int) Arg { return Reducer("h", newReducer[int64](t, op, n)) }
	check(t, once(t, ds, k, 0, 2, h(collective.Max, 3), p, y, x))
	for want, args := range map[string][]Arg{
		`nothing named "z"`:                     {Value("z", 1.0)},
		"x is given twice":                      {x, x},
		"output y has no argument":              {x},
		"got 3 elements, want 2 rows of 2":      {Slice("x", memory[:3])},
		"want 2 rows of a multiple of 2":        {x, Slice("y", memory[4:10])},
		"declared float64, but given float32":   {x, y, Value[float32]("p", 1)},
		"input x: pass it with Slice":           {Value("x", 1.0)},
		"table w: its data belongs in the Spec": {x, y, Slice("w", []int8{1})},
		"not whole, aligned":                    {Bytes("x", make([]byte, 64)[1:33])},
		"the reducer is nil":                    {x, y, p, Reducer[int64]("h", nil)},
		"its reducer has sum":                   {x, y, p, h(collective.Sum, 3)},
		"got 4 elements, want 3":                {x, y, p, h(collective.Max, 4)},
		"output y overlaps input x":             {x, Slice("y", memory[3:7]), p, h(collective.Max, 3)},
		"wrong device":                          {Buffer("x", device.Buffer[float64]{})},
	} {
		wantError(t, once(t, ds, k, 0, 2, args...), want)
	}
	wantError(t, once(t, ds, k, math.MaxInt, 2), "cannot run 2 items")
	check(t, k.Close())
	if err := once(t, ds, k, 0, 2); !errors.Is(err, ErrClosed) {
		t.Errorf("after Close: got %v", err)
	}
}

func TestCancellationStopsALongBatch(t *testing.T) {
	ds := cpus(t, "cpu")
	k := newKernel(t, Spec{}, "FF_FN void item(ff_item it) { for (volatile int i = 0; i < 10000; i++); }")
	check(t, k.Compile(t.Context(), ds[0]))
	err := inBatches(t, ds, 1, 1, func(ctx context.Context, l *pool.Lane, _, _ int) error {
		ctx, cancel := context.WithTimeout(ctx, 20*time.Millisecond)
		defer cancel()
		return k.Run(ctx, l, 0, math.MaxInt)
	})
	if !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}

// gcc 12 fuses this pattern in spite of -ffp-contract=off.
func TestCPUNeverFuses(t *testing.T) {
	const n, a = 203, 1 + 0x1p-30 // a*a rounds to b
	const b = 1 + 0x1p-29
	k := newKernel(t, Spec{Inputs: doubles("x", 2), Outputs: doubles("y", 2), Tables: []Table{TableOf("z", slices.Repeat([]float64{b, -b}, n))}}, `
FF_FN void item(ff_item it) {
  it.y[0] = it.x[0] * it.x[0] - it.z[2 * it.index];
  it.y[1] = it.x[1] * it.x[1] + it.z[2 * it.index + 1];
}`)
	y := make([]float64, 2*n)
	check(t, once(t, cpus(t, "cpu"), k, 0, n, Slice("x", slices.Repeat([]float64{a}, 2*n)), Slice("y", y)))
	if i := slices.IndexFunc(y, func(v float64) bool { return v != 0 }); i >= 0 {
		t.Errorf("element %d is %v, want 0", i, y[i])
	}
}

// loggingCompiler makes CC a wrapper, and returns a function that reads what it has logged.
func loggingCompiler(t *testing.T) func() string {
	gcc, folder := need.Program(t, "gcc"), filepath.Join(t.TempDir(), "my tools")
	script := filepath.Join(folder, "cc")
	writeFiles(t, folder, map[string]string{"cc": fmt.Sprintf("#!/bin/sh\necho \"$* $OMPI_COMM_WORLD_SIZE\" >> \"$0.log\"\nexec %s \"$@\"\n", gcc)})
	check(t, os.Chmod(script, 0o755))
	t.Setenv("CC", script)
	t.Setenv("FANFOLD_CACHE", t.TempDir())
	return func() string {
		log, err := os.ReadFile(script + ".log")
		check(t, err)
		return string(log)
	}
}

func TestCompilesOnlyWhatChanged(t *testing.T) {
	ds := cpus(t, "cpu@2")
	check(t, newKernel(t, Spec{}, emptyItem).Compile(t.Context(), ds[0])) // a process's first kernel also builds the trap
	log, folder := loggingCompiler(t), t.TempDir()
	t.Setenv("OMPI_COMM_WORLD_SIZE", "launched")
	digests := map[string]bool{}
	for _, step := range []struct {
		header   string
		param    float64
		want     float64
		compiles int
	}{{"#define K 2", 1, 2, 1}, {"#define K 2", 5, 10, 1}, {"#define K 3", 5, 15, 2}} {
		writeFiles(t, folder, map[string]string{"k.h": step.header})
		k := newKernel(t, Spec{Path: filepath.Join(folder, "k.c"), Outputs: doubles("y"), Params: []Param{{"p", Float64}}},
			"#include \"k.h\"\nFF_FN void item(ff_item it) { it.y[0] = K * it.p; }")
		digests[k.Digest()] = true
		y := make([]float64, 4)
		check(t, inBatches(t, ds, 4, 1, func(ctx context.Context, l *pool.Lane, lo, hi int) error {
			return k.Run(ctx, l, lo, 1, Slice("y", y[lo:hi]), Value("p", step.param))
		}))
		if compiles := strings.Count(log(), "-shared"); y[3] != step.want || compiles != step.compiles || len(digests) != compiles {
			t.Errorf("%+v: got %v after %d compilations, with %d digests", step, y[3], compiles, len(digests))
		}
	}
	if strings.Contains(log(), "launched") {
		t.Error("the compiler saw an MPI launcher's variable")
	}
}

func TestDigestIgnoresPlaceAndLineEnds(t *testing.T) {
	a := newKernel(t, Spec{Path: "a/k.c"}, emptyItem+"\n")
	if b := newKernel(t, Spec{Path: "b/k.c"}, "\uFEFF"+emptyItem+"\r\n"); a.Digest() != b.Digest() {
		t.Error("the digests differ")
	}
}

func TestMissingCompiler(t *testing.T) {
	ds := cpus(t, "cpu")
	for _, c := range [][2]string{{"CC", "no-such-compiler"}, {"PATH", ""}, {"CC", "cc -nostdinc"}} {
		t.Run(c[0], func(t *testing.T) {
			t.Setenv("CC", "")
			t.Setenv(c[0], c[1])
			err := newKernel(t, Spec{}, emptyItem).Compile(t.Context(), ds[0])
			if !errors.Is(err, ErrNoCompiler) || !strings.Contains(err.Error(), "install") {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestClang(t *testing.T) {
	if _, err := exec.LookPath("clang"); err != nil {
		t.Skip(err)
	}
	t.Setenv("CC", "clang")
	for name := range onEveryDevice {
		t.Run(name, func(t *testing.T) { onEveryDevice[name](t, cpus(t, "cpu@2")) })
	}
}

func TestCloseDuringCompilation(t *testing.T) {
	ds, k := cpus(t, "cpu"), newKernel(t, Spec{}, emptyItem)
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			if err := errors.Join(k.Compile(t.Context(), ds[0]), k.Close()); err != nil && !errors.Is(err, ErrClosed) {
				t.Error(err)
			}
		})
	}
	group.Wait()
}

// The stand-in driver runs only PTX, so this is what checks the last step to machine code.
func TestLargestKernelAssembles(t *testing.T) {
	compiler := need.NVRTC(t)
	var spec Spec
	body := ""
	for i, op := range []collective.Op{collective.Sum, collective.Min, collective.Max} {
		for _, typ := range []Type{Int64, Float64} {
			name := op.String() + typ.String()
			spec.Tallies = append(spec.Tallies, Tally{name, typ, []int{[]int{8, Dynamic, 300}[i]}, op})
			body += "ff_tally(it." + name + ", it.index, 1);"
		}
	}
	for i := range maxNames - len(spec.Tallies) {
		spec.Inputs = append(spec.Inputs, Field{fmt.Sprint("x", i), Int8, nil})
	}
	k := newKernel(t, spec, "FF_FN void item(ff_item it) {"+body+"}")
	source, err := k.gpuSource()
	check(t, err)
	_, log, err := compiler.Cubin(nvrtc.Program{Name: "k.cu", Source: source, Options: k.nvrtcOptions(compiler)}, 90)
	if err != nil || log != "" {
		t.Error(err, log)
	}
}

func TestGPUTablesLoadOnceAndAreFreed(t *testing.T) {
	ds := gpus(t, "cuda:0")
	table := make([]float64, 1<<17)
	k := newKernel(t, Spec{Tables: []Table{TableOf("w", table), TableOf[int8]("none", nil)}}, "FF_FN void item(ff_item it) { if (it.none_len) ff_fail(&it, 1); }")
	check(t, inBatches(t, ds, 6, 1, func(ctx context.Context, l *pool.Lane, lo, _ int) error { return k.Run(ctx, l, lo, 1) }))
	if now, _ := bridge.Device(ds[0]).Usage(); now != 8*int64(len(table)) {
		t.Errorf("%d bytes are allocated, want one table", now)
	}
	check(t, k.Close())
	if now, _ := bridge.Device(ds[0]).Usage(); now != 0 {
		t.Errorf("%d bytes remain after Close", now)
	}
}

func TestGPUBatchLargerThanALaunch(t *testing.T) {
	ds := gpus(t, "cuda:0")
	defer func(launch int) { maxLaunch = launch }(maxLaunch)
	maxLaunch = 700
	k := newKernel(t, Spec{Outputs: doubles("y"), Tallies: []Tally{{"count", Int64, nil, collective.Sum}}}, `
FF_FN void item(ff_item it) {
  it.y[0] = it.index;
  ff_tally(it.count, 0, 1);
  if (it.index >= 2000) ff_fail(&it, 3);
}`)
	y, count, got := make([]float64, 2000), newReducer[int64](t, collective.Sum, 1), []int64{0}
	check(t, once(t, ds, k, 0, len(y), Slice("y", y), Reducer("count", count)))
	check(t, count.Finish(t.Context(), got))
	for i := range y {
		if y[i] != float64(i) || got[0] != 2000 {
			t.Fatalf("item %d gave %v, and the count is %v", i, y[i], got)
		}
	}
	wantError(t, once(t, ds, k, 1000, len(y), Slice("y", y), Reducer("count", count)), "item 2000 failed with code 3")
}

func TestPrintfReachesAPipe(t *testing.T) {
	ds := cpus(t, "cpu")
	if os.Getenv("KERNEL_TEST_CHILD") != "" {
		check(t, once(t, ds, newKernel(t, Spec{}, `#include <stdio.h>
FF_FN void item(ff_item it) { printf("item %d\n", (int)it.index); }`), 7, 1))
		return
	}
	t.Setenv("KERNEL_TEST_CHILD", "1")
	out, err := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$").Output()
	if err != nil || !strings.Contains(string(out), "item 7\n") {
		t.Errorf("got %q (%v)", out, err)
	}
}

func TestGPUPrecompiledPTX(t *testing.T) {
	need.NVRTC(t)
	spec := Spec{Outputs: doubles("y")}
	var err error
	spec.PTX, err = newKernel(t, spec, indexItem).PTX()
	check(t, err)
	ds := gputest.Devices(t, "cuda:0")
	wantError(t, newKernel(t, spec, emptyItem).Compile(t.Context(), ds[0]), "generate it again")
	y := make([]float64, 1)
	check(t, once(t, ds, newKernel(t, spec, indexItem), 5, 1, Slice("y", y)))
	if y[0] != 5 {
		t.Errorf("got %v", y)
	}
}
