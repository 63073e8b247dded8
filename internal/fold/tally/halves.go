package tally

import (
	"github.com/x448/float16"

	"github.com/fanfold/fanfold/internal/elem"
	"github.com/fanfold/fanfold/internal/fold/fused"
	"github.com/fanfold/fanfold/internal/fold/vec"
	"github.com/fanfold/fanfold/internal/hostpool"
)

// joinHalves combines half-precision partials with the float32 accumulators that GPUs made of
// theirs, so that the result is rounded once.
func joinHalves(pass fused.Pass, dst []byte, halves, accumulators [][]byte) {
	widen := func(h uint16) float32 { return float16.Frombits(h).Float32() }
	round := func(f float32) uint16 { return uint16(elem.ToF16(f)) }
	if pass.Type == elem.BFloat16 {
		widen = func(h uint16) float32 { return elem.BF16(h).Float32() }
		round = func(f float32) uint16 { return uint16(elem.ToBF16(f)) }
	}
	const block = 8 << 10
	out := elem.View[uint16](dst)
	hostpool.For((len(out)+block-1)/block, func(b int) {
		lo, hi := b*block, min((b+1)*block, len(out))
		var srcs [][]byte
		for _, partial := range halves {
			wide := make([]float32, hi-lo)
			for i, h := range elem.View[uint16](partial)[lo:hi] {
				wide[i] = widen(h)
			}
			srcs = append(srcs, elem.Bytes(wide))
		}
		for _, wide := range accumulators {
			srcs = append(srcs, wide[4*lo:4*hi])
		}
		vec.Reduce(pass.Op, elem.Float32, srcs[:1], srcs)
		for i, f := range elem.View[float32](srcs[0]) {
			out[lo+i] = round(f)
		}
	})
}
