package nccl

import (
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"github.com/fanfold/fanfold/internal/testenv/headertest"
	"github.com/fanfold/fanfold/internal/testenv/need"
)

// nccl.h takes only the type of a stream from the runtime's headers, which need all of nvcc's.
func openHeader(t *testing.T) *headertest.Header {
	return headertest.Open(t, 13, "include/nccl.h", "-include", "cuda.h", "-DcudaStream_t=CUstream", "-D__CUDA_RUNTIME_H__", "-D__CUDA_FP16_H__")
}

// loadReal loads NVIDIA's library, which needs no driver until a communicator is made.
func loadReal(t *testing.T) *Library {
	l, err := open(need.Toolkit(t, 13, "lib/libnccl.so.2"), "13.0")
	if err != nil {
		t.Fatal(err)
	}
	return l
}

// boundNames maps the fields of l that are functions to their symbols.
func boundNames(l *Library) map[string]string {
	names := map[string]string{}
	for field, value := range reflect.ValueOf(l).Elem().Fields() {
		if field.Type == reflect.TypeFor[function]() {
			names[field.Name] = value.FieldByName("name").String()
		}
	}
	return names
}

func TestBindingMatchesTheHeader(t *testing.T) {
	l, h, binding := loadReal(t), openHeader(t), headertest.ReadBinding(t)
	h.Claim("NCCL_VERSION_CODE == %d", l.Version)
	h.Constants(binding.Constants, map[string]string{
		"success": "ncclSuccess", "inProgress": "ncclInProgress", "ncclUint8": "ncclUint8", "oldestVersion": "NCCL_VERSION(2, 14, 0)",
	})
	for dtype, value := range dataTypes {
		h.Claim("nccl%s%s == %d", strings.ToUpper(dtype.String()[:1]), dtype.String()[1:], value)
	}
	for op, value := range operators {
		h.Claim("nccl%s%s == %d", strings.ToUpper(op.String()[:1]), op.String()[1:min(4, len(op.String()))], value)
	}
	h.Claim("sizeof(ncclUniqueId) == %d && sizeof(ncclResult_t) == 4", unsafe.Sizeof(idByValue{}))

	c := nonBlocking()
	h.Declare("constexpr ncclConfig_t unset = NCCL_CONFIG_INITIALIZER;")
	h.Claim("unset.magic == %d && unset.cgaClusterSize == %d && offsetof(ncclConfig_t, minCTAs) == %d", c.magic, c.padding, c.size)
	for name, offset := range map[string]uintptr{
		"size": unsafe.Offsetof(c.size), "magic": unsafe.Offsetof(c.magic), "version": unsafe.Offsetof(c.version),
		"blocking": unsafe.Offsetof(c.blocking), "cgaClusterSize": unsafe.Offsetof(c.padding),
	} {
		h.Claim("offsetof(ncclConfig_t, %s) == %d", name, offset)
	}

	// These two are not called through call or add.
	names, called := boundNames(l), map[string]bool{"getErrorString": true, "getLastError": true}
	h.Takes(names["getErrorString"], 1)
	h.Takes(names["getLastError"], 1)
	for _, call := range binding.Calls {
		// A batch's operation comes after the member, and is given the communicator and the stream too.
		at, added := 0, 0
		if call.Method == "add" && len(call.Args) > 1 {
			at, added = 1, 2
		}
		field := call.Args[at][strings.LastIndex(call.Args[at], ".")+1:]
		if call.Method == "release" {
			added = 1
		}
		if name := names[field]; name != "" {
			h.Takes(name, len(call.Args)-at-1+added)
			called[field] = true
		}
	}
	h.Claim("arity(%s) == %d", names["commInitRankConfig"], reflect.TypeFor[initRankFunc]().NumIn())
	if len(called)+1 != len(names) {
		t.Errorf("found calls of %v, among %v", called, names)
	}
	h.Verify()
}

func TestStandinMatchesTheHeader(t *testing.T) {
	const folder = "../../testenv/nccltest/src"
	own, err := os.ReadFile(folder + "/nccl.cpp")
	if err != nil {
		t.Fatal(err)
	}
	h := openHeader(t)
	structs := regexp.MustCompile(`(?m)^struct \w+ \{.*\};$`).FindAllString(string(own), -1)
	imitated := h.Imitation(folder, "nccl", "struct Comm; typedef uintptr_t CUstream;\n"+strings.Join(structs, "\n"))
	for _, name := range boundNames(loadReal(t)) {
		if !slices.Contains(imitated, name) {
			t.Errorf("found no %s in the stand-in", name)
		}
	}
	h.Verify()
}

func TestRealLibraryAnswers(t *testing.T) {
	t.Setenv("NCCL_SOCKET_IFNAME", "lo") // an ID is the address of a socket that NCCL listens on
	t.Setenv("NCCL_IB_DISABLE", "1")
	l := loadReal(t)
	first, err := l.NewID()
	if second, _ := l.NewID(); err != nil || first == second {
		t.Errorf("two IDs are the same: %x, %v", first, err)
	}
	if err := l.call(l.groupEnd); err == nil || !strings.Contains(err.Error(), "ncclGroupEnd: invalid usage") || !strings.Contains(err.Error(), "not in a group") {
		t.Errorf("ending no group: %v", err)
	}
	if err := l.call(l.allReduce, 0, 0, 1, ncclUint8, 0, 0, 0); err == nil || !strings.Contains(err.Error(), "invalid argument") {
		t.Errorf("with no communicator: %v", err)
	}
}
