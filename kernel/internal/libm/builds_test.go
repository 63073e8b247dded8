package libm

import (
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/cpu"

	"github.com/fanfold/fanfold/internal/testenv/need"
)

const crossGCC = "aarch64-linux-gnu-gcc"

var (
	gcc   = build{"gcc", "-fopt-info-vec-optimized", "-fno-ipa-icf"} // or lround and llround have one report
	clang = build{"clang", "-Rpass=loop-vectorize"}

	avx2   = []string{"-march=haswell"}
	avx512 = []string{"-march=skylake-avx512", "-mprefer-vector-width=512"}
)

func (b build) with(unit []string, options ...string) build { return slices.Concat(b, unit, options) }

func needAMD64(t *testing.T) {
	t.Helper()
	if runtime.GOARCH != "amd64" {
		t.Skip("builds for x86-64")
	}
}

var vectorised = regexp.MustCompile(`(?m)^(\w+):1:\d+: (optimized: loop vectorized|remark: vectorized loop)`)

func requireVectorised(t *testing.T, all []subject, log string) {
	t.Helper()
	done := map[string]bool{}
	for _, match := range vectorised.FindAllStringSubmatch(log, -1) {
		done[match[1]] = true
	}
	for _, s := range all {
		if !done[s.name] {
			t.Errorf("the loop with %s stays scalar", s.name)
		}
	}
}

func TestBuildsVectoriseAndAgree(t *testing.T) {
	t.Parallel()
	needAMD64(t)
	all := subjects()
	inputs := sampleAll(all, 4000, 0)
	want := plain.evaluate(t, all, inputs)
	hasAVX2, hasAVX512 := cpu.X86.HasAVX2 && cpu.X86.HasFMA, cpu.X86.HasAVX512DQ && cpu.X86.HasAVX512VL
	for name, c := range map[string]struct {
		build
		runs, arm bool
	}{
		"gcc AVX2":           {build: gcc.with(avx2), runs: hasAVX2},
		"gcc AVX2, branches": {build: gcc.with(avx2, "-DFF__BRANCHES=2"), runs: hasAVX2},
		"gcc AVX-512":        {build: gcc.with(avx512), runs: hasAVX512},
		"clang AVX2":         {build: clang.with(avx2), runs: hasAVX2},
		"clang AVX-512":      {build: clang.with(avx512), runs: hasAVX512},
		"gcc arm64":          {build: build{crossGCC}.with(gcc[1:], "-static"), arm: true},
		"clang arm64":        {build: clang.with(nil, "--target=aarch64-linux-gnu", "-static"), arm: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var command []string
			if c.arm {
				need.Program(t, crossGCC) // clang links with its libraries too
				command = append(command, need.Program(t, "qemu-aarch64"))
			}
			program, log := c.evaluator(t, all)
			if name != "clang arm64" { // which finds two lanes not worth it for pow
				requireVectorised(t, all, log)
			}
			if c.runs || c.arm {
				requireSame(t, all, inputs, ask(t, inputs, 1, append(command, program)...), want)
			}
		})
	}
}

// nest is a loop over items. The inner loop carries x from turn to turn, so only the outer can vectorise.
const nest = `
#define NEST(name, T, R, call) \
  void nest_##name(T *restrict out, const T *restrict in, const T *restrict tape) { \
    _Pragma("omp simd") for (int lane = 0; lane < 32; lane++) { \
      T x = in[lane], y = in[32 + lane], sum = 0; \
      OUTSIDE(x = call); \
      for (int k = 0; k < 64; k++) x += tape[k * 32 + lane], sum += call; \
      x = sum; \
      OUTSIDE(x = call); \
      out[lane] = x; \
    } \
  }
`

func TestOuterLoopsVectorise(t *testing.T) {
	t.Parallel()
	needAMD64(t)
	floating := slices.DeleteFunc(subjects(), func(s subject) bool { return s.result != s.argument })
	branches := func(s subject) bool { return slices.Contains([]string{"sin", "cos", "tan"}, s.family) }
	periodic := slices.DeleteFunc(slices.Clone(floating), func(s subject) bool { return !branches(s) })
	others := slices.DeleteFunc(floating, branches)
	const inside, around = "-DOUTSIDE(statement)=", "-DOUTSIDE(statement)=statement"
	for unit, options := range map[string][]string{"AVX2": avx2, "AVX-512": avx512} {
		t.Run(unit, func(t *testing.T) {
			t.Parallel()
			for _, c := range []struct {
				build
				subjects []subject
			}{
				{gcc.with(options, around), others},
				{gcc.with(options, inside), periodic},
				{gcc.with(options, around, "-DFF__BRANCHES=0"), periodic[:2]},
			} {
				_, log := c.compile(t, forCPU()+nest+expansions("NEST", c.subjects), "-fopenmp-simd", "-S")
				requireVectorised(t, c.subjects, log)
			}
		})
	}
}

// Functions leaves these to the compilers.
func TestOtherRoundingVectorises(t *testing.T) {
	t.Parallel()
	needAMD64(t)
	var builtins []subject
	source := forCPU()
	for _, name := range []string{"floor", "ceil", "trunc", "rint", "nearbyint"} {
		builtins = append(builtins, subject{name: name, argument: "double", result: "double"}, subject{name: name + "f", argument: "float", result: "float"})
		source += strings.ReplaceAll("#define ff__NAME __builtin_NAME\n#define ff__NAMEf __builtin_NAMEf\n", "NAME", name)
	}
	source += listing(builtins) + testdata(t, "evaluate.c") + expansions("LOOP", builtins)
	for _, compiler := range []build{gcc, clang} {
		_, log := compiler.with(avx2).compile(t, source, "-S")
		requireVectorised(t, builtins, log)
	}
}
