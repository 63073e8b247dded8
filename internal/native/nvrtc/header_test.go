package nvrtc_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/fanfold/fanfold/internal/native/nvrtc"
	"github.com/fanfold/fanfold/internal/testenv/headertest"
)

func TestBindingMatchesTheHeader(t *testing.T) {
	h := headertest.Open(t, 13, headertest.CUDAInclude+"nvrtc.h")
	h.Claim("NVRTC_SUCCESS == 0 && sizeof(nvrtcResult) == 4 && sizeof(nvrtcProgram) == sizeof(uintptr_t)")
	h.Declare(`void numbers(int32_t *), twoNumbers(int32_t *, int32_t *), text(int32_t), handle(uintptr_t *),
		create(uintptr_t *, char *, char *, int32_t, uintptr_t *, uintptr_t *), compile(uintptr_t, int32_t, uintptr_t *),
		size(uintptr_t, uintptr_t *), product(uintptr_t, char *);`)
	shapes := map[string]string{
		"nvrtcVersion": "twoNumbers", "nvrtcGetNumSupportedArchs": "numbers", "nvrtcGetSupportedArchs": "numbers", "nvrtcGetErrorString": "text",
		"nvrtcCreateProgram": "create", "nvrtcDestroyProgram": "handle", "nvrtcCompileProgram": "compile",
		"nvrtcGetProgramLogSize": "size", "nvrtcGetPTXSize": "size", "nvrtcGetCUBINSize": "size",
		"nvrtcGetProgramLog": "product", "nvrtcGetPTX": "product", "nvrtcGetCUBIN": "product",
	}
	for _, name := range nvrtc.EntryPoints {
		if shapes[name] == "" {
			t.Fatalf("the test does not know how %s is called", name)
		}
		h.Claim("sameShape(%s, %s)", shapes[name], name)
	}
	calls := 0
	for _, call := range headertest.ReadBinding(t).Calls {
		if name, err := strconv.Unquote(call.Args[0]); err == nil && call.Method == "call" && strings.HasPrefix(name, "nvrtc") {
			h.Takes(name, len(call.Args)-1)
			calls++
		}
	}
	if calls == 0 {
		t.Error("found no call")
	}
	h.Verify()
}
