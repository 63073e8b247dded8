package main

import (
	"math"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
)

// These match vec's constants of the same names.
const (
	exactGroup = 16
	exactLimit = 0x1p960
)

// emitAddExact writes the kernel of vec.AddExact for one element type.
func emitAddExact(elem string) {
	const notLess = U8(5) // true for a NaN too
	size, load := 8, VMOVUPD
	if elem == "float32" {
		size, load = 4, VCVTPS2PD
	}
	TEXT("avx2AddExactF"+elem[1:], NOSPLIT, "func(limbs [][]float64, xs *"+elem+", lo, hi int, carry *[16]float64) (stop int, carried bool)")
	Pragma("noescape")
	limbs, limbsEnd := sliceBounds("limbs")
	xs, carry := Load(Param("xs"), GP64()), Load(Param("carry"), GP64())
	at, hi := Load(Param("lo"), GP64()), Load(Param("hi"), GP64())
	magnitude, limit := inRegister(splat64(math.MaxInt64)), inRegister(splat64(math.Float64bits(exactLimit)))
	header, limb, carried := GP64(), GP64(), GP8()
	MOVB(U8(0), carried)
	union := func(vs []vector) vector {
		return apply(VORPD, apply(VORPD, vs[0], vs[1]), apply(VORPD, vs[2], vs[3]))
	}

	Label("group")
	var rest, outliers []vector
	for i := range exactGroup / 4 {
		x := apply(load, Mem{Base: xs, Index: at, Scale: uint8(size), Disp: i * 4 * size})
		rest = append(rest, x)
		outliers = append(outliers, apply(VCMPPD, notLess, limit, apply(VANDPD, magnitude, x)))
	}
	found := union(outliers)
	VTESTPD(found, found)
	JNE(LabelRef("done"))
	MOVQ(limbs, header)

	Label("limb")
	MOVQ(Mem{Base: header}, limb)
	LEAQ(Mem{Base: limb, Index: at, Scale: 8}, limb)
	for i, x := range rest {
		// TwoSum: the limb takes the rounded sum, and x becomes its error.
		cell := Mem{Base: limb, Disp: i * vectorBytes}
		a := inRegister(cell)
		sum := apply(VADDPD, x, a)
		VMOVUPD(sum, cell)
		fromX := apply(VSUBPD, a, sum)
		VSUBPD(fromX, x, x)
		VADDPD(apply(VSUBPD, apply(VSUBPD, fromX, sum), a), x, x)
	}
	VPTEST(magnitude, union(rest))
	JEQ(LabelRef("next"))
	ADDQ(U8(sliceHeaderBytes), header)
	CMPQ(header, limbsEnd)
	JNE(LabelRef("limb"))
	for i, x := range rest {
		VMOVUPD(x, Mem{Base: carry, Disp: i * vectorBytes})
	}
	MOVB(U8(1), carried)
	JMP(LabelRef("done"))

	Label("next")
	ADDQ(U8(exactGroup), at)
	CMPQ(at, hi)
	JLT(LabelRef("group"))

	Label("done")
	Store(at, Return("stop"))
	Store(carried, Return("carried"))
	VZEROUPPER()
	RET()
}
