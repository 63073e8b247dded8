package vec

func reduceBytes(op Op, t DType, dsts, srcs [][]byte, lo, hi int) {
	reducePortable(op, t, dsts, srcs, lo, hi)
}
