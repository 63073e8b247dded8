package headertest

import (
	"strings"
	"testing"
)

func TestFalseClaimsAreRefuted(t *testing.T) {
	h := Open(t, 13, CUDAInclude+"cuda.h")
	h.Constants([]Constant{{"NotReady", "Code", "601"}, {"OutOfMemory", "Code", "2"}, {"portable", "", "2"}},
		map[string]string{"Code": "CUDA_ERROR", "portable": "CU_MEMHOSTALLOC_PORTABLE"})
	h.Takes("cuInit", 2)
	h.Takes("cuIpcOpenEventHandle", 2) // a struct by value
	h.Takes("cuMemFree_v2", 1)
	h.Declare("void narrowResult(int *, size_t); void narrowArgument(uint64_t *, int); void fewer(uint64_t *); void right(uint64_t *, size_t);")
	for _, name := range []string{"narrowResult", "narrowArgument", "fewer", "right"} {
		h.Claim("sameShape(%s, cuMemAlloc_v2)", name)
	}
	err := h.Refute()
	if err == nil {
		t.Fatal("nothing was refuted")
	}
	for claim, isFalse := range map[string]bool{
		"NOT_READY": true, "PORTABLE": true, "cuInit": true, "cuIpcOpenEventHandle": true, "narrowResult": true, "narrowArgument": true, "fewer": true,
		"OUT_OF_MEMORY": false, "cuMemFree": false, "right": false,
	} {
		if strings.Contains(err.Error(), claim) != isFalse {
			t.Errorf("the claim about %s is %v, but: %v", claim, !isFalse, err)
		}
	}
}
