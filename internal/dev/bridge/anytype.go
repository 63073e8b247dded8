package bridge

import (
	"reflect"
	"strings"
	"unsafe"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/internal/dev"
)

var devicePackage = reflect.TypeFor[device.Device]().PkgPath()

// IsBuffer reports whether t is a device.Buffer of any element type.
func IsBuffer(t reflect.Type) bool {
	return t.PkgPath() == devicePackage && strings.HasPrefix(t.Name(), "Buffer[")
}

// RegionIn returns the region inside *p if T is a device.Buffer, and otherwise nil. It is for an
// entry point that takes values of any type.
func RegionIn[T any](p *T) *dev.Region {
	if !IsBuffer(reflect.TypeFor[T]()) {
		return nil
	}
	return (*dev.Region)(unsafe.Pointer(p))
}
