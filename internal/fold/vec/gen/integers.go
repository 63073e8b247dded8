package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
)

// integerReductions leaves out the 64-bit means, which need a 128-bit division,
// and unsigned sums and products, which have the same bits as signed ones.
func integerReductions() []reduction {
	simple := func(op, dtype string, instruction func(...Op)) reduction {
		r := plain(op, dtype)
		r.combine = into(instruction)
		return r
	}
	return []reduction{
		simple("Sum", "Int8", VPADDB), simple("Sum", "Int32", VPADDD), simple("Sum", "Int64", VPADDQ),
		product8(), simple("Product", "Int32", VPMULLD), product64(),
		simple("Min", "Int8", VPMINSB), simple("Min", "Uint8", VPMINUB),
		simple("Max", "Int8", VPMAXSB), simple("Max", "Uint8", VPMAXUB),
		simple("Min", "Int32", VPMINSD), simple("Min", "Uint32", VPMINUD),
		simple("Max", "Int32", VPMAXSD), simple("Max", "Uint32", VPMAXUD),
		extreme64("Min", "Int64"), extreme64("Min", "Uint64"),
		extreme64("Max", "Int64"), extreme64("Max", "Uint64"),
		mean8("Int8", VPMOVSXBD), mean8("Uint8", VPMOVZXBD),
		mean32("Int32"), mean32("Uint32"),
	}
}

// product8 multiplies even and odd bytes apart, as the low bytes of 16-bit lanes.
func product8() reduction {
	return reduction{
		op: "Product", dtype: "Int8", width: 2, combine: into(VPMULLW),
		load: func(m Mem) []Op {
			v := inRegister(m)
			return []Op{v, apply(VPSRLW, U8(8), v)}
		},
		finish: func(acc []vector) vector {
			VPAND(splat32(0x00FF00FF), acc[0], acc[0])
			VPOR(apply(VPSLLW, U8(8), acc[1]), acc[0], acc[0])
			return acc[0]
		},
	}
}

// product64 multiplies in 32-bit halves.
func product64() reduction {
	r := plain("Product", "Int64")
	r.combine = func(x Op, acc vector) {
		v := inRegister(x)
		cross := apply(VPMULUDQ, apply(VPSRLQ, U8(32), v), acc)
		VPADDQ(apply(VPMULUDQ, apply(VPSRLQ, U8(32), acc), v), cross, cross)
		VPMULUDQ(v, acc, acc)
		VPADDQ(apply(VPSLLQ, U8(32), cross), acc, acc)
	}
	return r
}

func extreme64(op, dtype string) reduction {
	r := plain(op, dtype)
	r.combine = func(x Op, acc vector) {
		v, greater := inRegister(x), YMM()
		VPCMPGTQ(acc, v, greater)
		if op == "Max" {
			VBLENDVPD(greater, v, acc, acc)
		} else {
			VBLENDVPD(greater, acc, v, acc)
		}
	}
	if dtype == "Uint64" {
		r.flip(splat64(1 << 63)) // the comparison is signed
	}
	return r
}

// The means sum and divide in floating point. Up to vec's maxMeanSources the sum
// is exact, and the rounded quotient cannot reach the next integer.

func mean8(dtype string, widen func(...Op)) reduction {
	r := reduction{op: "Mean", dtype: dtype, width: 4, combine: into(VPADDD)}
	r.load = func(m Mem) (quarters []Op) {
		for at := 0; at < vectorBytes; at += 8 {
			quarters = append(quarters, apply(widen, m.Offset(at)))
		}
		return quarters
	}
	r.finish = func(acc []vector) vector {
		for _, v := range acc {
			VCVTTPS2DQ(v, v)
			VPAND(splat32(0xFF), v, v)
		}
		v := apply(VPACKUSWB, apply(VPACKUSDW, acc[3], acc[2]), apply(VPACKUSDW, acc[1], acc[0]))
		// Packing works within 128-bit lanes; interleave their 32-bit groups.
		VPERMQ(U8(0xD8), v, v)
		VPSHUFD(U8(0xD8), v, v)
		return v
	}
	r.divide(false)
	r.before(func(acc vector) { VCVTDQ2PS(acc, acc) })
	return r
}

// mean32 shifts unsigned elements down by 2^31, since the conversions are
// signed, and so rounds their mean down and not toward zero.
func mean32(dtype string) reduction {
	const roundDown = U8(9)
	unsigned := dtype == "Uint32"
	r := reduction{op: "Mean", dtype: dtype, width: 2, combine: into(VADDPD)}
	r.load = func(m Mem) (halves []Op) {
		for at := 0; at < vectorBytes; at += vectorBytes / 2 {
			var half Op = m.Offset(at)
			if unsigned {
				x := XMM()
				VMOVDQU(half, x)
				VPXOR(splat32(1<<31), x, x)
				half = x
			}
			halves = append(halves, apply(VCVTDQ2PD, half))
		}
		return halves
	}
	r.finish = func(acc []vector) vector {
		for _, v := range acc {
			if unsigned {
				VROUNDPD(roundDown, v, v)
			}
			VCVTTPD2DQY(v, v.AsX())
		}
		v := joinLowHalves(acc)
		if unsigned {
			VPXOR(splat32(1<<31), v, v)
		}
		return v
	}
	r.divide(true)
	return r
}
