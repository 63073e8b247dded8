package spread

import (
	"context"

	"github.com/fanfold/fanfold/cluster"
	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/internal/elem"
	"github.com/fanfold/fanfold/internal/fold/exact"
	"github.com/fanfold/fanfold/internal/fold/tally"
)

// FuseUnrounded is Fuse for a float sum that has more to be added to it.
func (g *Group) FuseUnrounded(ctx context.Context, t *tally.Tally) (*exact.Sum, error) {
	patient, leave, err := g.enter(ctx)
	if err != nil {
		return nil, err
	}
	defer leave()
	if _, err := g.beginFuse(ctx, patient, t, nil); err != nil {
		return nil, err
	}
	return g.fuseDigits(ctx, patient, t)
}

// fuseDigits reduces each plane that any rank has. Carried digits leave room for 2^23 ranks.
func (g *Group) fuseDigits(ctx, patient context.Context, t *tally.Tally) (*exact.Sum, error) {
	sum, err := t.FinishUnrounded(ctx)
	var buffer device.Buffer[byte]
	if err == nil {
		sum.Carry()
		if buffer, err = device.Alloc[byte](g.stream.Device(), 8*sum.Len); err == nil {
			defer buffer.Free() //nolint:errcheck // the result does not depend on it
		}
	}
	if _, _, err := g.begin(patient, err); err != nil {
		return nil, err
	}

	const rest, inexact = exact.Planes, exact.Planes + 1
	anyRank := []bool{rest: sum.Rest != nil, inexact: sum.Inexact}
	for p, digits := range sum.Digits {
		anyRank[p] = digits != nil
	}
	if err := cluster.AllReduce(patient, g.comm, cluster.Or, anyRank, anyRank); err != nil {
		return nil, err
	}
	sum.Inexact = anyRank[inexact]
	for p := range sum.Digits {
		if anyRank[p] {
			if err := fusePlane(patient, g, &sum.Digits[p], sum.Len, buffer); err != nil {
				return nil, err
			}
		}
	}
	if anyRank[rest] {
		err = fusePlane(patient, g, &sum.Rest, sum.Len, buffer)
	}
	return sum, err
}

// fusePlane is a collective that sums a plane of n bins, which is nil on a rank that has none.
func fusePlane[T int64 | float64](ctx context.Context, g *Group, plane *[]T, n int, buffer device.Buffer[byte]) error {
	if *plane == nil {
		*plane = make([]T, n)
	}
	g.stream.Watch(ctx)
	err := device.Upload(g.stream, buffer, elem.Bytes(*plane))
	if err == nil {
		err = g.stream.Sync(ctx)
	}
	if _, _, err := g.begin(ctx, err); err != nil {
		return err
	}
	dtype := elem.TypeOf[T]()
	return g.allReduce(ctx, elem.Sum, dtype, elem.Bytes(*plane), buffer)
}
