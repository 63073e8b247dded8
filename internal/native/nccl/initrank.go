package nccl

import (
	"math"
	"unsafe"
)

// idByValue is an ID as a C argument.
type idByValue struct{ Bytes ID }

// config is ncclConfig_t as of the oldest version. Later ones fill in the fields that it lacks.
type config struct {
	size           uintptr
	magic, version uint32
	blocking       int32
	padding        int32
}

func nonBlocking() *config {
	// Later versions keep a setting in the padding, and read MinInt32 as "not set".
	return &config{size: unsafe.Sizeof(config{}), magic: 0xcafebeef, version: oldestVersion,
		blocking: 0, padding: math.MinInt32}
}

type initRankFunc func(comm *uintptr, ranks int32, id idByValue, rank int32, c *config) int32
