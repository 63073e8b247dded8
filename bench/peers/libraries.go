package main

import (
	"sync"
	"sync/atomic"

	"github.com/alitto/pond/v2"
	"github.com/destel/rill"
	"github.com/panjf2000/ants/v2"
	"github.com/sourcegraph/conc/iter"
	"github.com/sourcegraph/conc/stream"
	"golang.org/x/sync/errgroup"
)

// A mapper returns work(x) for every x, in order.
type mapper func(xs []int) ([]int, error)

// A contender makes a mapper with some workers. What can outlive one call is made once.
type contender struct {
	name string
	open func(workers int, work func(int) int) (m mapper, shut func(), err error)
}

var libraries = []contender{
	{"ants", openAnts},
	{"pond", openPond},
	{"errgroup", stateless(mapErrgroup)},
	{"conc stream", stateless(mapConcStream)},
	{"rill", stateless(mapRill)},
	{"conc iter (a bare loop)", stateless(mapConcIter)},
	{"atomic counter (the limit)", stateless(mapCounter)},
}

func stateless(f func(workers int, work func(int) int, xs []int) ([]int, error)) func(int, func(int) int) (mapper, func(), error) {
	return func(workers int, work func(int) int) (mapper, func(), error) {
		return func(xs []int) ([]int, error) { return f(workers, work, xs) }, func() {}, nil
	}
}

func openAnts(workers int, work func(int) int) (mapper, func(), error) {
	var in, out []int
	var running sync.WaitGroup
	pool, err := ants.NewPoolWithFuncGeneric(workers, func(i int) {
		out[i] = work(in[i])
		running.Done()
	})
	if err != nil {
		return nil, nil, err
	}
	return func(xs []int) ([]int, error) {
		in, out = xs, make([]int, len(xs))
		defer running.Wait()
		for i := range xs {
			running.Add(1)
			if err := pool.Invoke(i); err != nil {
				running.Done()
				return nil, err
			}
		}
		return out, nil
	}, pool.Release, nil
}

// pond's result groups keep the order too, but plain tasks that fill a slice are faster.
func openPond(workers int, work func(int) int) (mapper, func(), error) {
	pool := pond.NewPool(workers)
	return func(xs []int) ([]int, error) {
		out := make([]int, len(xs))
		var running sync.WaitGroup
		defer running.Wait()
		for i, x := range xs {
			running.Add(1)
			if err := pool.Go(func() { out[i] = work(x); running.Done() }); err != nil {
				running.Done()
				return nil, err
			}
		}
		return out, nil
	}, pool.StopAndWait, nil
}

func mapErrgroup(workers int, work func(int) int, xs []int) ([]int, error) {
	out := make([]int, len(xs))
	var group errgroup.Group
	group.SetLimit(workers)
	for i, x := range xs {
		group.Go(func() error { out[i] = work(x); return nil })
	}
	return out, group.Wait()
}

func mapConcStream(workers int, work func(int) int, xs []int) ([]int, error) {
	out := make([]int, 0, len(xs))
	s := stream.New().WithMaxGoroutines(workers)
	for _, x := range xs {
		s.Go(func() stream.Callback {
			y := work(x)
			return func() { out = append(out, y) }
		})
	}
	s.Wait()
	return out, nil
}

func mapRill(workers int, work func(int) int, xs []int) ([]int, error) {
	return rill.ToSlice(rill.OrderedMap(rill.FromSlice(xs, nil), workers, func(x int) (int, error) { return work(x), nil }))
}

func mapConcIter(workers int, work func(int) int, xs []int) ([]int, error) {
	return iter.Mapper[int, int]{MaxGoroutines: workers}.Map(xs, func(x *int) int { return work(*x) }), nil
}

func mapCounter(workers int, work func(int) int, xs []int) ([]int, error) {
	out := make([]int, len(xs))
	var next atomic.Int64
	var running sync.WaitGroup
	for range workers {
		running.Go(func() {
			for i := int(next.Add(1)) - 1; i < len(xs); i = int(next.Add(1)) - 1 {
				out[i] = work(xs[i])
			}
		})
	}
	running.Wait()
	return out, nil
}
