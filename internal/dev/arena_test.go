package dev

import (
	"context"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/fanfold/fanfold/internal/dev/backend/cpu"
)

func TestArenaSettlesOnAnyMixOfBatches(t *testing.T) {
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 0))
		batches := make([][]int, 5)
		for i := range batches {
			for range 1 + random.IntN(5) {
				batches[i] = append(batches[i], random.IntN(1<<random.IntN(20)))
			}
		}
		var allocations int
		d := NewDevice(cpu.Open(), Place{Label: "cpu", Count: 1}).Wrap(Wrapper{Before: func(_ context.Context, op Op, _ int) error {
			if op == OpAlloc {
				allocations++
			}
			return nil
		}})
		s, err := d.NewStream()
		if err != nil {
			t.Fatal(err)
		}
		arena := NewArena(s)
		for range 8 {
			allocations = 0
			for _, sizes := range batches {
				var taken []Region
				for _, size := range sizes {
					r, err := arena.Take(size)
					if address, _ := r.Address(); err != nil || size > 0 && address%64 != 0 || slices.ContainsFunc(taken, r.Overlaps) {
						t.Fatalf("seed %d: %d bytes at %#x are misplaced: %v", seed, size, address, err)
					}
					taken = append(taken, r)
				}
				arena.Release()
			}
		}
		if err := d.Close(); err != nil || allocations != 0 {
			t.Errorf("seed %d: %d allocations in the last round; closing gave %v", seed, allocations, err)
		}
	}
}

func TestScratchIsGivenBackWhenMemoryRunsOut(t *testing.T) {
	const limit = 1 << 20
	d := NewDevice(cpu.Open(), Place{Label: "cpu", Count: 1}).Wrap(Wrapper{Limit: limit, Limited: true})
	defer d.Close()
	check := func(what string, err error, fits bool) {
		t.Helper()
		if (err == nil) != fits {
			t.Fatalf("%s: got %v", what, err)
		}
	}
	var arenas [2]*Arena
	for i := range arenas {
		s, err := d.NewStream()
		check("opening a stream", err, true)
		arenas[i] = NewArena(s)
	}
	_, err := arenas[0].Take(limit)
	check("all the memory", err, true)
	arenas[0].Release()

	held, err := arenas[1].Take(limit)
	check("the memory of an idle arena", err, true)
	_, err = d.Alloc(1)
	check("the memory of a busy arena", err, false)
	check("scratch that is in use", held.Check(), true)
	if arenas[1].Release(); d.used.Load() != 0 {
		t.Errorf("the busy arena kept %d bytes after its batch", d.used.Load())
	}
}
