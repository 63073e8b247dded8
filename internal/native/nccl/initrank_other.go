//go:build !linux

package nccl

// bindInitRank is unreachable on this system, where no library loads.
func bindInitRank(uintptr) initRankFunc { return nil }
