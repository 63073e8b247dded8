package selftest

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/fanfold/fanfold/cluster"
	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/internal/dev"
	"github.com/fanfold/fanfold/internal/dev/bridge"
	"github.com/fanfold/fanfold/internal/elem"
	"github.com/fanfold/fanfold/internal/ranges"
	"github.com/fanfold/fanfold/internal/ranks/ranklink"
)

// checkRanks checks what travels between ranks. They start each check together or not at all, and on a
// communicator of its own, so that one that is given up spoils no other.
func (s *suite) checkRanks(world *cluster.Comm, devices []device.Device, ks *kernels) error {
	type step struct {
		name string
		body func(*fixture, *cluster.Comm)
	}
	// The first GPU if there is one, as in a job.
	d := devices[max(0, slices.IndexFunc(devices, func(d device.Device) bool { return d.Kind() != device.CPU }))]
	steps := []step{
		{"collectives, mpi", func(f *fixture, c *cluster.Comm) { checkLink(f, c, d, false, s.CollectiveWords) }},
		{"exact tallies", func(f *fixture, c *cluster.Comm) { ks.checkTallies(f, c, devices) }},
	}
	ctx := context.WithoutCancel(s.ctx)
	kinds, err := cluster.AllGatherValues(ctx, world, d.Kind())
	if err != nil {
		return err
	}
	if slices.Contains(kinds, device.CUDA) {
		steps = append(steps, step{"collectives, nccl", func(f *fixture, c *cluster.Comm) { checkLink(f, c, d, true, s.CollectiveWords) }})
	}
	for _, step := range steps {
		if err := world.Agree(ctx, s.ended()); err != nil {
			return err
		}
		comm, err := world.Dup(ctx)
		if err != nil {
			return err
		}
		s.report(s.attempt(ctx, step.name, fmt.Sprint(world.Size(), " ranks"), func(f *fixture) {
			f.releases = append(f.releases, comm.Close)
			step.body(f, comm)
		}))
	}
	return world.Agree(ctx, s.ended())
}

// checkLink checks every collective on device memory across ranks, with short and long messages.
func checkLink(f *fixture, comm *cluster.Comm, d device.Device, viaNCCL bool, n int) {
	link := hold(f, "link the ranks", func() (*ranklink.Link, error) {
		return ranklink.Open(f.ctx, comm, bridge.Device(d), ranklink.Options{Reproducible: !viaNCCL})
	}, (*ranklink.Link).Close)
	if f.err != nil {
		return
	}
	if viaNCCL && !link.UsesNCCL() {
		f.err = lack{errors.New("needs NCCL, and a GPU of its own for each rank")}
		return
	}
	ctx, rank, size := f.ctx, comm.Rank(), comm.Size()
	for _, block := range []int{3, min(n, 8*n/size)/size + 1} {
		sources := sourcesOf(size, size*block)
		own, sum := uploaded(f, d, sources[rank]), sumOf(sources)
		src, head := bridge.Region(own), bridge.Region(slice(f, own, 0, block))
		pieces := make([]ranklink.Piece, size)
		for peer := range pieces {
			pieces[peer] = ranklink.Piece{Peer: peer, Range: ranges.Range{Lo: 4 * block * peer, Hi: 4 * block * (peer + 1)}}
		}
		onRoot := make([]uint32, len(sum))
		if rank == 0 {
			onRoot = sum
		}
		for _, c := range []struct {
			name string
			call func(dst dev.Region) error
			want []uint32
		}{
			{"all-reduce", func(dst dev.Region) error { return link.AllReduce(ctx, elem.Sum, elem.Uint32, dst, src) }, sum},
			{"reduce", func(dst dev.Region) error { return link.Reduce(ctx, elem.Sum, elem.Uint32, dst, src, 0) }, onRoot},
			{"reduce-scatter", func(dst dev.Region) error { return link.ReduceScatter(ctx, elem.Sum, elem.Uint32, dst, src) }, sum[rank*block:][:block]},
			{"all-gather", func(dst dev.Region) error { return link.AllGather(ctx, dst, head) }, blocksOf(sources, 0, block)},
			{"all-to-all", func(dst dev.Region) error { return link.Exchange(ctx, dst, src, pieces, pieces) }, blocksOf(sources, rank, block)},
			{"broadcast", func(dst dev.Region) error { return link.Broadcast(ctx, dst, size-1) }, sources[size-1]},
		} {
			start := make([]uint32, len(c.want))
			if c.name == "broadcast" {
				start = sources[rank]
			}
			dst := uploaded(f, d, start)
			if !f.agree(comm) {
				return
			}
			f.do(c.name, func() error { return c.call(bridge.Region(dst)) })
			expect(f, c.name, dst, c.want)
		}
	}
}

// agree is a collective that reports whether all is well on every rank. If not, a rank with no error
// of its own skips the check, which the other reports.
func (f *fixture) agree(ranks *cluster.Comm) bool {
	err := ranks.Agree(f.ctx, f.err)
	if errors.As(err, new(*cluster.RankError)) {
		err = lack{err}
	}
	return f.do("another rank", func() error { return err })
}
