package cli

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"testing"

	"github.com/fanfold/fanfold/internal/testenv/need"
)

// Hardware loads a job's cubin, which the stand-in cannot run. So this takes the bytes that reach the
// driver, has NVIDIA's disassembler read them, and compares their parameters with those of the PTX, whose
// launches the stand-in checks. Then the cubin is accepted, and that PTX runs in its place.
func TestJobLoadsACubinThatFitsItsLaunch(t *testing.T) {
	need.Program(t, "cc")
	driver := shim(t)
	t.Chdir(t.TempDir())
	expect(t, "init .", 0, "job.yaml")
	outputs := func() []byte { return slices.Concat(take(t, "y.npy"), take(t, "hist.npy")) }
	expect(t, "run job.yaml --devices cpu", 0, "y.npy")
	want := outputs()

	for release, capabilities := range map[int][]int{12: {75, 90}, 13: {75, 90, 120}} {
		compiler := "FANFOLD_NVRTC=" + need.Toolkit(t, release, fmt.Sprint("lib/libnvrtc.so.", release))
		run := func(capability int) {
			t.Helper()
			output, err := command(t, "run job.yaml --devices cuda:0", driver, compiler, "SHIM_IMAGES=.", fmt.Sprint("SHIM_CAPABILITY=", capability)).CombinedOutput()
			if err != nil || !bytes.Equal(outputs(), want) {
				t.Fatalf("NVRTC %d, sm_%d: %v, or other outputs than the CPU's:\n%s", release, capability, err, output)
			}
		}
		run(75) // the cubin is refused
		ptx := take(t, "kernel.ptx")
		take(t, "kernel.cubin")
		write(t, "twin.ptx", string(ptx))
		for _, capability := range capabilities { // the first comes from the cache
			run(capability)
			if _, err := os.Stat("kernel.ptx"); err == nil {
				t.Fatalf("NVRTC %d, sm_%d: PTX was loaded after the cubin", release, capability)
			}
			t.Run(fmt.Sprintf("NVRTC %d sm_%d", release, capability), func(t *testing.T) { inspectCubin(t, "kernel.cubin", capability, ptx) })
		}
		take(t, "twin.ptx")
	}
}

// take reads a file and removes it.
func take(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	must(t, os.Remove(path))
	return data
}

func inspectCubin(t *testing.T, path string, capability int, ptx []byte) {
	code, err := exec.Command(need.Toolkit(t, 13, "bin/nvdisasm"), path).CombinedOutput()
	if err != nil || !regexp.MustCompile(fmt.Sprintf(`(\.target\s+sm_|EF_CUDA_SM)%d\b`, capability)).Match(code) {
		t.Fatalf("%v, or another architecture:\n%.500s", err, code)
	}
	if spill := regexp.MustCompile(`.*\b(STL|LDL)\b.*`).Find(code); spill != nil {
		t.Errorf("uses local memory: %s", spill)
	}

	image := take(t, path)
	binary.LittleEndian.PutUint32(image[20:], uint32(elf.EV_CURRENT)) // CUDA 12 keeps its own version in e_version
	cubin, err := elf.NewFile(bytes.NewReader(image))
	must(t, err)
	symbols, err := cubin.Symbols()
	must(t, err)
	const isEntry = 0x10 // STO_CUDA_ENTRY
	if !slices.ContainsFunc(symbols, func(s elf.Symbol) bool { return s.Name == "ff_run" && s.Other&isEntry != 0 }) {
		t.Fatal("ff_run is no kernel")
	}
	for _, s := range symbols {
		if s.Section == elf.SHN_UNDEF && elf.ST_BIND(s.Info) == elf.STB_GLOBAL {
			t.Errorf("%s is left to be linked", s.Name)
		}
	}

	var want []int
	for _, parameter := range regexp.MustCompile(`\.param \.[usfb](\d+)[^,)\n]* ff_run_param_\d+`).FindAllSubmatch(ptx, -1) {
		bits, _ := strconv.Atoi(string(parameter[1]))
		want = append(want, bits/8)
	}
	info, err := cubin.Section(".nv.info.ff_run").Data()
	must(t, err)
	if got := parameterSizes(info); len(got) == 0 || !slices.Equal(got, want) {
		t.Errorf("the parameters take %v bytes, and in PTX %v", got, want)
	}
}

// parameterSizes reads a kernel's attributes. Each has a format, a kind, and two bytes of value or length.
func parameterSizes(info []byte) (sizes []int) {
	const sizedFormat, parameterInfo = 4, 0x17 // EIFMT_SVAL, EIATTR_KPARAM_INFO
	for len(info) > 0 {
		format, kind, value := info[0], info[1], info[4:]
		length := 0
		if format == sizedFormat {
			length = int(binary.LittleEndian.Uint16(info[2:]))
		}
		if kind == parameterInfo {
			ordinal := int(binary.LittleEndian.Uint16(value[4:]))
			sizes = append(sizes, make([]int, max(0, ordinal+1-len(sizes)))...)
			sizes[ordinal] = int(binary.LittleEndian.Uint32(value[8:]) >> 18)
		}
		info = value[length:]
	}
	return sizes
}
