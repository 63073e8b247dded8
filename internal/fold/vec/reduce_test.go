package vec

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/x448/float16"

	"github.com/fanfold/fanfold/internal/elem"
)

func eachPair(t *testing.T, test func(*testing.T, elem.Op, elem.Type)) {
	for _, dtype := range Types {
		for _, op := range Ops {
			t.Run(fmt.Sprint(dtype, "/", op), func(t *testing.T) { test(t, op, dtype) })
		}
	}
}

func encode(t elem.Type, bits uint64) []byte {
	return binary.LittleEndian.AppendUint64(nil, bits)[:t.Size()]
}

func decode(t elem.Type, b []byte) uint64 {
	var word [8]byte
	copy(word[:], b[:t.Size()])
	return binary.LittleEndian.Uint64(word[:])
}

func fromFloat(t elem.Type, x float64) uint64 {
	switch {
	case x != x:
		return t.NaN()
	case t == elem.Float16:
		return uint64(elem.ToF16(float32(x)))
	case t == elem.BFloat16:
		return uint64(elem.ToBF16(float32(x)))
	case t == elem.Float32:
		return uint64(math.Float32bits(float32(x)))
	}
	return math.Float64bits(x)
}

func toFloat(t elem.Type, bits uint64) float64 {
	switch t {
	case elem.Float16:
		return float64(float16.Float16(bits).Float32())
	case elem.BFloat16:
		return float64(elem.BF16(bits).Float32())
	case elem.Float32:
		return float64(math.Float32frombits(uint32(bits)))
	}
	return math.Float64frombits(bits)
}

// reference reduces one element, by other means than the package does.
func reference(op elem.Op, t elem.Type, xs []uint64) uint64 {
	if t.IsFloat() {
		acc := toFloat(t, xs[0])
		for _, bits := range xs[1:] {
			x := toFloat(t, bits)
			if acc != acc || x != x {
				return t.NaN()
			}
			acc = [...]float64{elem.Sum: acc + x, elem.Mean: acc + x, elem.Product: acc * x, elem.Min: math.Min(acc, x), elem.Max: math.Max(acc, x)}[op]
			if t != elem.Float64 {
				acc = float64(float32(acc))
			}
		}
		if op == elem.Mean {
			acc /= float64(len(xs))
		}
		return fromFloat(t, acc)
	}
	unused := 64 - 8*t.Size()
	var acc *big.Int
	for _, bits := range xs {
		x := new(big.Int).SetUint64(bits)
		if t == elem.Int8 || t == elem.Int32 || t == elem.Int64 {
			x.SetInt64(int64(bits<<unused) >> unused)
		}
		switch {
		case acc == nil, op == elem.Min && x.Cmp(acc) < 0, op == elem.Max && x.Cmp(acc) > 0:
			acc = x
		case op == elem.Sum, op == elem.Mean:
			acc.Add(acc, x)
		case op == elem.Product:
			acc.Mul(acc, x)
		}
	}
	if op == elem.Mean {
		acc.Quo(acc, big.NewInt(int64(len(xs))))
	}
	return acc.And(acc, new(big.Int).SetUint64(math.MaxUint64>>unused)).Uint64()
}

// randomBits favours zeros, subnormals, infinities, NaNs and the ends of the
// range, or, when tame, values that round and cancel.
func randomBits(rng *rand.Rand, t elem.Type, tame bool) uint64 {
	sign := uint64(rng.IntN(2)) << (8*t.Size() - 1)
	switch {
	case tame && t.IsFloat():
		return fromFloat(t, rng.NormFloat64())
	case tame:
		return rng.Uint64() | 1
	}
	top := elem.Min.Identity(t)
	return sign ^ [...]uint64{0, 0, 0, 1, 3, top - 1, top, top + 1, rng.Uint64(), rng.Uint64()}[rng.IntN(10)]
}

// checkRandomReductions compares whole arenas, so it also sees any stray write.
func checkRandomReductions(t *testing.T, op elem.Op, dtype elem.Type) {
	rng, size := rand.New(rand.NewPCG(uint64(op), uint64(dtype))), dtype.Size()
	for trial := range 24 {
		n, k := rng.IntN(900/size), 1+trial%17
		pitch := (n*size/64 + 3) * 64
		arena := bytes.Repeat([]byte{0xA5}, (k+3)*pitch)
		starts := make([]int, k+3)
		for i := range starts {
			starts[i] = i*pitch + 32 + [...]int{0, 3 * size, rng.IntN(64)}[trial%3]
		}
		var dsts, srcs [][]byte
		for _, start := range starts[:k] {
			srcs = append(srcs, arena[start:][:n*size])
			for i := range n {
				copy(arena[start+i*size:], encode(dtype, randomBits(rng, dtype, i%2 == trial%2)))
			}
		}
		lo, hi := 0, n
		if trial%4 == 0 {
			lo, hi = rng.IntN(n/4+1), n-rng.IntN(n/4+1)
		}
		want, targets := slices.Clone(arena), rng.Perm(k + 3)[:1+rng.IntN(3)]
		for i := lo; i < hi; i++ {
			var xs []uint64
			for _, src := range srcs {
				xs = append(xs, decode(dtype, src[i*size:]))
			}
			result := encode(dtype, reference(op, dtype, xs))
			for _, target := range targets {
				copy(want[starts[target]+i*size:], result)
			}
		}
		for _, target := range targets {
			dsts = append(dsts, arena[starts[target]:][:n*size])
		}
		ReduceRange(op, dtype, dsts, srcs, lo, hi)
		if bytes.Equal(arena, want) {
			continue
		}
		for i := range arena {
			if arena[i] != want[i] {
				t.Fatalf("trial %d, %d sources, elements %d to %d: byte %d of buffer %d is %#x, want %#x",
					trial, k, lo, hi, i-starts[i/pitch], i/pitch, arena[i], want[i])
			}
		}
	}
}

func TestReduceMatchesReference(t *testing.T) { eachPair(t, checkRandomReductions) }

func TestRules(t *testing.T) {
	for _, c := range []struct {
		rule string
		op   elem.Op
		t    elem.Type
		xs   []uint64
		want uint64
	}{
		{"2048+1+1 rounds once", elem.Sum, elem.Float16, []uint64{0x6800, 0x3C00, 0x3C00}, 0x6801},
		{"256+1+1 rounds once", elem.Sum, elem.BFloat16, []uint64{0x4380, 0x3F80, 0x3F80}, 0x4381},
		{"257 ties down", elem.Sum, elem.BFloat16, []uint64{0x4380, 0x3F80}, 0x4380},
		{"259 ties up", elem.Sum, elem.BFloat16, []uint64{0x4381, 0x3F80}, 0x4382},
		{"the sum is not narrowed first", elem.Mean, elem.Float16, []uint64{0x7BFF, 0x7BFF}, 0x7BFF},
		{"rank order", elem.Sum, elem.Float32, []uint64{0x4B800000, 0x3F800000, 0xCB800000}, 0},
		{"-0 survives", elem.Sum, elem.Float32, []uint64{1 << 31, 1 << 31}, 1 << 31},
		{"-0 is lower", elem.Min, elem.Float64, []uint64{0, 1 << 63, 0}, 1 << 63},
		{"+0 is higher", elem.Max, elem.Float16, []uint64{1 << 15, 0, 1 << 15}, 0},
		{"NaN beats infinity", elem.Max, elem.Float32, []uint64{0xFF800001, 0x7F800000}, 0x7FC00000},
		{"a lone NaN is canonical", elem.Sum, elem.BFloat16, []uint64{0xFFFF}, 0x7FC0},
		{"inf-inf is canonical", elem.Sum, elem.Float64, []uint64{0x7FF0 << 48, 0xFFF0 << 48}, 0x7FF8 << 48},
		{"subnormals stay", elem.Sum, elem.Float32, []uint64{1, 2}, 3},
		{"wraps", elem.Sum, elem.Int8, []uint64{127, 1}, 128},
		{"-3/2 is -1", elem.Mean, elem.Int8, []uint64{0xFF, 0xFE}, 0xFF},
		{"no overflow", elem.Mean, elem.Uint64, []uint64{math.MaxUint64, math.MaxUint64 - 1}, math.MaxUint64 - 1},
		{"no overflow", elem.Mean, elem.Int64, []uint64{1 << 63, 1 << 63, 1 << 63}, 1 << 63},
		{"just under an integer", elem.Mean, elem.Uint8, append(slices.Repeat([]uint64{255}, 1<<15-2), 254), 254},
		{"just under an integer", elem.Mean, elem.Uint8, append(slices.Repeat([]uint64{255}, 1<<17+9), 254), 254},
		{"just under an integer", elem.Mean, elem.Int32, append(slices.Repeat([]uint64{1<<31 - 1}, 1<<15-2), 1<<31-2), 1<<31 - 2},
	} {
		n := 264 / c.t.Size() // a vector chunk and a tail
		var srcs [][]byte
		for _, x := range c.xs {
			srcs = append(srcs, bytes.Repeat(encode(c.t, x), n))
		}
		Reduce(c.op, c.t, srcs[:1], srcs)
		if !bytes.Equal(srcs[0], bytes.Repeat(encode(c.t, c.want), n)) {
			t.Errorf("%v %v, %s: got % x, want %#x", c.t, c.op, c.rule, srcs[0], c.want)
		}
	}
}

func TestIdentityChangesNothing(t *testing.T) {
	eachPair(t, func(t *testing.T, op elem.Op, dtype elem.Type) {
		if op == elem.Mean {
			op = elem.Sum
		}
		rng := rand.New(rand.NewPCG(1, 1))
		for range 100 {
			x := decode(dtype, encode(dtype, randomBits(rng, dtype, false)))
			if dtype.IsFloat() && op == elem.Sum && toFloat(dtype, x) == 0 {
				continue
			}
			if got := reference(op, dtype, []uint64{op.Identity(dtype), x}); got != reference(op, dtype, []uint64{x}) {
				t.Fatalf("%#x became %#x", x, got)
			}
		}
	})
}

func TestLongBuffersAllocateNothing(t *testing.T) {
	a, sum := make([]int32, 200_003), make([]int32, 200_003)
	for i := range a {
		a[i] = int32(i)
	}
	if n := testing.AllocsPerRun(2, func() {
		Reduce(elem.Sum, elem.Int32, [][]byte{elem.Bytes(sum)}, [][]byte{elem.Bytes(a), elem.Bytes(a)})
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
	for i, x := range sum {
		if x != int32(2*i) {
			t.Fatalf("element %d is %d", i, x)
		}
	}
}

func TestUnequalLengthsPanic(t *testing.T) {
	defer func() {
		if recover() == nil {
			t.Error("no panic")
		}
	}()
	Reduce(elem.Sum, elem.Uint8, [][]byte{make([]byte, 256, 512)}, [][]byte{make([]byte, 512)})
}
