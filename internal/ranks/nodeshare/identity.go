package nodeshare

import (
	"encoding/hex"
	"unsafe"

	"github.com/fanfold/fanfold/internal/native"
)

// Identity returns the UUID of a GPU that the driver has found. Unlike the ordinal, it is the same
// in processes that see different GPUs. It is empty if the driver does not tell, so that such GPUs
// pass for one.
func Identity(ordinal int) string {
	driver, err := native.Find("FANFOLD_LIBCUDA", "libcuda.so.1")
	if err != nil {
		return ""
	}
	getDevice, noGetDevice := driver.Symbol("cuDeviceGet")
	getUUID, noGetUUID := driver.Symbol("cuDeviceGetUuid")
	var handle int32
	var uuid [16]byte
	if noGetDevice != nil || noGetUUID != nil ||
		int32(native.Call(getDevice, uintptr(unsafe.Pointer(&handle)), uintptr(ordinal))) != 0 ||
		int32(native.Call(getUUID, uintptr(unsafe.Pointer(&uuid)), uintptr(handle))) != 0 {
		return ""
	}
	return hex.EncodeToString(uuid[:])
}
