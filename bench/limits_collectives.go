package bench

import (
	"context"
	"errors"
	"slices"

	"github.com/fanfold/fanfold/collective"
	"github.com/fanfold/fanfold/device"
)

type buffers = []device.Buffer[word]

// An extent is the length of each member's buffer in a collective.
type extent int

const (
	whole     extent = iota // the row's size
	block                   // one member's part of that
	firstOnly               // the row's size on rank 0, and nothing on the others
)

func (e extent) words(rank, members, blockWords int) int {
	switch {
	case e == block:
		return blockWords
	case e == firstOnly && rank > 0:
		return 0
	}
	return members * blockWords
}

// A collectiveTest is a collective as nccl-tests runs it: out of place, summing, with root 0.
type collectiveTest struct {
	name     string
	dst, src extent
	// busFactor turns algorithm bandwidth into bus bandwidth among n members.
	busFactor func(n float64) float64
	call      func(ctx context.Context, g *collective.Group, dst, src buffers) error
	// want is word i of a rank's destination, among n members with blocks of b words.
	want func(n, b, rank, i int) word
	// reduces is set if it combines elements, which may take another transport than copying them.
	reduces bool
}

func once(float64) float64        { return 1 }
func allButOwn(n float64) float64 { return (n - 1) / n }

func sumOf(n, i int) (sum word) {
	for source := range n {
		sum += pattern(source, i)
	}
	return sum
}

func wantSum(n, _, _, i int) word    { return sumOf(n, i) }
func wantJoined(_, b, _, i int) word { return pattern(i/b, i%b) }

var collectiveTests = []collectiveTest{
	{name: "all-reduce", reduces: true, busFactor: func(n float64) float64 { return 2 * (n - 1) / n }, want: wantSum,
		call: func(ctx context.Context, g *collective.Group, dst, src buffers) error {
			return collective.AllReduce(ctx, g, collective.Sum, dst, src)
		}},
	{name: "reduce", reduces: true, dst: firstOnly, busFactor: once, want: wantSum,
		call: func(ctx context.Context, g *collective.Group, dst, src buffers) error {
			return collective.Reduce(ctx, g, collective.Sum, dst[0], src)
		}},
	{name: "reduce-scatter", reduces: true, dst: block, busFactor: allButOwn,
		want: func(n, b, rank, i int) word { return sumOf(n, rank*b+i) },
		call: func(ctx context.Context, g *collective.Group, dst, src buffers) error {
			return collective.ReduceScatter(ctx, g, collective.Sum, dst, src)
		}},
	{name: "broadcast", src: firstOnly, busFactor: once,
		want: func(_, _, _, i int) word { return pattern(0, i) },
		call: func(ctx context.Context, g *collective.Group, dst, src buffers) error {
			return collective.Broadcast(ctx, g, dst, src[0])
		}},
	{name: "all-gather", src: block, busFactor: allButOwn, want: wantJoined, call: collective.AllGather[word]},
	{name: "gather", dst: firstOnly, src: block, busFactor: allButOwn, want: wantJoined,
		call: func(ctx context.Context, g *collective.Group, dst, src buffers) error {
			return collective.Gather(ctx, g, dst[0], src)
		}},
	{name: "scatter", dst: block, src: firstOnly, busFactor: allButOwn,
		want: func(_, b, rank, i int) word { return pattern(0, rank*b+i) },
		call: func(ctx context.Context, g *collective.Group, dst, src buffers) error {
			return collective.Scatter(ctx, g, dst, src[0])
		}},
	{name: "all-to-all", busFactor: allButOwn, call: collective.AllToAll[word],
		want: func(_, b, rank, i int) word { return pattern(i/b, rank*b+i%b) }},
	{name: "send", dst: firstOnly, busFactor: once,
		want: func(_, _, _, i int) word { return pattern(1, i) },
		call: func(ctx context.Context, g *collective.Group, dst, src buffers) error {
			return collective.Send(ctx, g, dst[0], src[1])
		}},
}

func (row LimitRow) isCollective() bool {
	return slices.ContainsFunc(collectiveTests, func(t collectiveTest) bool { return t.name == row.Test })
}

func collectiveProbes(spec string, ds []device.Device, sizes []int) []probe {
	ds = slices.SortedFunc(slices.Values(ds), device.Compare)
	n := len(ds)
	var probes []probe
	for _, t := range collectiveTests {
		p := probe{LimitRow: LimitRow{Test: t.name, Devices: spec, Members: n}}
		if n < 2 {
			p.NotMeasured = "it takes two devices"
			probes = append(probes, p)
			continue
		}
		hostBuffers := 2 // one to upload from, and one to download into
		for _, d := range ds {
			if onHost(d) {
				hostBuffers += 2
			}
		}
		for _, size := range sizes {
			blockWords := max(1, size/wordBytes/n)
			p.Bytes, p.busFactor = blockWords*n*wordBytes, t.busFactor(float64(n))
			p.hostBytes = int64(hostBuffers) * int64(p.Bytes)
			p.setUp = func(fx *fixture) (operation, error) { return t.setUp(fx, ds, blockWords) }
			probes = append(probes, p)
		}
	}
	return probes
}

func (t collectiveTest) setUp(fx *fixture, ds []device.Device, blockWords int) (operation, error) {
	g, err := collective.NewGroup(ds)
	if fx.keep(g.Close, err); err != nil {
		return operation{}, err
	}
	n := len(ds)
	streams, dst, src := make([]*device.Stream, n), make(buffers, n), make(buffers, n)
	for rank, d := range ds {
		streams[rank] = fx.stream(d)
		src[rank] = fx.source(streams[rank], rank, t.src.words(rank, n, blockWords))
		dst[rank] = fx.zeros(streams[rank], t.dst.words(rank, n, blockWords))
	}
	transport := g.Transport()
	if t.reduces {
		transport, _ = collective.ReductionTransport[word](g, collective.Sum)
	}
	return operation{
		transport: transport.String(),
		repeat:    times(func() error { return t.call(fx.ctx, g, dst, src) }),
		verify: func() (err error) {
			for rank, s := range streams {
				err = errors.Join(err, fx.verify(s, dst[rank], func(i int) word { return t.want(n, blockWords, rank, i) }))
			}
			return err
		},
	}, fx.err
}
