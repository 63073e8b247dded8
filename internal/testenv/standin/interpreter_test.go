package standin

import (
	"math"
	"math/big"
	"math/bits"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"github.com/x448/float16"
)

func equal[T comparable](t *testing.T, got, want []T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("got  %v\nwant %v", got, want)
	}
}

func count(from, n int32) []int32 {
	xs := make([]int32, n)
	for i := range xs {
		xs[i] = from + int32(i)
	}
	return xs
}

func TestMathLibrary(t *testing.T) {
	t.Run("float64", func(t *testing.T) { testMath[float64](t, "math64", 1e-13) })
	t.Run("float32", func(t *testing.T) { testMath[float32](t, "math32", 1e-6) })
}

func testMath[F float32 | float64](t *testing.T, kernel string, tolerance float64) {
	const threads, each = 256, 20
	random := rand.New(rand.NewPCG(1, 2))
	// Large arguments take the trigonometric functions through their slow path.
	in := []F{1e10, 2, 3e20, 0.5, 0, 1, F(math.Inf(1)), 2, F(math.NaN()), 2, -2, 3, 2.5, -1}
	for len(in) < 2*threads {
		in = append(in, F(random.NormFloat64()*8), F(random.NormFloat64()*3))
	}
	out := runSample[F](t, kernel, threads, in, threads*each)
	for i := range threads {
		x, y := float64(in[2*i]), float64(in[2*i+1])
		for j, exact := range []float64{
			math.Exp(x), math.Log(x), math.Sqrt(x), math.Pow(x, y), math.Sin(x), math.Cos(x), math.Tan(x), math.Tanh(x),
			math.Atan2(x, y), math.Erf(x), math.Cbrt(x), math.Log1p(x), math.Expm1(x), math.Mod(x, y), math.Hypot(x, y),
			x / y, math.Floor(x), math.RoundToEven(x), math.Round(x), 1 / math.Sqrt(x),
		} {
			got, want := float64(out[i*each+j]), float64(F(exact))
			near := math.Abs(got-want)/math.Abs(want) <= tolerance
			if got != want && !near && (!math.IsNaN(got) || !math.IsNaN(want)) {
				t.Errorf("function %d of (%v, %v) = %v, want %v", j, x, y, got, want)
			}
		}
	}
}

func TestIntegers(t *testing.T) {
	const threads, each = 256, 22
	random := rand.New(rand.NewPCG(3, 4))
	in := []uint64{0, 0, math.MaxUint64, math.MaxUint64, 1 << 63, 1 << 31}
	for len(in) < 2*threads {
		in = append(in, random.Uint64()>>random.IntN(2), random.Uint64()>>random.IntN(50))
	}
	out := runSample[uint64](t, "integers", threads, in, threads*each)
	for i := range threads {
		a, b := in[2*i], in[2*i+1]
		x, y := int32(a), int32(b)
		high, _ := bits.Mul64(a, b)
		high32, _ := bits.Mul32(uint32(a), uint32(b))
		signed := new(big.Int).Mul(big.NewInt(int64(a)), big.NewInt(int64(b)))
		joined := b<<32 | a&math.MaxUint32
		equal(t, out[i*each:][:each], []uint64{
			a * b, high, uint64(signed.Rsh(signed, 64).Int64()), a / (b | 1), uint64(int64(a) % int64(b|1)),
			uint64(int64(x) * int64(y)), uint64(high32), uint64(x / (y | 1)), uint64(min(x, y)), max(a, b), uint64(x >> (y & 31)),
			a << (b & 63), uint64(bits.OnesCount64(a)), uint64(bits.LeadingZeros32(uint32(a))), bits.Reverse64(a),
			uint64((bits.TrailingZeros64(a) + 1) % 65), uint64(int16(a)), joined << 7 >> 32,
			joined>>56 | joined>>8&0xff00 | joined>>24&0xff0000 | joined<<24&0xff000000,
			a >> 13 & 0x7ff, uint64(max(x>>1, -(x >> 1))), uint64(int64(x)-int64(y)) >> 63,
		})
	}
}

func TestRoundingModes(t *testing.T) {
	const above, huge = 1 + 0x1p-30, 0x1p200
	next := func(x float64) float64 { return math.Nextafter(x, math.Inf(1)) }
	equal(t, runSample[float64](t, "rounding", 4, []float64{above, -above, 2.5, huge}, 32), []float64{
		1, 1 + 0x1p-23, 1, above, next(above), 1, 1, 1,
		-1 - 0x1p-23, -1, -1, -above, next(-above), -1, -2, 0,
		2.5, 2.5, 2.5, 2.5, next(2.5), 2, 2, 2,
		math.MaxFloat32, math.Inf(1), math.MaxFloat32, huge, next(huge), math.MaxInt32, math.MaxInt64, math.MaxUint32,
	})
}

func TestFloat16(t *testing.T) {
	const n = 1 << 16
	var halves []float16.Float16
	var singles []float32
	for i := range n {
		halves = append(halves, float16.Frombits(uint16(i)))
		// Each value's tie with the next, and both sides of it.
		tie := (float16.Frombits(uint16(i)).Float32() + float16.Frombits(uint16(i+1)).Float32()) / 2
		singles = append(singles, tie, math.Nextafter32(tie, 0), math.Nextafter32(tie, 2*tie))
	}
	copy(singles, []float32{0, 65519.996, 65520, -1e30, 1e-30, 0x1p-25})
	for i, got := range runSample[float32](t, "widen", n, halves, n) {
		if h := halves[i]; math.Float32bits(got) != math.Float32bits(h.Float32()) && (!h.IsNaN() || !math.IsNaN(float64(got))) {
			t.Fatalf("%#x widens to %v", i, got)
		}
	}
	for i, got := range runSample[float16.Float16](t, "narrow", 3*n, singles, 3*n) {
		if want := float16.Fromfloat32(singles[i]); got != want && (!got.IsNaN() || !want.IsNaN()) {
			t.Fatalf("%v narrows to %#x, want %#x", singles[i], got.Bits(), want.Bits())
		}
	}
}

func TestBFloat16(t *testing.T) {
	r := newRig(t)
	ptx := strings.ReplaceAll(samples, ".f16", ".bf16") // NVRTC emits these only for newer targets
	singles := upload(r, []uint32{0x3f808000, 0x3f818000, 0xbf808001, 0x7f7fffff, 0x00018000, 0x7f800001})
	halves := upload(r, make([]uint16, 6))
	r.launch(r.kernel(ptx, "narrow"), 6, singles, halves)
	equal(t, download[uint16](r, halves, 6), []uint16{0x3f80, 0x3f82, 0xbf81, 0x7f80, 0x0002, 0x7fff})
	r.launch(r.kernel(ptx, "widen"), 6, halves, singles)
	equal(t, download[uint32](r, singles, 5), []uint32{0x3f800000, 0x3f820000, 0xbf810000, 0x7f800000, 0x00020000})
}

func TestVectors(t *testing.T) {
	equal(t, runSample[float32](t, "swizzle", 2, []float32{1, 2, 3, 4, 5, 6, 7, 8}, 8), []float32{4, 3, 2, 1, 8, 7, 6, 5})
}

func TestStructParameter(t *testing.T) {
	table := struct {
		tag    int8
		values [5]int32
	}{1, [5]int32{10, 20, 30, 40, 50}}
	equal(t, runSample[int32](t, "lookUp", 3, []int32{4, 0, 2}, 3, unsafe.Pointer(&table)), []int32{51, 11, 31})
}

func TestCallsAndVariables(t *testing.T) {
	equal(t, runSample[int32](t, "calls", 2, []int32{9, 2}, 2), []int32{55 + 10 + 5 + 100, 2 + 3 + 7 + 1100})
}

func TestSharedMemoryAndBarriers(t *testing.T) {
	equal(t, runSample[int32](t, "blockSum", 256, count(1, 256), 1), []int32{256 * 257 / 2})
}

func TestWarpOperations(t *testing.T) {
	out := runSample[uint32](t, "warps", 64, count(0, 64), 8*64)
	const odd = 0xaaaaaaaa
	for i := range uint32(64) {
		equal(t, out[8*i:][:8], []uint32{i - min(i%8, 1), i ^ 5, i&^15 + 3, odd, 1 + i/32, 0xf << (i & 28), 10, i & 1 * odd})
	}
}

func TestAtomics(t *testing.T) {
	equal(t, runSample[int64](t, "atomics", 128, count(-10, 128), 5), []int64{int64(math.Float64bits(107 * 64)), -10, 117, 0, 128})
}

func TestKernelFaultsAreSticky(t *testing.T) {
	for name, c := range map[string]struct {
		in   []int32
		code Code
	}{
		"in range":            {[]int32{0, 12}, 0},
		"past the end":        {[]int32{0, 16}, IllegalAddress},
		"before the start":    {[]int32{0, -4}, IllegalAddress},
		"misaligned":          {[]int32{0, 2}, 716},
		"past shared memory":  {[]int32{1, 1000}, IllegalAddress},
		"trap":                {[]int32{2, 0}, LaunchFailed},
		"mismatched barriers": {[]int32{3, 0}, 702},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.launch(r.kernel(samples, "faults"), 2, upload(r, c.in), r.create("cuMemAlloc_v2", 16))
			r.want(c.code, "cuStreamSynchronize", r.stream)
			r.want(c.code, "cuMemAlloc_v2", uintptr(unsafe.Pointer(new(uintptr))), 1)
			r.use(1)
			r.want(c.code, "cuMemAlloc_v2", uintptr(unsafe.Pointer(new(uintptr))), 1)
		})
	}
}

func TestBadPTXIsRefusedByName(t *testing.T) {
	r := newRig(t)
	for _, c := range []struct{ old, replacement, mention string }{
		{"add.s32", "vadd.s32", "unknown instruction vadd.s32"},
		{"add.s32", "add.sideways.s32", "unknown instruction add.sideways.s32"},
		{"%tid.x", "%nobody", "unknown name %nobody"},
		{"sm_70", "sm_90", "cannot run sm_90"},
		{samples, samples[:len(samples)-8], "PTX line"},
		{samples, "not PTX", "expected .version"},
	} {
		ptx := strings.Replace(samples, c.old, c.replacement, 1)
		r.want(invalidPTX, "cuModuleLoadData", uintptr(unsafe.Pointer(new(uintptr))), uintptr(cString(ptx)))
		if _, why := r.Refusals(); !strings.Contains(why, c.mention) {
			t.Errorf("refused with %q, want a mention of %q", why, c.mention)
		}
	}
}

// BenchmarkInterpreter shows what a test can afford: each thread evaluates 20 math functions.
func BenchmarkInterpreter(b *testing.B) {
	const threads = 1024
	r := newRig(b)
	kernel := r.kernel(samples, "math64")
	in, out := upload(r, slices.Repeat([]float64{2.5}, 2*threads)), upload(r, make([]float64, 20*threads))
	for b.Loop() {
		r.launch(kernel, threads, in, out)
		r.ok("cuStreamSynchronize", r.stream)
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*threads), "ns/thread")
}
