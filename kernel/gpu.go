package kernel

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/pool"
)

// Tests shrink these limits, so that small batches reach them.
var (
	// maxLaunch keeps an item's place in its launch within the 30 bits of the failure word.
	maxLaunch = 1 << 29
	// maxTallyBlocks bounds how often the blocks' private tallies are cleared and flushed, and still
	// gives the largest GPU enough waves of blocks to even out their ends.
	maxTallyBlocks = 1 << 14
)

type gpuProgram struct {
	module *device.Module
	entry  *device.Kernel
	tables map[int]device.Buffer[byte] // by field
	// version1 marks embedded PTX of that launch version, whose float sums are plain bins.
	version1 bool
}

func (k *Kernel) loadGPU(ctx context.Context, d device.Device) (program, error) {
	module, err := k.module(d)
	if err != nil {
		return nil, err
	}
	p := &gpuProgram{module: module, tables: map[int]device.Buffer[byte]{}, version1: k.hasVersion1PTX()}
	if p.entry, err = module.Kernel("ff_run"); err == nil {
		err = p.loadTables(ctx, d, k.fields)
	}
	if err != nil {
		return nil, errors.Join(err, p.close())
	}
	return p, nil
}

func (p *gpuProgram) loadTables(ctx context.Context, d device.Device, fields []field) error {
	s, err := d.NewStream()
	if err != nil {
		return err
	}
	defer s.Close()
	s.Watch(ctx)
	for i, f := range fields {
		if f.role != table {
			continue
		}
		b, err := device.Alloc[byte](d, len(f.data))
		if err == nil {
			p.tables[i] = b
			err = device.Upload(s, b, f.data)
		}
		if err != nil {
			return fmt.Errorf("table %s: %w", f.name, err)
		}
	}
	return s.Sync(ctx)
}

func (p *gpuProgram) plainSums() bool { return p.version1 }

func (p *gpuProgram) run(ctx context.Context, l *pool.Lane, c *call) error {
	if c.n == 0 {
		return nil
	}
	if err := p.runOnce(ctx, l, c, false); err != nil || !slices.ContainsFunc(c.sums, sum.missedPlanes) {
		return err
	}
	// Items give the same terms again, and this time only the digits that were dropped are added.
	return p.runOnce(ctx, l, c, true)
}

func (p *gpuProgram) runOnce(ctx context.Context, l *pool.Lane, c *call, repeated bool) error {
	err := p.queue(ctx, l, c, repeated)
	// Even after an error, no copy may be left to touch the caller's memory.
	if syncErr := l.Stream().Sync(ctx); err == nil {
		err = syncErr
	}
	if err == nil && c.failure[0] != noFailure {
		return c.itemError(int(c.words[wordLo]), c.failure[0])
	}
	return err
}

// queue queues the whole call, but stops after a launch that is known to have failed items.
func (p *gpuProgram) queue(ctx context.Context, l *pool.Lane, c *call, repeated bool) error {
	s := l.Stream()
	if err := p.stage(l, c, repeated); err != nil {
		return err
	}
	failure, err := pool.Scratch[int64](l, 1)
	if err != nil {
		return err
	}
	if err := device.Fill(s, failure, noFailure); err != nil {
		return err
	}
	for lo := 0; lo < c.n; lo += maxLaunch {
		if lo > 0 {
			if err := s.Sync(ctx); err != nil || c.failure[0] != noFailure {
				return err
			}
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err := p.launch(s, c, lo, min(maxLaunch, c.n-lo), failure, repeated); err != nil {
			return err
		}
		if err := device.Download(s, c.failure[:], failure); err != nil {
			return err
		}
	}
	for i := range c.arrays {
		if a, summed := &c.arrays[i], c.sum(i); summed != nil {
			err = device.Download(s, summed.bytes(), summed.onGPU)
		} else if c.fields[i].role == output && !a.onGPU {
			err = device.Download(s, a.host, a.buffer)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// stage gives every array a buffer that is ready for the launch.
func (p *gpuProgram) stage(l *pool.Lane, c *call, repeated bool) (err error) {
	for i := range c.fields {
		f, a := &c.fields[i], &c.arrays[i]
		switch summed := c.sum(i); {
		case summed != nil:
			if err = summed.stage(l, int(c.words[f.word+1]), repeated); err == nil && a.onGPU {
				err = device.Keep(l.Stream(), a.buffer)
			}
		case f.role == table:
			a.buffer = p.tables[i]
		case f.role != param && !a.onGPU && !repeated:
			a.buffer, err = pool.Scratch[byte](l, a.size)
			if err == nil && f.role == input {
				err = device.Upload(l.Stream(), a.buffer, a.host)
			}
		}
		if err == nil && f.role == output && c.words[f.word+1] > shortRow {
			err = device.Fill(l.Stream(), a.buffer, 0)
		}
		if err != nil {
			return fmt.Errorf("%s %s: %w", f.role, f.name, err)
		}
	}
	return nil
}

func (p *gpuProgram) launch(s *device.Stream, c *call, lo, n int, failure device.Buffer[int64], repeated bool) error {
	c.words[wordLo], c.words[wordHi] = uint64(lo), uint64(lo+n)
	c.launch = c.launch[:0]
	for _, word := range c.words[:c.layout.words] {
		c.launch = append(c.launch, device.Value(word))
	}
	c.launch = append(c.launch, failure.Arg())
	if !p.version1 {
		c.launch = append(c.launch, device.Value(repeated))
	}
	grid := device.Cover(n, threadsPerBlock)
	for i := range c.fields {
		f := &c.fields[i]
		if summed := c.sum(i); summed != nil {
			c.launch[f.word] = summed.onGPU.Arg()
		} else if f.role != param {
			c.launch[f.word] = c.arrays[i].buffer.Arg()
		}
		if f.role == tally {
			grid.Blocks.X = min(grid.Blocks.X, maxTallyBlocks)
		}
	}
	return s.Launch(p.entry, grid, c.launch...)
}

func (p *gpuProgram) close() error {
	err := p.module.Close()
	for _, b := range p.tables {
		err = errors.Join(err, b.Free())
	}
	return err
}
