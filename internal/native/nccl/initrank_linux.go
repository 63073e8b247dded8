package nccl

import "github.com/ebitengine/purego"

// bindInitRank goes through RegisterFunc because native.Call cannot pass a struct by value.
func bindInitRank(address uintptr) (f initRankFunc) {
	purego.RegisterFunc(&f, address)
	return f
}
