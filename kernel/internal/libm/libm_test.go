package libm

import (
	"math"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/fanfold/fanfold/kernel/philox"
)

func named(t *testing.T, name string) subject {
	t.Helper()
	all := subjects()
	i := slices.IndexFunc(all, func(s subject) bool { return s.name == name })
	if i < 0 {
		t.Fatalf("there is no %s", name)
	}
	return all[i]
}

// assembly compiles functions that use the library.
func (b build) assembly(t *testing.T, functions string) string {
	t.Helper()
	path, _ := b.compile(t, forCPU()+functions, "-S")
	text, err := os.ReadFile(path)
	check(t, err)
	return string(text)
}

func TestPrototypesMatchWithoutWarnings(t *testing.T) {
	source := forCPU() + "#include <math.h>\n"
	for _, f := range Functions {
		source += "static inline " + f.Prototype + ";\n__typeof__(" + f.Name + ") *address_of_" + f.Name + " = ff__" + f.Name + ";\n"
	}
	for _, b := range []build{{"gcc"}, {"clang"}} {
		b.compile(t, source, "-fsyntax-only", "-Wall", "-Wextra", "-Wpedantic", "-Werror")
	}
}

func TestNamesAreReserved(t *testing.T) {
	for _, match := range regexp.MustCompile(`(?m)^#\s*(include|line|define \w+)`).FindAllStringSubmatch(Source(), -1) {
		if !strings.HasPrefix(match[1], "define FF__") {
			t.Errorf("the source has %s", match[0])
		}
	}
	// Any other word is free to name a variable, unless the library has declared it or it is C's own.
	path, _ := build{"gcc"}.compile(t, "#define FF_GPU 0\n"+Source(), "-E", "-P")
	text, err := os.ReadFile(path)
	check(t, err)
	taken := strings.Fields("static inline const double float int long void typedef struct union return if else uint32_t uint64_t int64_t")
	var declarations string
	for _, word := range regexp.MustCompile(`\b[A-Za-z]\w*`).FindAllString(string(text), -1) {
		if !strings.HasPrefix(word, "ff__") && !slices.Contains(taken, word) {
			taken, declarations = append(taken, word), declarations+"char "+word+"[3];\n"
		}
	}
	build{"gcc"}.compile(t, forCPU()+declarations, "-fsyntax-only", "-fno-builtin")
}

// Programs rely on these, which an error bound alone does not promise.
func TestExactResults(t *testing.T) {
	results := map[string][][3]float64{ // x, y, and the result
		"exp": {{0, 0, 1}, {1, 0, math.E}}, "log": {{math.E, 0, 1}, {2, 0, math.Ln2}},
		"atan": {{1, 0, math.Pi / 4}}, "atan2": {{1, 1, math.Pi / 4}}, "asin": {{1, 0, math.Pi / 2}}, "acos": {{-1, 0, math.Pi}},
		"sin": {{math.Pi / 2, 0, 1}}, "cos": {{math.Pi, 0, -1}}, "hypot": {{3, 4, 5}, {-5, 12, 13}}, "tanh": {{30, 0, 1}},
	}
	add := func(family string, x, y, result float64) {
		results[family] = append(results[family], [3]float64{x, y, result})
	}
	for n := -126.0; n < 128; n++ {
		power := math.Ldexp(1, int(n))
		add("exp2", n, 0, power)
		add("log2", power, 0, n)
		add("pow", 2, n, power)
		add("pow", n, 3, n*n*n)
		add("pow", n*n, 1.5, math.Abs(n*n*n))
		add("cbrt", n*n*n, 0, n)
	}
	for n := range 11 {
		add("log10", math.Pow10(n), 0, float64(n))
		add("pow", 10, float64(n), math.Pow10(n))
	}
	all := slices.DeleteFunc(subjects(), func(s subject) bool { return results[s.family] == nil || s.name == "logf" })
	inputs, want := make([]points, len(all)), make([][]float64, len(all))
	for i, s := range all {
		for _, r := range results[s.family] {
			if s.single() {
				r[2] = float64(float32(r[2]))
			}
			inputs[i].x, inputs[i].y, want[i] = append(inputs[i].x, r[0]), append(inputs[i].y, r[1]), append(want[i], r[2])
		}
	}
	requireSame(t, all, inputs, plain.evaluate(t, all, inputs), want)
}

func TestSimplePowersAreOneOperation(t *testing.T) {
	all := []subject{named(t, "pow")}
	inputs, want := make([]points, 1), make([][]float64, 1)
	for _, x := range sampleAll(all, 1000, 0)[0].x {
		if x > 0 {
			inputs[0].x, inputs[0].y = append(inputs[0].x, x, x, x, x), append(inputs[0].y, 2, 1, 0.5, -1)
			want[0] = append(want[0], x*x, x, math.Sqrt(x), 1/x)
		}
	}
	requireSame(t, all, inputs, plain.evaluate(t, all, inputs), want)

	needAMD64(t)
	for _, b := range []build{gcc.with(avx2), gcc.with(avx2, "-DFF__BRANCHES=2"), clang.with(avx2)} {
		code := b.assembly(t, "double f(double x) { return ff__pow(x, 2) + ff__pow(x, 0.5) + ff__pow(x, -1) + ff__powf(x, 2); }")
		if strings.Contains(code, "vfmadd") {
			t.Errorf("%v computes a logarithm:\n%s", b, code)
		}
	}
}

func TestSinAndCosShareTheirWork(t *testing.T) {
	needAMD64(t)
	fused := func(expression string) int {
		loop := "void f(double *x) { for (int i = 0; i < 256; i++) x[i] = " + expression + "; }"
		return strings.Count(gcc.with(avx2).assembly(t, loop), "\tvf")
	}
	if one, both := fused("ff__sin(x[i])"), fused("ff__sin(x[i]) * ff__cos(x[i])"); both != one || one == 0 {
		t.Errorf("sin has %d fused operations, and with cos %d", one, both)
	}
}

func TestNormalsMatchPhilox(t *testing.T) {
	all := []subject{named(t, "normal0"), named(t, "normal1")}
	var uniforms points
	want := make([][]float64, 2)
	for index := range 100_000 {
		s := philox.New(7, index)
		twin := s
		uniforms.x, uniforms.y = append(uniforms.x, s.Uniform()), append(uniforms.y, s.Uniform())
		want[0], want[1] = append(want[0], twin.Normal()), append(want[1], twin.Normal())
	}
	inputs := []points{uniforms, uniforms}
	requireSame(t, all, inputs, native("gcc").evaluate(t, all, inputs), want)
}
