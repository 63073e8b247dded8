package tally

import (
	"github.com/fanfold/fanfold/internal/elem"
	"github.com/fanfold/fanfold/internal/fold/fused"
	"github.com/fanfold/fanfold/internal/fold/vec"
	"github.com/fanfold/fanfold/internal/hostpool"
)

// joinHalves combines half-precision partials with the float32 accumulators that GPUs made of
// theirs, so that the result is rounded once.
func joinHalves(pass fused.Pass, dst []byte, halves, accumulators [][]byte) {
	const block = 8 << 10
	out := elem.View[uint16](dst)
	hostpool.For((len(out)+block-1)/block, func(b int) {
		lo, hi := b*block, min((b+1)*block, len(out))
		var srcs [][]byte
		for _, partial := range halves {
			wide := make([]float32, hi-lo)
			pass.Type.Widen(wide, elem.View[uint16](partial)[lo:hi])
			srcs = append(srcs, elem.Bytes(wide))
		}
		for _, wide := range accumulators {
			srcs = append(srcs, wide[4*lo:4*hi])
		}
		vec.Reduce(pass.Op, elem.Float32, srcs[:1], srcs)
		pass.Type.Narrow(out[lo:hi], elem.View[float32](srcs[0]))
	})
}
