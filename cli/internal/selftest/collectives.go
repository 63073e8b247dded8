package selftest

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/fanfold/fanfold/collective"
	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/internal/elem"
	"github.com/fanfold/fanfold/internal/fold/vec"
	"github.com/fanfold/fanfold/internal/native/nccl"
)

// checkTransports checks every transport that the hardware allows. Each piece is split into logical
// devices, so that one GPU is enough to check them all.
func (s *suite) checkTransports(devices []device.Device) {
	via := func(t collective.Transport, spec string, members func(*fixture) []device.Device) {
		s.check("collectives, "+t.String(), spec, func(f *fixture) { checkGroup(f, members(f), t, s.CollectiveWords) })
	}
	across := func(t collective.Transport, ds []device.Device) {
		via(t, names(ds), func(*fixture) []device.Device { return ds })
	}
	var gpus []device.Device
	for _, d := range onePerHardware(devices) {
		spec := hardware(d) + "@3"
		split := func(f *fixture) []device.Device {
			return hold(f, "open", func() ([]device.Device, error) { return device.Open(spec) }, device.CloseAll)
		}
		if d.Kind() == device.CPU {
			via(collective.Host, spec, split)
			continue
		}
		gpus = append(gpus, d)
		via(collective.Fused, spec, split)
		via(collective.Staged, spec, split)
	}
	if len(gpus) > 1 {
		across(collective.Fused, gpus)
	}
	if len(gpus) > 0 {
		across(collective.NCCL, gpus)
	}
	if len(devices) > 1 && len(gpus) > 0 {
		across(collective.Staged, devices)
	} else if len(devices) > 1 {
		across(collective.Host, devices)
	}
}

func checkGroup(f *fixture, members []device.Device, via collective.Transport, n int) {
	g := hold(f, "start", func() (*collective.Group, error) {
		if via == collective.NCCL {
			if _, err := nccl.Load(); err != nil {
				return nil, lack{err}
			}
		}
		g, err := collective.NewGroup(members, collective.Via(via))
		if via == collective.Fused && len(onePerHardware(members)) > 1 && errors.Is(err, device.ErrInvalid) {
			err = lack{err} // no peer access
		}
		return g, err
	}, (*collective.Group).Close)
	if f.err != nil {
		return
	}
	checkEveryCollective(f, g, 1031/len(members)+1)
	for _, checkType := range []func(*fixture, *collective.Group){
		checkOperators[int8], checkOperators[uint8], checkOperators[int32], checkOperators[uint32],
		checkOperators[int64], checkOperators[uint64], checkOperators[float32], checkOperators[float64],
		checkOperators[collective.Float16], checkOperators[collective.BFloat16],
	} {
		checkType(f, g)
	}
	sources := sourcesOf(len(members), min(n, 8*n/len(members)))
	buffers := onEach(f, g, sources)
	f.do("large all-reduce", func() error { return collective.AllReduce(f.ctx, g, collective.Sum, buffers, buffers) })
	sum := sumOf(sources)
	for _, b := range buffers {
		expect(f, "large all-reduce", b, sum)
	}
}

func sourcesOf(members, n int) [][]uint32 {
	sources := make([][]uint32, members)
	for i := range sources {
		sources[i] = words(i, n)
	}
	return sources
}

func sumOf(sources [][]uint32) []uint32 {
	sum := make([]uint32, len(sources[0]))
	for _, source := range sources {
		for i, x := range source {
			sum[i] += x
		}
	}
	return sum
}

// blocksOf joins block i of every source.
func blocksOf(sources [][]uint32, i, block int) (joined []uint32) {
	for _, source := range sources {
		joined = append(joined, source[i*block:][:block]...)
	}
	return joined
}

func onEach[T any](f *fixture, g *collective.Group, sources [][]T) (buffers []device.Buffer[T]) {
	for i, d := range g.Devices() {
		buffers = append(buffers, uploaded(f, d, sources[i]))
	}
	return buffers
}

// checkEveryCollective checks where each collective puts its data, against plain Go.
func checkEveryCollective(f *fixture, g *collective.Group, block int) {
	type buffers = []device.Buffer[uint32]
	ctx, last := f.ctx, g.Size()-1
	sources := sourcesOf(g.Size(), g.Size()*block)
	src, sum := onEach(f, g, sources), sumOf(sources)
	var heads buffers
	for _, b := range src {
		heads = append(heads, slice(f, b, 0, block))
	}
	everywhere := func(want []uint32) func(int) []uint32 { return func(int) []uint32 { return want } }
	inBlocks := func(want []uint32) func(int) []uint32 { return func(i int) []uint32 { return want[i*block:][:block] } }
	onLast := func(want []uint32) func(int) []uint32 {
		return func(i int) []uint32 {
			if i == last {
				return want
			}
			return []uint32{0}
		}
	}
	for _, c := range []struct {
		name string
		call func(dst buffers) error
		want func(member int) []uint32
	}{
		{"all-reduce", func(dst buffers) error { return collective.AllReduce(ctx, g, collective.Sum, dst, src) }, everywhere(sum)},
		{"all-reduce many", func(dst buffers) error {
			return collective.AllReduceMany(ctx, g, collective.Sum, []buffers{dst}, []buffers{src})
		}, everywhere(sum)},
		{"reduce", func(dst buffers) error { return collective.Reduce(ctx, g, collective.Sum, dst[last], src) }, onLast(sum)},
		{"reduce many", func(dst buffers) error {
			return collective.ReduceMany(ctx, g, collective.Sum, dst[last:], []buffers{src})
		}, onLast(sum)},
		{"reduce-scatter", func(dst buffers) error { return collective.ReduceScatter(ctx, g, collective.Sum, dst, src) }, inBlocks(sum)},
		{"broadcast", func(dst buffers) error { return collective.Broadcast(ctx, g, dst, src[last]) }, everywhere(sources[last])},
		{"scatter", func(dst buffers) error { return collective.Scatter(ctx, g, dst, src[last]) }, inBlocks(sources[last])},
		{"gather", func(dst buffers) error { return collective.Gather(ctx, g, dst[last], heads) }, onLast(blocksOf(sources, 0, block))},
		{"all-gather", func(dst buffers) error { return collective.AllGather(ctx, g, dst, heads) }, everywhere(blocksOf(sources, 0, block))},
		{"all-to-all", func(dst buffers) error { return collective.AllToAll(ctx, g, dst, src) }, func(i int) []uint32 { return blocksOf(sources, i, block) }},
		{"send", func(dst buffers) error { return collective.Send(ctx, g, dst[last], src[0]) }, onLast(sources[0])},
	} {
		var dst buffers
		for i, d := range g.Devices() {
			dst = append(dst, zeros[uint32](f, d, len(c.want(i))))
		}
		f.do(c.name, func() error { return c.call(dst) })
		for i, b := range dst {
			expect(f, c.name, b, c.want(i))
		}
	}
	f.do("barrier", func() error { return g.Barrier(ctx) })
}

// checkOperators checks every reduction of T that the group's transport does, against the CPU's bits.
func checkOperators[T collective.Number](f *fixture, g *collective.Group) {
	const n = 259
	t, sources := elem.TypeOf[T](), make([][]T, g.Size())
	var raw [][]byte
	for member := range sources {
		for i := range n {
			sources[member] = append(sources[member], elem.FromBits[T](operand(t, noise(member, i), g.Transport() == collective.NCCL)))
		}
		raw = append(raw, elem.Bytes(sources[member]))
	}
	src, dst := onEach(f, g, sources), onEach(f, g, sources)
	for op := collective.Sum; op <= collective.Mean; op++ {
		if _, done := collective.ReductionTransport[T](g, op); !done {
			continue
		}
		want, name := make([]T, n), fmt.Sprintf("%v of %v", op, t)
		vec.Reduce(elem.Op(op), t, [][]byte{elem.Bytes(want)}, slices.Clone(raw))
		f.do(name, func() error { return collective.AllReduce(f.ctx, g, op, dst, src) })
		for _, b := range dst {
			expect(f, name, b, want)
		}
	}
}

// operand makes an element's bits from random ones. Most floats are of like size, so that their sums
// round; the rest are anything, NaN and subnormals too. With anyOrder, sums and products are exact.
func operand(t elem.Type, random uint64, anyOrder bool) uint64 {
	small := [...]float64{1, -1, 2, -2, 0.5, -0.5}[random%6]
	switch top := 8 * (t.Size() - 1); {
	case anyOrder && t == elem.Float32:
		return uint64(math.Float32bits(float32(small)))
	case anyOrder && t == elem.Float64:
		return math.Float64bits(small)
	case t.IsFloat() && random%5 != 0:
		return random&^(0x7f<<top) | 0x3f<<top
	}
	return random
}
