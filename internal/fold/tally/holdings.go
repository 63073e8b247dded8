package tally

import (
	"context"
	"errors"
	"fmt"

	"github.com/fanfold/fanfold/internal/dev"
	"github.com/fanfold/fanfold/internal/fold/fused"
)

// holdings are the partials of a plane that are in use, by the hardware that can read them in one pass.
type holdings struct {
	host [][]byte
	gpus []gpuHolding
}

type gpuHolding struct {
	site     *site // the first on this GPU
	partials []*partial
}

func (h holdings) empty() bool { return len(h.host)+len(h.gpus) == 0 }

func holdingsOf(sites []*site) (h holdings, err error) {
	for _, s := range sites {
		for _, p := range s.partials {
			if !p.used {
				continue
			}
			if err := s.device.Err(); err != nil {
				return h, lost(err)
			}
			if s.device.Info().HostAddressable {
				host, err := p.total.Host()
				if err != nil {
					return h, lost(err)
				}
				h.host = append(h.host, host)
				continue
			}
			if len(h.gpus) == 0 || h.gpus[len(h.gpus)-1].site.device.Ordinal != s.device.Ordinal {
				h.gpus = append(h.gpus, gpuHolding{site: s})
			}
			gpu := &h.gpus[len(h.gpus)-1]
			gpu.partials = append(gpu.partials, p)
		}
	}
	return h, nil
}

func lost(cause error) error {
	return fmt.Errorf("%w until Reset, because some went with their device: %w", ErrIncomplete, cause)
}

// toHost combines the plane's partials into dst. They add up to the same afterwards.
func (p *plane) toHost(ctx context.Context, h holdings, dst []byte) error {
	if h.empty() {
		for filled := copy(dst, p.identity); filled < len(dst); {
			filled += copy(dst[filled:], dst[:filled])
		}
		return nil
	}
	pass := p.pass
	joined := len(h.host)+len(h.gpus) > 1
	pass.Unrounded = joined && len(h.gpus) > 0 && pass.Type.Size() == 2
	results := make([][]byte, len(h.gpus))
	for i := range results {
		switch {
		case pass.Unrounded:
			results[i] = make([]byte, 2*len(dst))
		case i == 0:
			results[i] = dst
		default:
			results[i] = make([]byte, len(dst))
		}
	}
	if err := fetch(ctx, pass, h.gpus, results); err != nil {
		return err
	}
	switch {
	case pass.Unrounded:
		joinHalves(p.pass, dst, h.host, results)
		return nil
	case len(h.host) == 0 && !joined:
		return nil
	}
	return pass.Spread(ctx, fused.HostJob{Dsts: [][]byte{dst}, Srcs: append(h.host, results...)})
}

// fetch has all GPUs fuse their partials at the same time, and downloads one result from each.
func fetch(ctx context.Context, pass fused.Pass, gpus []gpuHolding, results [][]byte) (err error) {
	fusedOn := make([]dev.Region, len(gpus))
	defer func() {
		for _, gpu := range gpus {
			err = errors.Join(err, gpu.site.drain(ctx))
		}
		if pass.Unrounded {
			err = errors.Join(err, free(fusedOn...))
		}
	}()
	for i, gpu := range gpus {
		if !pass.Unrounded {
			fusedOn[i], err = gpu.partials[0].total, gpu.fuseInPlace(ctx, pass)
		} else if fusedOn[i], err = gpu.site.device.AllocWithin(ctx, len(results[i])); err == nil {
			err = gpu.fuse(ctx, pass, fusedOn[i])
		}
		if err != nil {
			return err
		}
	}
	for i, gpu := range gpus {
		if err := gpu.site.stream.Download(results[i], fusedOn[i]); err != nil {
			return err
		}
	}
	return nil
}

func (g gpuHolding) fuse(ctx context.Context, pass fused.Pass, dst dev.Region) error {
	if err := g.site.openStream(ctx); err != nil {
		return err
	}
	job := fused.Job{Dsts: []dev.Region{dst}, Srcs: make([]dev.Region, len(g.partials))}
	for i, p := range g.partials {
		job.Srcs[i] = p.total
	}
	return g.site.launcher.Launch(pass, job)
}

// fuseInPlace moves all into the first partial. A queued kernel runs unless its GPU is lost, so
// the tally stays whole whatever else fails.
func (g gpuHolding) fuseInPlace(ctx context.Context, pass fused.Pass) error {
	if err := g.fuse(ctx, pass, g.partials[0].total); err != nil {
		return err
	}
	for _, p := range g.partials[1:] {
		p.used = false
	}
	return nil
}

func (s *site) drain(ctx context.Context) error {
	if s.stream == nil {
		return nil
	}
	defer s.stream.Watch(context.Background())
	return s.stream.Sync(ctx)
}
