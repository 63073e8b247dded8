package kernel

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/fanfold/fanfold/collective"
	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/internal/elem"
	"github.com/fanfold/fanfold/internal/testenv/need"
	"github.com/fanfold/fanfold/kernel/internal/libm"
	"github.com/fanfold/fanfold/pool"
)

// The digests are those of gcc's AVX2 build. They change with a math function, and never with the
// device: .ci/run also runs this file on arm64.
var sameBitsKernels = []struct{ name, body, digest string }{
	{"every function", everyFunction(), "99cd062cc66188e8"},
	{"across items", `
  double x = log(it.p), a = 0;
  for (int k = 0; k < 32; k++) { x += 0.01 * it.p + 0.1 * ff_normal(&it); a += exp(x) * x - 1 / it.p; }
  it.y[0] = fmax(a / 32, 0);
  ff_tally(it.wide, 0, a * a);`, "f44aaaf443b9ea77"},
	{"inside an item", `
  double u = ff_uniform(&it);
  for (int k = 0; k < it.wide_len; k++) { double f = exp(-u * k * k) * u + sqrt(k / it.p); ff_tally(it.wide, k, f - 1); }
  float s = 0, v = u;
  for (int k = 0; k < it.narrow_len; k++) { float f = tanhf(v * k - 3) / (v + k); ff_tally(it.narrow, k, f); s += f * v; }
  it.y[0] = u, it.y[1] = s;`, "22c62130b1ca1655"},
	{"a walk", `
  for (double w = 1, x = 0; ff_uniform(&it) < 0.9; w *= 0.1) {
    double z = ff_normal(&it);
    x += z * cos(x * it.p);
    if (fabs(x) < 4) ff_tally(it.wide, (int)(5 * x + 20), w * x);
    it.y[0] = x;
  }`, "a811db12300f2d87"},
}

func everyFunction() string {
	body := "double z = ff_normal(&it), u = ff_uniform(&it), x = z * exp(12 * u * u - 2), w = 3 * ff_normal(&it);\n"
	for i, f := range libm.Functions {
		arguments := "x"
		if strings.Contains(f.Prototype, ",") {
			arguments = "x, w"
		}
		body += fmt.Sprintf("it.y[%d] = %s(%s) * u + z;\n", i, f.Name, arguments)
	}
	return body
}

func sameBitsKernel(t *testing.T, body string) *Kernel {
	row := 2
	if strings.Contains(body, "it.y[2]") {
		row = len(libm.Functions)
	}
	return newKernel(t, Spec{Outputs: doubles("y", row), Params: []Param{{"p", Float64}}, Tallies: []Tally{
		{"wide", Float64, []int{40}, collective.Sum}, {"narrow", Float32, []int{40}, collective.Sum},
	}}, "FF_FN void item(ff_item it) {"+body+"\n}")
}

func wantSameBits(t *testing.T, ds []device.Device, batch int) {
	const n = 150
	for _, c := range sameBitsKernels {
		k := sameBitsKernel(t, c.body)
		row := k.fields[0].length
		y, wide, narrow := make([]float64, n*row), make([]float64, 40), make([]float32, 40)
		wideSum, narrowSum := newReducer[float64](t, collective.Sum, 40), newReducer[float32](t, collective.Sum, 40)
		check(t, inBatches(t, ds, n, batch, func(ctx context.Context, l *pool.Lane, lo, hi int) error {
			return k.Run(ctx, l, lo, hi-lo, Slice("y", y[lo*row:hi*row]), Value("p", 1.7), Seed(5), Reducer("wide", wideSum), Reducer("narrow", narrowSum))
		}))
		check(t, errors.Join(wideSum.Finish(t.Context(), wide), narrowSum.Finish(t.Context(), narrow)))
		digest := sha256.Sum256(slices.Concat(elem.Bytes(y), elem.Bytes(wide), elem.Bytes(narrow)))
		if got := fmt.Sprintf("%x", digest[:8]); got != c.digest {
			t.Errorf("%s: the digest is %s, want %s", c.name, got, c.digest)
		}
	}
}

func TestSameBitsInAnyBatching(t *testing.T) {
	for _, batch := range []int{1, 37, 1000} {
		wantSameBits(t, cpus(t, "cpu@2"), batch)
	}
}

func TestSameBitsFromEveryBuild(t *testing.T) {
	if runtime.GOARCH != "amd64" {
		t.Skip("the options are x86-64's")
	}
	// Where the processor has AVX-512, a compiler with no options uses it.
	for _, build := range []string{"gcc -mno-avx512f", "gcc -mno-avx -mno-fma -fno-tree-vectorize", "gcc -DFF__TEST_WIDEST", "clang", "clang -mno-avx512f"} {
		t.Run(build, func(t *testing.T) {
			need.Program(t, strings.Fields(build)[0])
			t.Setenv("CC", build)
			wantSameBits(t, cpus(t, "cpu"), 100)
		})
	}
}

func TestGPUSameBits(t *testing.T) {
	needCompiler(t, device.CPU)
	wantSameBits(t, gpus(t, "cuda:0"), 1000)
	wantSameBits(t, gpus(t, "cpu,cuda:0@2"), 40)
}

// Not every machine can run this code, but any can build it.
func TestAVX512Builds(t *testing.T) {
	needAVX2(t)
	t.Setenv("CC", need.Program(t, "gcc")+" -mavx512f -mavx512dq -mavx512vl -mavx512bw")
	compiler, err := newKernel(t, Spec{}, emptyItem).findToolchain(t.Context())
	check(t, err)
	for _, c := range sameBitsKernels[1:3] {
		k := sameBitsKernel(t, c.body)
		code, err := k.compileCPU(t.Context(), compiler)
		check(t, err)
		if _, err = k.link(t.Context(), compiler, code.Assembly); err != nil || !regexp.MustCompile(`vfmadd\d+pd.*zmm`).MatchString(code.Assembly) {
			t.Errorf("%s: no math in 512-bit vectors (%v)", c.name, err)
		}
	}
}

const multiplyAdds = `FF_FN void item(ff_item it) {
  it.y[0] = it.x[0] * it.x[1] + it.x[2];
  it.y[1] = (float)it.x[0] * (float)it.x[1] - (float)it.x[2];
}`

// The stand-in runs PTX, and a driver may yet fuse it on the way to machine code.
func TestPTXIsNotContracted(t *testing.T) {
	compiler := need.NVRTC(t)
	loose := regexp.MustCompile(`\s(?:(?:add|sub|mul|mad)\.f(?:32|64)|\S+\.(?:approx|full|ftz)\S*)\s`)
	for _, c := range sameBitsKernels {
		ptx, err := sameBitsKernel(t, c.body).PTX()
		check(t, err)
		if found := loose.Find(ptx); found != nil {
			t.Errorf("%s: the PTX has %s, which leaves its rounding open", c.name, found)
		}
	}

	ptxas, nvdisasm := need.Program(t, "ptxas"), need.Program(t, "nvdisasm")
	for _, fast := range []bool{false, true} {
		k, folder := newKernel(t, Spec{Inputs: doubles("x", 3), Outputs: doubles("y", 2), FastMath: fast}, multiplyAdds), t.TempDir()
		ptx, err := k.PTX()
		check(t, err)
		source, assembled, direct := filepath.Join(folder, "k.ptx"), filepath.Join(folder, "ptxas.cubin"), filepath.Join(folder, "nvrtc.cubin")
		check(t, os.WriteFile(source, ptx, 0o644))
		check(t, exec.Command(ptxas, "-arch=sm_90", "-o", assembled, source).Run())
		check(t, k.compileGPU(compiler, true, 80, func(image []byte) { check(t, os.WriteFile(direct, image, 0o644)) }))
		for _, cubin := range []string{assembled, direct} {
			code, err := exec.Command(nvdisasm, cubin).Output()
			check(t, err)
			for instruction, want := range map[string]bool{" DFMA": fast, " FFMA": fast, " DMUL": !fast, " FMUL": !fast} {
				if strings.Contains(string(code), instruction) != want {
					t.Errorf("fast %v, %s: has%s is %v", fast, filepath.Base(cubin), instruction, !want)
				}
			}
		}
	}
}

func TestFastMathFusesOnTheCPU(t *testing.T) {
	needAVX2(t)
	const a, rounded = 1 + 0x1p-30, 1 + 0x1p-29 // a*a is 2^-60 more
	for fast, want := range map[bool]float64{false: 0, true: 0x1p-60} {
		k, y := newKernel(t, Spec{Inputs: doubles("x", 3), Outputs: doubles("y", 2), FastMath: fast}, multiplyAdds), make([]float64, 2)
		check(t, once(t, cpus(t, "cpu"), k, 0, 1, Slice("x", []float64{a, a, -rounded}), Slice("y", y)))
		if y[0] != want {
			t.Errorf("fast %v: got %v, want %v", fast, y[0], want)
		}
	}
}
