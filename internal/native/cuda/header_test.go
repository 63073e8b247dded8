package cuda

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unsafe"

	"github.com/fanfold/fanfold/internal/testenv/headertest"
	"github.com/fanfold/fanfold/internal/testenv/need"
)

// headerNames says what cuda.h calls each constant, or each type's constants.
var headerNames = map[string]string{
	"Code":                  "CUDA_ERROR",
	"Attribute":             "CU_DEVICE_ATTRIBUTE",
	"portable":              "(CU_MEMHOSTALLOC_PORTABLE & CU_MEMHOSTREGISTER_PORTABLE)",
	"nonBlocking":           "CU_STREAM_NON_BLOCKING",
	"disableTiming":         "CU_EVENT_DISABLE_TIMING",
	"errorLog":              "CU_JIT_ERROR_LOG_BUFFER",
	"errorLogSize":          "CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES",
	"maxDynamicSharedBytes": "CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES",

	"function": "", "logBytes": "", "size": "",
}

// addedArguments is how many more arguments each helper passes than it is given after the function.
var addedArguments = map[string]int{"do": 0, "query": 0, "create": 1, "integer": 1, "text": 1, "invokeKeeping": -2}

func openHeader(t *testing.T, release int) *headertest.Header {
	return headertest.Open(t, release, headertest.CUDAInclude+"cuda.h")
}

func unversioned(symbol string) string {
	name, _, _ := strings.Cut(symbol, "_v")
	return name
}

func TestBindingMatchesTheHeaders(t *testing.T) {
	binding := headertest.ReadBinding(t)
	for _, release := range []int{12, 13} {
		h := openHeader(t, release)
		h.Constants(binding.Constants, headerNames)
		h.Claim("sizeof(CUresult) == %d && CUDA_SUCCESS == 0", unsafe.Sizeof(Code(0)))
		h.Claim("sizeof(CUuuid) == %d", unsafe.Sizeof(frame{}.out))
		h.Claim("sizeof(CUdevice) == 4 && sizeof(CUjit_option) == 4")
		for _, handle := range []string{"CUdeviceptr", "CUcontext", "CUstream", "CUevent", "CUmodule", "CUfunction"} {
			h.Claim("sizeof(%s) == %d", handle, unsafe.Sizeof(uintptr(0)))
		}
		for _, symbol := range symbols {
			h.Claim("takesWords(%s) && arity(%[1]s) <= %d", symbol, len(frame{}.args))
		}
		calls := 0
		for _, call := range binding.Calls {
			f := slices.IndexFunc(symbols[:], func(symbol string) bool { return unversioned(symbol) == call.Args[0] })
			if f < 0 {
				continue
			}
			added, known := addedArguments[call.Method]
			if call.Method == "invoke" {
				results, err := strconv.Atoi(call.Args[1])
				added, known = results-1, err == nil
			}
			if calls++; !known {
				t.Errorf("the test cannot count the arguments of %v", call)
			}
			h.Takes(symbols[f], len(call.Args)-1+added)
		}
		if calls < len(symbols)*3/4 { // the rest are picked from tables
			t.Errorf("found only %d calls", calls)
		}
		h.Verify()
	}
}

// The driver also exports each function's older versions, with narrower arguments or other meanings.
func TestSymbolsAreTheNewestOfCUDA12(t *testing.T) {
	header := openHeader(t, 12).Text
	for _, symbol := range symbols {
		versions := regexp.MustCompile(unversioned(symbol)+`(_v\d)?\b`).FindAllString(header, -1)
		if newest := slices.Max(append(versions, "")); newest != symbol {
			t.Errorf("%s is bound, and cuda.h has %q", symbol, newest)
		}
	}
}

func TestStickyCodesAreTheHeaders(t *testing.T) {
	known := map[Code]bool{}
	documented := regexp.MustCompile(`(?s)/\*\*((?:[^*]|\*[^/])*)\*/\s*(CUDA_ERROR_\w+)\s*=\s*(\d+)`)
	for _, match := range documented.FindAllStringSubmatch(openHeader(t, 13).Text, -1) {
		n, _ := strconv.Atoi(match[3])
		known[Code(n)] = true
		words := strings.Join(strings.Fields(strings.ReplaceAll(match[1], "*", "")), " ")
		if strings.Contains(words, "must be terminated") && !Code(n).SpoilsProcess() {
			t.Errorf("%s (%d) should spoil the process, and cuda.h says: %s", match[2], n, words)
		}
	}
	for code := range Code(1000) {
		if code.Sticky() && !known[code] {
			t.Errorf("cuda.h has no code %d", int(code))
		}
	}
}

// Every other test of this package's calls is against the stand-in, which must therefore have the
// driver's prototypes and codes.
func TestStandinMatchesTheHeader(t *testing.T) {
	const folder = "../../testenv/standin/src"
	own, err := os.ReadFile(folder + "/standin.h")
	if err != nil {
		t.Fatal(err)
	}
	h := openHeader(t, 12)
	imitated := h.Imitation(folder, "cu", strings.Join(regexp.MustCompile(`(?m)^typedef .*;`).FindAllString(string(own), -1), "\n"))
	for _, symbol := range symbols {
		if !slices.Contains(imitated, symbol) {
			t.Errorf("found no %s in the stand-in", symbol)
		}
	}
	h.Verify()

	h = openHeader(t, 13)
	for _, code := range regexp.MustCompile(`X\((CUDA_\w+), (\d+)\)`).FindAllStringSubmatch(string(own), -1) {
		h.Claim("%s == %s", code[1], code[2])
	}
	h.Verify()
}

// The toolkit's stub exports what the oldest supported driver does, and refuses every call.
func TestNVIDIAsStubLoads(t *testing.T) {
	t.Setenv(search.Variable, need.Toolkit(t, 12, "targets/x86_64-linux/lib/stubs/libcuda.so"))
	driver, err := Load()
	if err != nil {
		t.Fatal(err)
	}
	const stubLibrary Code = 34
	if err := driver.Init(); !errors.Is(err, stubLibrary) || !strings.HasPrefix(fmt.Sprint(err), "cuInit: ") {
		t.Errorf("got %v, want %v", err, stubLibrary)
	}
}
