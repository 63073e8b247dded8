package fused

import (
	"context"
	"runtime"
	"slices"
	"sync/atomic"

	"github.com/fanfold/fanfold/internal/dev"
	"github.com/fanfold/fanfold/internal/fold/vec"
	"github.com/fanfold/fanfold/internal/hostpool"
)

const (
	// A piece reads and writes at least leastTraffic bytes, which outweighs waking a core for it,
	// and at most mostTraffic, so that cores finish together and cancellation is prompt.
	leastTraffic, mostTraffic = 2 << 20, 16 << 20
	piecesPerCore             = 8
	cacheLine                 = 64
	// copyBlock stays in cache between the destinations of a copy.
	copyBlock = 128 << 10
)

// A HostJob is a Job in memory that Go can address.
type HostJob struct{ Dsts, Srcs [][]byte }

// A Host runs jobs whose regions are all on CPU devices, for one goroutine at a time. A repeated
// small run does not allocate.
type Host struct {
	parts [][]byte
	jobs  []HostJob
}

// Run is Spread for regions.
func (h *Host) Run(ctx context.Context, p Pass, jobs ...Job) error {
	defer func() { // so that freed buffers can be collected
		clear(h.parts)
		clear(h.jobs)
		h.parts, h.jobs = h.parts[:0], h.jobs[:0]
	}()
	for _, j := range jobs {
		start := len(h.parts)
		for _, regions := range [...][]dev.Region{j.Srcs, j.Dsts} {
			for i := range regions {
				host, err := regions[i].Host()
				if err != nil {
					return err
				}
				h.parts = append(h.parts, host)
			}
		}
		parts := h.parts[start:]
		h.jobs = append(h.jobs, HostJob{Srcs: parts[:len(j.Srcs)], Dsts: parts[len(j.Srcs):]})
	}
	return p.Spread(ctx, h.jobs...)
}

// Run does the bytes from lo up to hi of a job, on the calling goroutine.
func (p Pass) Run(j HostJob, lo, hi int) {
	if !p.copies {
		vec.ReduceRange(p.Op, p.Type, j.Dsts, j.Srcs, lo/p.Type.Size(), hi/p.Type.Size())
		return
	}
	block := copyBlock
	if len(j.Dsts) == 1 {
		block = hi - lo
	}
	for ; lo < hi; lo += block {
		for _, dst := range j.Dsts {
			copy(dst[lo:], j.Srcs[0][lo:min(lo+block, hi)])
		}
	}
}

// Spread does the jobs on all cores. It fails only if ctx ends first, with them partly done.
func (p Pass) Spread(ctx context.Context, jobs ...HostJob) error {
	total, traffic := 0, 0
	for _, j := range jobs {
		total += roundUp(len(j.Srcs[0]), cacheLine)
		traffic += len(j.Srcs[0]) * (len(j.Srcs) + len(j.Dsts))
	}
	if traffic < 2*leastTraffic {
		for _, j := range jobs {
			p.Run(j, 0, len(j.Srcs[0]))
		}
		return nil
	}
	pieces := max(min(traffic/leastTraffic, piecesPerCore*runtime.GOMAXPROCS(0)), traffic/mostTraffic)
	return p.inPieces(ctx, slices.Clone(jobs), pieces, roundUp(total/pieces+1, cacheLine))
}

// inPieces lays the jobs end to end and cuts that line evenly, so that small jobs share a piece
// and large ones are split.
func (p Pass) inPieces(ctx context.Context, jobs []HostJob, pieces, piece int) error {
	starts := make([]int, len(jobs)+1)
	for i, j := range jobs {
		starts[i+1] = starts[i] + roundUp(len(j.Srcs[0]), cacheLine)
	}
	var skipped atomic.Bool
	hostpool.For(pieces, func(n int) {
		if ctx.Err() != nil {
			skipped.Store(true)
			return
		}
		lo, hi := n*piece, (n+1)*piece
		next, _ := slices.BinarySearch(starts, lo+1)
		for i := next - 1; i < len(jobs) && starts[i] < hi; i++ {
			p.Run(jobs[i], max(lo-starts[i], 0), min(hi-starts[i], len(jobs[i].Srcs[0])))
		}
	})
	if skipped.Load() {
		return context.Cause(ctx)
	}
	return nil
}

func roundUp(n, unit int) int { return (n + unit - 1) / unit * unit }
