package devicetest

import (
	"errors"
	"slices"
	"sync"

	"github.com/fanfold/fanfold/device"
)

func testRoundTrip(r *rig) {
	const chunk = 4 << 20 / 8 // the elements in a GPU's unit of staging, of which a stream has four
	for _, n := range []int{0, 1, 1001, chunk, chunk + 1, 5*chunk + 3} {
		src := ramp(int64(n), n)
		b := upload(r, src)
		clear(src) // Upload is done with it
		holds(r, b, ramp(int64(n), n))
		r.ok(b.Free())
	}
}

func testManySmallTransfers(r *rig) {
	want := ramp[int32](7, 1500)
	b, got := alloc[int32](r, len(want)), make([]int32, len(want))
	for i := range want {
		cell := slice(r, b, i, i+1)
		r.ok(device.Upload(r.stream, cell, want[i:i+1]))
		r.ok(device.Download(r.stream, got[i:i+1], cell))
	}
	r.sync()
	same(r, got, want)
}

// testHostOrder checks that operations on one slice take effect in the order of the stream.
func testHostOrder(r *rig) {
	first, second := upload(r, ramp[int32](1, 8)), upload(r, ramp[int32](100, 8))
	relay, end := make([]int32, 8), alloc[int32](r, 8)
	r.ok(device.Download(r.stream, relay, first))
	r.ok(device.Download(r.stream, relay, second))
	r.ok(device.Upload(r.stream, end, relay))
	holds(r, end, ramp[int32](100, 8))
}

func testFill(r *rig) {
	fills(r, byte(7))
	fills(r, uint16(0x0102))
	fills(r, float32(1.5))
	fills(r, 0.0)
	fills(r, -2.25)
	fills(r, int64(-1))
	fills(r, uint64(0x0102030401020304))
	fills(r, [3]byte{1, 2, 3})
	fills(r, [4]byte{1, 2, 1, 3})
	fills(r, [3]float64{1, 2, 3})

	var large [20_000]int32
	copy(large[:], ramp[int32](1, len(large)))
	b := alloc[[20_000]int32](r, 3)
	r.ok(device.Fill(r.stream, b, large))
	holds(r, b, [][20_000]int32{large, large, large})
}

// fills checks a fill between two guard cells.
func fills[T comparable](r *rig, v T) {
	r.Helper()
	for _, n := range []int{0, 1, 5, 50_001} {
		b := alloc[T](r, n+2)
		r.ok(device.Fill(r.stream, slice(r, b, 1, n+1), v))
		holds(r, b, slices.Concat(make([]T, 1), slices.Repeat([]T{v}, n), make([]T, 1)))
		r.ok(b.Free())
	}
}

func testCopy(r *rig) {
	b := upload(r, ramp[int32](0, 6))
	r.ok(device.Copy(r.stream, slice(r, b, 3, 6), slice(r, b, 0, 3)))
	r.ok(device.Copy(r.stream, b, b))
	want := []int32{0, 1, 2, 0, 1, 2}
	holds(r, b, want)

	other := r.another()
	for _, s := range []*device.Stream{r.stream, other.stream} {
		far := alloc[int32](other, 6)
		r.ok(device.Copy(s, far, b))
		r.ok(s.Sync(r.Context()))
		holds(other, far, want)
	}
}

func testPinned(r *rig) {
	made, err := device.AllocPinned[int32](r.device, 1000)
	r.ok(err)
	same(r, made.Slice(), make([]int32, 1000))
	own := ramp[int32](1, 100_000)
	pinned, err := device.Pin(r.device, own[:50_000])
	r.ok(err)

	holds(r, upload(r, own), ramp[int32](1, 100_000)) // only partly pinned
	b := upload(r, own[10:20])
	r.ok(device.Download(r.stream, made.Slice()[5:15], b))
	r.ok(pinned.Free())
	r.ok(made.Free())
	r.sync()
	same(r, made.Slice()[5:15], ramp[int32](11, 10))
	r.fails(made.Free(), device.ErrFreed)
	holds(r, upload(r, made.Slice()[5:15]), ramp[int32](11, 10))

	for _, xs := range [][]int32{own, nil} {
		again, err := device.Pin(r.device, xs)
		r.ok(err)
		r.ok(again.Free())
	}
}

func testEvents(r *rig) {
	e, err := device.NewEvent(r.device)
	r.ok(err)
	r.ok(r.stream.Wait(e)) // never recorded
	producer, b := r.newStream(), alloc[int32](r, 1000)
	for round := range int32(3) {
		r.ok(device.Upload(producer, b, ramp(round, 1000)))
		r.ok(producer.Record(e))
		r.ok(r.stream.Wait(e))
		holds(r, b, ramp(round, 1000))
	}
	r.fails(r.another().stream.Record(e), device.ErrWrongDevice)
	r.ok(e.Close())
	r.fails(r.stream.Wait(e), device.ErrClosed)
	r.fails(r.stream.Record(nil), device.ErrInvalid)
}

func testConcurrent(r *rig) {
	const lanes, each = 4, 500
	b, got := alloc[int32](r, lanes*each), make([]int32, lanes*each)
	want := ramp[int32](1, len(got))
	var wg sync.WaitGroup
	for lane := range lanes {
		lo, hi := lane*each, (lane+1)*each
		s, part := r.newStream(), slice(r, b, lo, hi)
		wg.Go(func() {
			for range 10 {
				own, err := device.Alloc[int32](r.device, each)
				err = errors.Join(err, device.Upload(s, own, want[lo:hi]), device.Copy(s, part, own), own.Free(),
					device.Download(s, got[lo:hi], part), s.Sync(r.Context()))
				if err != nil {
					r.Error(err)
				}
			}
		})
	}
	wg.Wait()
	same(r, got, want)
}
