package collective

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/fanfold/fanfold/internal/dev"
	"github.com/fanfold/fanfold/internal/fold/fused"
)

// Tests lower these.
var (
	// slabBytes is the pinned memory of a stager, which the GPU sources of a chunk share.
	slabBytes = 8 << 20
	// leastChunk is the smallest piece that a job is cut into only to fill the pipeline.
	leastChunk = 256 << 10
)

// Three stagers keep a download, a pass and an upload going at once. More add cores to the pass.
const fewestStagers, mostStagers = 3, 8

// A stager takes one chunk at a time through pinned memory: down from the GPUs, through the host's
// pass along with what CPU members hold, and up to the GPUs.
type stager struct {
	group   *Group
	slab    *slab         // allocated on first use
	streams []*dev.Stream // by rank; opened on first use
}

// A slab is pinned host memory.
type slab struct {
	pin   *dev.Pin
	bytes []byte
}

func (g *Group) runStaged(ctx context.Context, p plan) error {
	if err := g.dropUnsafeStagers(); err != nil {
		return err
	}
	count := min(max(runtime.GOMAXPROCS(0), fewestStagers), mostStagers)
	chunks := cutIntoChunks(p.jobs, count)
	count = min(count, len(chunks))
	for len(g.stagers) < count {
		g.stagers = append(g.stagers, &stager{group: g, streams: make([]*dev.Stream, len(g.members))})
	}
	// One stager's failure stops the others between chunks. It must not end their context, or
	// healthy GPUs that stayed busy would be lost too.
	var next atomic.Int64
	var stagers errgroup.Group
	for _, s := range g.stagers[:count] {
		stagers.Go(func() error {
			for i := int(next.Add(1)) - 1; i < len(chunks); i = int(next.Add(1)) - 1 {
				if err := s.run(ctx, p.pass, chunks[i]); err != nil {
					next.Store(int64(len(chunks)))
					return err
				}
			}
			return nil
		})
	}
	return stagers.Wait()
}

// dropUnsafeStagers closes those that have served a GPU that is now lost, since it may still
// write to their slabs.
func (g *Group) dropUnsafeStagers() (err error) {
	g.stagers = slices.DeleteFunc(g.stagers, func(s *stager) bool {
		usedLost := slices.ContainsFunc(s.streams, func(s *dev.Stream) bool { return s != nil && s.Device().Err() != nil })
		if usedLost {
			err = errors.Join(err, s.close())
		}
		return usedLost
	})
	return err
}

func cutIntoChunks(jobs []fused.Job, stagers int) (chunks []fused.Job) {
	const alignment = 64
	for _, j := range jobs {
		slots := 0
		for _, src := range j.Srcs {
			if needsStaging(src) {
				slots++
			}
		}
		step := min(slabBytes/max(slots, 2), max(j.Bytes()/stagers+alignment, leastChunk)) &^ (alignment - 1)
		for lo := 0; lo < j.Bytes(); lo += step {
			chunks = append(chunks, j.Slice(lo, min(lo+step, j.Bytes())))
		}
	}
	return chunks
}

func needsStaging(r dev.Region) bool { return !r.Device().Info().HostAddressable }

func anyNeedsStaging(j fused.Job) bool {
	return slices.ContainsFunc(j.Srcs, needsStaging) || slices.ContainsFunc(j.Dsts, needsStaging)
}

func (s *stager) run(ctx context.Context, pass fused.Pass, chunk fused.Job) error {
	if err := ended(ctx); err != nil {
		return err
	}
	if !anyNeedsStaging(chunk) {
		return new(fused.Host).Run(ctx, pass, chunk)
	}
	if err := s.pin(ctx, chunk); err != nil {
		return err
	}
	srcs, err := s.fetch(ctx, chunk.Srcs)
	if err := errors.Join(err, s.sync(ctx, chunk.Srcs)); err != nil {
		return err
	}
	job := fused.HostJob{Srcs: srcs}
	result := s.slab.bytes[:chunk.Bytes()] // in place of the first download
	alreadyStaged := pass == fused.Copy && needsStaging(chunk.Srcs[0])
	if slices.ContainsFunc(chunk.Dsts, needsStaging) && !alreadyStaged {
		job.Dsts = append(job.Dsts, result)
	}
	for _, dst := range chunk.Dsts {
		if !needsStaging(dst) {
			host, err := dst.Host()
			if err != nil {
				return s.group.holder(dst).blame(err)
			}
			job.Dsts = append(job.Dsts, host)
		}
	}
	pass.Run(job, 0, len(result))
	return errors.Join(s.deliver(ctx, chunk.Dsts, result), s.sync(ctx, chunk.Dsts))
}

// pin allocates the slab through one of the chunk's GPUs, so that no other member need be healthy.
func (s *stager) pin(ctx context.Context, chunk fused.Job) error {
	for r := range chunk.Regions {
		if s.slab == nil && needsStaging(r) {
			m := s.group.holder(r)
			return m.blame(s.on(ctx, r, func(*dev.Stream) (err error) { // opening a stream lets dropUnsafeStagers see the member
				s.slab, err = dev.Within(ctx, m.device, func() (*slab, error) {
					pin, bytes, err := m.device.AllocPinned(slabBytes)
					if err != nil {
						return nil, err
					}
					return &slab{pin, bytes}, nil
				})
				return err
			}))
		}
	}
	return nil
}

// fetch returns where each source will be in host memory once the streams have drained.
func (s *stager) fetch(ctx context.Context, regions []dev.Region) (srcs [][]byte, err error) {
	free := s.slab.bytes
	for _, r := range regions {
		var host []byte
		if needsStaging(r) {
			host, free = free[:r.Len()], free[r.Len():]
			err = s.on(ctx, r, func(stream *dev.Stream) error { return stream.Download(host, r) })
		} else {
			host, err = r.Host()
		}
		if err != nil {
			return nil, s.group.holder(r).blame(err)
		}
		srcs = append(srcs, host)
	}
	return srcs, nil
}

func (s *stager) deliver(ctx context.Context, regions []dev.Region, result []byte) error {
	for _, r := range regions {
		if !needsStaging(r) {
			continue
		}
		if err := s.on(ctx, r, func(stream *dev.Stream) error { return stream.Upload(r, result) }); err != nil {
			return s.group.holder(r).blame(err)
		}
	}
	return nil
}

// on calls f with the stager's stream on the member that holds r.
func (s *stager) on(ctx context.Context, r dev.Region, f func(*dev.Stream) error) (err error) {
	m := s.group.holder(r)
	if s.streams[m.rank] == nil {
		if s.streams[m.rank], err = m.device.NewStream(); err != nil {
			return err
		}
	}
	s.streams[m.rank].Watch(ctx)
	return f(s.streams[m.rank])
}

// sync waits for the streams of the members that hold the regions.
func (s *stager) sync(ctx context.Context, regions []dev.Region) (err error) {
	for _, r := range regions {
		if m := s.group.holder(r); s.streams[m.rank] != nil {
			err = errors.Join(err, m.blame(s.streams[m.rank].Sync(ctx)))
		}
	}
	return err
}

func (s *stager) close() (err error) {
	for _, stream := range s.streams {
		if stream != nil {
			err = errors.Join(err, stream.Close())
		}
	}
	if s.slab != nil {
		err = errors.Join(err, s.slab.pin.Free())
	}
	return err
}
