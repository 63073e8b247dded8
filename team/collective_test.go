package team_test

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/fanfold/fanfold/collective"
	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/internal/elem"
	"github.com/fanfold/fanfold/internal/fold/vec"
	"github.com/fanfold/fanfold/team"
)

func sum(rows [][]int32) []int32 {
	total := make([]int32, len(rows[0]))
	for _, row := range rows {
		for i, x := range row {
			total[i] += x
		}
	}
	return total
}

func block(row []int32, i, count int) []int32 { return row[i*len(row)/count : (i+1)*len(row)/count] }

func testCollectives(t *testing.T, f form) {
	f.run(t, func(ctx context.Context, tm *team.Team) {
		for _, n := range []int{0, 3, 4099} { // the last is reduced in blocks
			checkCollectives(ctx, t, tm, tm, f.workers, n)
			checkCollectives(ctx, t, tm, tm.InGroups(), f.workers/f.groups(), n)
		}
	}, team.Groups(f.groups()))
}

// checkCollectives runs each collective on blocks of n elements, in a scope with size members.
func checkCollectives(ctx context.Context, t *testing.T, tm *team.Team, scope team.Scope, size, n int) {
	random, root := rand.New(rand.NewPCG(1, uint64(n))), size-1
	type (
		ref  = team.Ref[ints]
		rows = [][]int32
	)
	// want gives a member's destination from the members' sources. The first call gives its length.
	check := func(name string, length func(rank int) int, want func(src rows, rank int) []int32, queue func(dst, src ref) ref) {
		data := each(tm.Workers(), func(i int) []int32 { return each(length(i%size), func(int) int32 { return random.Int32() }) })
		wanted := each(tm.Workers(), func(i int) []int32 { return want(data[i-i%size:][:size], i%size) })
		src, dst := spread(tm, data), sized.Call(tm, team.Value(each(len(data), func(i int) int { return len(wanted[i]) })))
		result := queue(dst, src)
		for worker := range data {
			equal(t, fmt.Sprintf("%s of %d among %d, on worker %d", name, n, size, worker), must(team.Download(ctx, result, worker)), wanted[worker])
		}
		src.Free()
		dst.Free()
	}
	one, many := func(int) int { return n }, func(int) int { return n * size }
	onRoot := func(rank int, row, otherwise []int32) []int32 {
		if rank == root {
			return row
		}
		return otherwise
	}
	check("AllReduce", one, func(src rows, _ int) []int32 { return sum(src) },
		func(dst, src ref) ref { team.AllReduce(scope, collective.Sum, dst, src); return dst })
	check("AllReduce in place", one, func(src rows, _ int) []int32 { return sum(src) },
		func(_, src ref) ref { team.AllReduce(scope, collective.Sum, src, src); return src })
	check("Reduce", one, func(src rows, rank int) []int32 { return onRoot(rank, sum(src), nil) },
		func(dst, src ref) ref { team.Reduce(scope, collective.Sum, dst, src, root); return dst })
	check("Reduce in place", one, func(src rows, rank int) []int32 { return onRoot(rank, sum(src), src[rank]) },
		func(_, src ref) ref { team.Reduce(scope, collective.Sum, src, src, root); return src })
	check("ReduceScatter", many, func(src rows, rank int) []int32 { return block(sum(src), rank, size) },
		func(dst, src ref) ref { team.ReduceScatter(scope, collective.Sum, dst, src); return dst })
	check("Broadcast", one, func(src rows, _ int) []int32 { return src[root] },
		func(_, src ref) ref { team.Broadcast(scope, src, root); return src })
	check("AllGather", one, func(src rows, _ int) []int32 { return slices.Concat(src...) },
		func(dst, src ref) ref { team.AllGather(scope, dst, src); return dst })
	check("Gather", func(rank int) int { return rank * n }, func(src rows, rank int) []int32 { return onRoot(rank, slices.Concat(src...), nil) },
		func(dst, src ref) ref { team.Gather(scope, dst, src, root); return dst })
	check("Scatter", func(int) int { return n*size + 1 }, func(src rows, rank int) []int32 { return block(src[root], rank, size) },
		func(dst, src ref) ref { team.Scatter(scope, dst, src, root); return dst })
	check("AllToAll", many, func(src rows, rank int) []int32 {
		return slices.Concat(each(size, func(i int) []int32 { return block(src[i], rank, size) })...)
	}, func(dst, src ref) ref { team.AllToAll(scope, dst, src); return dst })
}

// Every form gives the bits of a plain reduction in rank order, and so they give the same.
func testArithmetic(t *testing.T, f form) {
	wild := func(r *rand.Rand) float64 {
		if r.IntN(20) == 0 {
			return []float64{math.NaN(), math.Copysign(0, -1), 0, math.Inf(1)}[r.IntN(4)]
		}
		return r.NormFloat64() * math.Pow(10, float64(r.IntN(5)))
	}
	inexact := []collective.Op{collective.Sum, collective.Product}
	exact := []collective.Op{collective.Min, collective.Max, collective.Mean}
	f.run(t, func(ctx context.Context, tm *team.Team) {
		checkBits(ctx, t, tm, 5003, inexact, wild)
		checkBits(ctx, t, tm, 50, inexact, func(r *rand.Rand) float32 { return float32(wild(r)) })
	}, team.Reproducible())
	f.run(t, func(ctx context.Context, tm *team.Team) {
		checkBits(ctx, t, tm, 50, exact, wild)
		checkBits(ctx, t, tm, 50, append(exact, inexact...), func(r *rand.Rand) collective.BFloat16 { return collective.ToBFloat16(float32(wild(r))) })
		checkBits(ctx, t, tm, 50, append(exact, inexact...), func(r *rand.Rand) int { return r.Int() - r.Int() })
	})
}

func checkBits[T collective.Number](ctx context.Context, t *testing.T, tm *team.Team, n int, ops []collective.Op, draw func(*rand.Rand) T) {
	random := rand.New(rand.NewPCG(2, 3))
	dst, src := team.Alloc[T](tm, n), team.Alloc[T](tm, n)
	rows := each(tm.Workers(), func(worker int) []byte {
		row := each(n, func(int) T { return draw(random) })
		team.Upload(src, worker, row)
		return elem.Bytes(row)
	})
	dtype := elem.TypeOf[T]()
	for _, op := range ops {
		want := make([]byte, len(rows[0]))
		vec.Reduce(elem.Op(op), dtype, [][]byte{want}, rows)
		team.AllReduce(tm, op, dst, src)
		for worker := range rows {
			equal(t, fmt.Sprintf("%v of %v on worker %d", op, dtype, worker), elem.Bytes(must(team.Download(ctx, dst, worker))), want)
		}
	}
}

func testPipeline(t *testing.T, f form) {
	f.run(t, func(ctx context.Context, tm *team.Team) {
		size := f.workers / f.groups()
		sent := each(f.workers, func(i int) []int32 { return slices.Repeat([]int32{int32(i + 1)}, 3000*i+1) })
		want := append(each(size, func(int) []int32 { return []int32{0} }), sent[:f.workers-size]...)
		dst := sized.Call(tm, team.Value(each(f.workers, func(i int) int { return len(want[i]) })))
		team.SendNext(tm, dst, spread(tm, sent))
		for worker := range want {
			equal(t, fmt.Sprint("worker ", worker), must(team.Download(ctx, dst, worker)), want[worker])
		}
	}, team.Groups(f.groups()))
}

var elsewhere = team.Register0("elsewhere", func(context.Context, *team.Worker) (ints, error) {
	return device.Alloc[int32](must(device.Open("cpu"))[0], 1)
})

func testBadCollectives(t *testing.T, f form) {
	// oneLonger has n elements, and one more on the last worker.
	oneLonger := func(tm *team.Team, n int) team.Ref[ints] {
		return sized.Call(tm, team.Value(append(slices.Repeat([]int{n}, f.last()), n+1)))
	}
	last := fmt.Sprintf("worker %d (", f.last())
	err := f.failure(t, device.ErrLength, "AllReduce: "+device.ErrLength.Error()+": the destination has 5 elements, and needs 4", func(_ context.Context, tm *team.Team) {
		team.AllReduce(tm, collective.Sum, oneLonger(tm, 4), team.Alloc[int32](tm, 4))
	})
	wantError(t, err, nil, last)
	f.fails(t, device.ErrLength, last, func(_ context.Context, tm *team.Team) {
		team.Gather(tm, oneLonger(tm, f.workers), team.Alloc[int32](tm, 1), f.last())
	})
	f.fails(t, device.ErrInvalid, "overlaps", func(_ context.Context, tm *team.Team) {
		b := team.Alloc[int32](tm, f.workers)
		team.AllToAll(tm, b, b)
	})
	f.fails(t, device.ErrWrongDevice, "Broadcast: source", func(_ context.Context, tm *team.Team) { team.Broadcast(tm, elsewhere.Call(tm), 0) })
	f.fails(t, nil, "there is no root 9", func(_ context.Context, tm *team.Team) { team.Broadcast(tm, team.Alloc[int32](tm, 1), 9) })
	f.fails(t, nil, "there is no operator", func(_ context.Context, tm *team.Team) {
		b := team.Alloc[int32](tm, 1)
		team.AllReduce(tm, 77, b, b)
	})
	f.fails(t, device.ErrLength, "2 elements for a buffer of 1", func(_ context.Context, tm *team.Team) {
		team.Upload(team.Alloc[int32](tm, 1), f.last(), []int32{1, 2})
	})
	f.fails(t, nil, "cannot make 5 groups", nil, team.Groups(5))
	if f.workers == 1 {
		return
	}
	f.fails(t, device.ErrLength, "equal blocks", func(_ context.Context, tm *team.Team) {
		team.ReduceScatter(tm, collective.Sum, team.Alloc[int32](tm, 1), team.Alloc[int32](tm, f.workers+1))
	})
	f.fails(t, device.ErrLength, last, func(_ context.Context, tm *team.Team) {
		team.SendNext(tm, oneLonger(tm, 4), team.Alloc[int32](tm, 4))
	}, team.Groups(f.groups()))
}
