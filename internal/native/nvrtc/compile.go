package nvrtc

import (
	"bytes"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"unsafe"
)

// A Program is one translation unit of CUDA C.
type Program struct {
	// Name is the file name that diagnostics show.
	Name   string
	Source string
	// Headers holds the text of files that #include can name.
	Headers map[string]string
	// Options are NVRTC's own, such as "-DN=4" or "--fmad=false", without an architecture.
	Options []string
}

// A CompileError reports that NVRTC refused a program or its options.
type CompileError struct {
	Name string
	// Log holds the diagnostics, each with its file and line.
	Log   string
	cause error
}

func (e *CompileError) Error() string {
	return fmt.Sprintf("cannot compile %s (%v):\n%s", e.Name, e.cause, e.Log)
}

// PTX compiles p to PTX text, without a final NUL, for a compute capability such as 70. The log
// holds any warnings. A driver loads PTX only from a compiler no newer than itself.
func (c *Compiler) PTX(p Program, architecture int) (ptx []byte, log string, err error) {
	ptx, log, err = c.compile(p, fmt.Sprint("compute_", architecture), "nvrtcGetPTX")
	return bytes.TrimRight(ptx, "\x00"), log, err
}

// Cubin compiles p to machine code for a compute capability such as 90. The log holds any warnings.
func (c *Compiler) Cubin(p Program, architecture int) (cubin []byte, log string, err error) {
	return c.compile(p, fmt.Sprint("sm_", architecture), "nvrtcGetCUBIN")
}

func (c *Compiler) compile(p Program, target, getter string) (image []byte, log string, err error) {
	headerNames := slices.Sorted(maps.Keys(p.Headers))
	var headers []string
	for _, name := range headerNames {
		headers = append(headers, p.Headers[name])
	}
	options := append([]string{"--gpu-architecture=" + target}, p.Options...)
	for _, text := range slices.Concat([]string{p.Name, p.Source}, headerNames, headers, options) {
		if strings.Contains(text, "\x00") {
			return nil, "", fmt.Errorf("cannot compile %s: its text or options hold a NUL byte", p.Name)
		}
	}

	var pins runtime.Pinner
	defer pins.Unpin()
	var program uintptr
	err = c.call("nvrtcCreateProgram", uintptr(unsafe.Pointer(&program)), cString(&pins, p.Source), cString(&pins, p.Name),
		uintptr(len(headers)), cStrings(&pins, headers), cStrings(&pins, headerNames))
	if err != nil {
		return nil, "", err
	}
	defer func() { _ = c.call("nvrtcDestroyProgram", uintptr(unsafe.Pointer(&program))) }()

	refusal := c.call("nvrtcCompileProgram", program, uintptr(len(options)), cStrings(&pins, options))
	rawLog, err := c.fetch(program, "nvrtcGetProgramLog")
	if err != nil {
		return nil, "", err
	}
	log = strings.TrimRight(string(rawLog), "\x00\n")
	if refusal != nil {
		return nil, log, &CompileError{Name: p.Name, Log: log, cause: refusal}
	}
	image, err = c.fetch(program, getter)
	return image, log, err
}

// fetch reads one of a program's products through its pair of entry points, getterSize and getter.
func (c *Compiler) fetch(program uintptr, getter string) ([]byte, error) {
	var size uintptr
	if err := c.call(getter+"Size", program, uintptr(unsafe.Pointer(&size))); err != nil || size == 0 {
		return nil, err
	}
	product := make([]byte, size)
	if err := c.call(getter, program, uintptr(unsafe.Pointer(&product[0]))); err != nil {
		return nil, err
	}
	return product, nil
}

func cString(pins *runtime.Pinner, s string) uintptr {
	text := append([]byte(s), 0)
	pins.Pin(&text[0])
	return uintptr(unsafe.Pointer(&text[0]))
}

func cStrings(pins *runtime.Pinner, list []string) uintptr {
	if len(list) == 0 {
		return 0
	}
	array := make([]uintptr, len(list))
	for i, s := range list {
		array[i] = cString(pins, s)
	}
	pins.Pin(&array[0])
	return uintptr(unsafe.Pointer(&array[0]))
}
