package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
)

// Immediate operands.
const (
	unordered   = U8(3)
	nearestEven = U8(0)
)

func floatReduction(op, dtype string) reduction {
	r := plain(op, dtype)
	add, mul, minimum, compare, blend := VADDPS, VMULPS, VMINPS, VCMPPS, VBLENDVPS
	nan, sign := splat32(0x7FC0<<16), splat32(1<<31)
	switch dtype {
	case "Float64":
		add, mul, minimum, compare, blend = VADDPD, VMULPD, VMINPD, VCMPPD, VBLENDVPD
		nan, sign = splat64(0x7FF8<<48), splat64(1<<63)
	case "Float16":
		r.width, r.load, r.finish = 2, loadFloat16, finishFloat16
	case "BFloat16":
		r.width, r.load, r.finish = 2, loadBFloat16, finishBFloat16
	}
	// The canonical NaN of float32 narrows to that of either half type.
	r.before(func(acc vector) { blend(apply(compare, unordered, acc, acc), nan, acc, acc) })

	// The instruction returns its second operand for a NaN or two zeros. The OR
	// of both orders is a NaN if either is, and prefers -0.
	least := func(x Op, acc vector) {
		v := inRegister(x)
		other := apply(minimum, acc, v)
		minimum(v, acc, acc)
		VORPS(other, acc, acc)
	}
	switch op {
	case "Sum":
		r.combine = into(add)
	case "Product":
		r.combine = into(mul)
	case "Min":
		r.combine = least
	case "Max":
		r.combine = least
		r.flip(sign)
	case "Mean":
		r.combine = into(add)
		r.divide(dtype == "Float64")
	}
	return r
}

func loadFloat16(m Mem) []Op {
	return []Op{apply(VCVTPH2PS, m), apply(VCVTPH2PS, m.Offset(vectorBytes/2))}
}

func finishFloat16(acc []vector) vector {
	for _, v := range acc {
		VCVTPS2PH(nearestEven, v, v.AsX())
	}
	return joinLowHalves(acc)
}

func joinLowHalves(v []vector) vector {
	VINSERTI128(U8(1), v[1].AsX(), v[0], v[0])
	return v[0]
}

// loadBFloat16 separates even and odd elements, which needs no shuffle.
func loadBFloat16(m Mem) []Op {
	v := inRegister(m)
	return []Op{apply(VPSLLD, U8(16), v), apply(variadic(VPAND), splat32(0xFFFF0000), v)}
}

func finishBFloat16(acc []vector) vector {
	for _, v := range acc {
		odd := apply(VPSRLD, U8(16), v)
		VPAND(splat32(1), odd, odd)
		VPADDD(splat32(0x7FFF), v, v)
		VPADDD(odd, v, v)
	}
	VPSRLD(U8(16), acc[0], acc[0])
	VPBLENDW(U8(0xAA), acc[1], acc[0], acc[0])
	return acc[0]
}
