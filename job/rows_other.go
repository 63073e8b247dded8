//go:build !linux

package job

import "github.com/fanfold/fanfold/device"

func allocHostRows(d device.Device, words int) (rowMemory, error) {
	return device.AllocPinned[uint64](d, words)
}
