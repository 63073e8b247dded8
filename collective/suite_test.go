package collective

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/internal/testenv/gputest"
	"github.com/fanfold/fanfold/internal/testenv/nccltest"
)

var (
	seed = flag.Uint64("seed", 1, "seed of the property tests")
	huge = flag.Bool("huge", false, "run the tests that take gigabytes of host memory")
)

func TestSuiteOnHost(t *testing.T) {
	for k := 1; k <= 17; k++ {
		t.Run(fmt.Sprint(k), func(t *testing.T) { suite(t, fmt.Sprintf("cpu@%d", k), Host, 2003) })
	}
}

func TestSuiteOnHostAcrossCores(t *testing.T) {
	r := newRig(t, open(t, "cpu@3"))
	random := rand.New(rand.NewPCG(*seed, 0))
	fresh := func(n int) *trial[float64] { return &trial[float64]{rig: r, random: random, op: Sum, n: n} }
	fresh(100_003).allReduce()
	fresh(100_003).many()
	fresh(60_001).allGather()
}

func TestGPUSuite(t *testing.T) {
	large := 301
	if gputest.OnHardware() {
		large = 50_021
	}
	lower(t, &leastShare, 256)
	lower(t, &slabBytes, 8*large/64*64)
	lower(t, &leastChunk, 128)
	for _, c := range []struct {
		spec string
		want Transport
		nccl bool
		opts []Option
	}{
		{spec: "cuda:0", want: Fused},
		{spec: "cuda:0@2", want: Fused},
		{spec: "cuda:0@5", want: Fused},
		{spec: "cuda:0@17", want: Fused},
		{spec: "cuda:0@3", want: Staged, opts: []Option{Via(Staged)}},
		{spec: "cpu,cuda:0", want: Staged},
		{spec: "cpu@9,cuda:0@8", want: Staged},
		{spec: "cuda:0", want: NCCL, nccl: true, opts: []Option{Via(NCCL)}},
		{spec: "cuda:0,cuda:1", want: NCCL, nccl: true},
		{spec: "cuda:0,cuda:1,cuda:2,cuda:3", want: NCCL, nccl: true},
		// What these take depends on the peer access that the hardware has.
		{spec: "cuda:0,cuda:1,cuda:2"},
		{spec: "cuda:0@2,cuda:1@3", nccl: true},
		{spec: "cuda:0,cuda:1,cuda:3", nccl: true, opts: []Option{Reproducible()}},
		{spec: "cpu@2,cuda:0,cuda:3", want: Staged},
	} {
		t.Run(fmt.Sprint(c.spec, " ", c.want), func(t *testing.T) {
			if c.nccl {
				nccltest.Require(t)
			} else {
				withoutNCCL(t)
			}
			suite(t, c.spec, c.want, large, c.opts...)
		})
	}
}

func suite(t *testing.T, spec string, want Transport, large int, opts ...Option) {
	r := newRig(t, open(t, spec), opts...)
	if want != 0 && r.Transport() != want {
		t.Fatalf("the transport is %v, want %v", r.Transport(), want)
	}
	random := rand.New(rand.NewPCG(*seed, uint64(r.Size())))
	for _, run := range []func(*rig, *rand.Rand, int){
		trials[Float16], trials[BFloat16], trials[float32], trials[float64], trials[int8],
		trials[uint8], trials[int32], trials[uint32], trials[int64], trials[uint64],
	} {
		run(r, random, large)
	}
}

// trials all-reduces with every operator, and tries each other collective once.
func trials[T Number](r *rig, random *rand.Rand, large int) {
	ops := slices.DeleteFunc([]Op{Sum, Product, Min, Max, Mean}, func(op Op) bool {
		_, ok := ReductionTransport[T](r.Group, op)
		return !ok
	})
	for _, op := range ops {
		(&trial[T]{rig: r, random: random, op: op, n: 43 + random.IntN(40)}).allReduce()
	}
	for i, collective := range collectives[T]() {
		n := []int{0, 1, 2*random.IntN(20) + 1, 32, large, large}[random.IntN(6)]
		if n == large {
			n = large/r.Size() + 17
		}
		c := &trial[T]{rig: r, random: random, n: n}
		if len(ops) > 0 {
			c.op = ops[random.IntN(len(ops))]
		} else if i < reductions {
			continue
		}
		collective(c)
	}
}

// reductions is how many of the collectives, from the first, take an operator.
const reductions = 4

func collectives[T Number]() []func(*trial[T]) {
	return []func(*trial[T]){
		(*trial[T]).allReduce, (*trial[T]).reduce, (*trial[T]).reduceScatter, (*trial[T]).many,
		(*trial[T]).broadcast, (*trial[T]).allGather, (*trial[T]).allToAll,
		(*trial[T]).scatter, (*trial[T]).gather, (*trial[T]).send,
	}
}

// A trial makes one call on views into larger allocations, and keeps a model of each. The call must
// change exactly the elements that the model's does.
type trial[T Number] struct {
	*rig
	random *rand.Rand
	op     Op
	n      int

	allocations []view[T]
	offset      func() int
}

type view[T any] struct {
	buffer device.Buffer[T]
	model  []T
}

func (c *trial[T]) part(v view[T], lo, n int) view[T] {
	return view[T]{slice(c, v.buffer, lo, lo+n), v.model[lo : lo+n]}
}

// fresh returns n random elements between guards. The views of a trial are all aligned, all off by
// the same amount, or each off by its own.
func (c *trial[T]) fresh(rank, n int) view[T] {
	if c.offset == nil {
		common := 1 + c.random.IntN(15)
		c.offset = []func() int{
			func() int { return 16 }, func() int { return common }, func() int { return c.random.IntN(16) },
		}[c.random.IntN(3)]
	}
	via, _ := ReductionTransport[T](c.Group, c.op)
	offset := c.offset()
	values := sample[T](c.random, offset+n+3, via == NCCL)
	whole := view[T]{put(c.rig, rank, values), values}
	c.allocations = append(c.allocations, whole)
	return c.part(whole, offset, n)
}

// orFresh returns v or new memory like it, so that some members work in place and some do not.
func (c *trial[T]) orFresh(rank int, v view[T]) view[T] {
	if c.random.IntN(2) == 0 {
		return v
	}
	return c.fresh(rank, len(v.model))
}

func (c *trial[T]) each(f func(rank int) view[T]) []view[T] {
	views := make([]view[T], c.Size())
	for rank := range views {
		views[rank] = f(rank)
	}
	return views
}

func (c *trial[T]) freshEach(n int) []view[T] {
	return c.each(func(rank int) view[T] { return c.fresh(rank, n) })
}

func buffers[T any](views []view[T]) (bs []device.Buffer[T]) {
	for _, v := range views {
		bs = append(bs, v.buffer)
	}
	return bs
}

func models[T any](views []view[T]) (ms [][]T) {
	for _, v := range views {
		ms = append(ms, slices.Clone(v.model))
	}
	return ms
}

func expect[T any](want []T, views ...view[T]) {
	for _, v := range views {
		copy(v.model, want)
	}
}

func (c *trial[T]) verify(name string, err error) {
	c.Helper()
	must(c, err)
	for i, v := range c.allocations {
		sameBits(c, fmt.Sprintf("%s (%v, %T, n=%d), allocation %d", name, c.op, v.model, c.n, i), get(c.rig, v.buffer), v.model)
		must(c, v.buffer.Free())
	}
}

func (c *trial[T]) allReduceOf(n int) (dst, src []device.Buffer[T]) {
	srcs := c.freshEach(n)
	dsts := c.each(func(i int) view[T] { return c.orFresh(i, srcs[i]) })
	expect(reference(c.op, models(srcs)), dsts...)
	return buffers(dsts), buffers(srcs)
}

func (c *trial[T]) reduceOf(n int) (dst device.Buffer[T], src []device.Buffer[T]) {
	srcs, root := c.freshEach(n), c.random.IntN(c.Size())
	to := c.orFresh(root, srcs[root])
	expect(reference(c.op, models(srcs)), to)
	return to.buffer, buffers(srcs)
}

func (c *trial[T]) allReduce() {
	dst, src := c.allReduceOf(c.n)
	c.verify("all-reduce", AllReduce(c.Context(), c.Group, c.op, dst, src))
}

func (c *trial[T]) reduce() {
	dst, src := c.reduceOf(c.n)
	c.verify("reduce", Reduce(c.Context(), c.Group, c.op, dst, src))
}

func (c *trial[T]) many() {
	sizes := []int{c.n, 0, 1, c.random.IntN(40), c.n / 2}
	var dsts, srcs [][]device.Buffer[T]
	if c.random.IntN(2) == 0 {
		for _, n := range sizes {
			dst, src := c.allReduceOf(n)
			dsts, srcs = append(dsts, dst), append(srcs, src)
		}
		c.verify("all-reduce many", AllReduceMany(c.Context(), c.Group, c.op, dsts, srcs))
		return
	}
	var roots []device.Buffer[T]
	for _, n := range sizes {
		dst, src := c.reduceOf(n)
		roots, srcs = append(roots, dst), append(srcs, src)
	}
	c.verify("reduce many", ReduceMany(c.Context(), c.Group, c.op, roots, srcs))
}

func (c *trial[T]) reduceScatter() {
	srcs := c.freshEach(c.n * c.Size())
	dsts := c.each(func(i int) view[T] { return c.orFresh(i, c.part(srcs[i], i*c.n, c.n)) })
	want := reference(c.op, models(srcs))
	for i, dst := range dsts {
		expect(want[i*c.n:], dst)
	}
	c.verify("reduce-scatter", ReduceScatter(c.Context(), c.Group, c.op, buffers(dsts), buffers(srcs)))
}

func (c *trial[T]) broadcast() {
	dsts, root := c.freshEach(c.n), c.random.IntN(c.Size())
	src := c.orFresh(root, dsts[root])
	expect(src.model, dsts...)
	c.verify("broadcast", Broadcast(c.Context(), c.Group, buffers(dsts), src.buffer))
}

func (c *trial[T]) allGather() {
	dsts := c.freshEach(c.n * c.Size())
	srcs := c.each(func(i int) view[T] { return c.orFresh(i, c.part(dsts[i], i*c.n, c.n)) })
	expect(slices.Concat(models(srcs)...), dsts...)
	c.verify("all-gather", AllGather(c.Context(), c.Group, buffers(dsts), buffers(srcs)))
}

func (c *trial[T]) allToAll() {
	srcs := c.freshEach(c.n * c.Size())
	dsts := c.each(func(i int) view[T] { return c.orFresh(i, srcs[i]) })
	for i, src := range models(srcs) {
		for j, dst := range dsts {
			copy(dst.model[i*c.n:], src[j*c.n:(j+1)*c.n])
		}
	}
	c.verify("all-to-all", AllToAll(c.Context(), c.Group, buffers(dsts), buffers(srcs)))
}

// uneven returns a whole on some member, and a piece of random length on each.
func (c *trial[T]) uneven() (whole view[T], pieces []view[T]) {
	starts := []int{0}
	for i := range c.Size() {
		starts = append(starts, starts[i]+c.random.IntN(c.n+1))
	}
	root := c.random.IntN(c.Size())
	whole = c.fresh(root, starts[c.Size()])
	return whole, c.each(func(i int) view[T] {
		if i == root {
			return c.orFresh(i, c.part(whole, starts[i], starts[i+1]-starts[i]))
		}
		return c.fresh(i, starts[i+1]-starts[i])
	})
}

func (c *trial[T]) scatter() {
	src, dsts := c.uneven()
	rest := src.model
	for _, dst := range dsts {
		rest = rest[copy(dst.model, rest):]
	}
	c.verify("scatter", Scatter(c.Context(), c.Group, buffers(dsts), src.buffer))
}

func (c *trial[T]) gather() {
	dst, srcs := c.uneven()
	expect(slices.Concat(models(srcs)...), dst)
	c.verify("gather", Gather(c.Context(), c.Group, dst.buffer, buffers(srcs)))
}

func (c *trial[T]) send() {
	dst, src := c.fresh(c.random.IntN(c.Size()), c.n), c.fresh(c.random.IntN(c.Size()), c.n)
	expect(src.model, dst)
	c.verify("send", Send(c.Context(), c.Group, dst.buffer, src.buffer))
}
