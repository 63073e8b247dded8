package kernel

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/internal/testenv/need"
)

// wantValues evaluates C expressions in an item whose index, i, is 3.
func wantValues(t *testing.T, ds []device.Device, preamble string, want map[string]float64) {
	t.Helper()
	var expressions []string
	var body strings.Builder
	for e := range want {
		fmt.Fprintf(&body, "  it.y[%d] = %s;\n", len(expressions), e)
		expressions = append(expressions, e)
	}
	k := newKernel(t, Spec{Outputs: doubles("y", len(want))},
		preamble+"\nFF_FN void item(ff_item it) {\n  int64_t i = it.index;\n"+body.String()+"}")
	y := make([]float64, len(want))
	check(t, once(t, ds, k, 3, 1, Slice("y", y)))
	for i, e := range expressions {
		if !(math.Abs(y[i]-want[e]) <= 1e-14*math.Abs(want[e])) {
			t.Errorf("%s = %v, want %v", e, y[i], want[e])
		}
	}
}

// C converts the arguments of a math function to double, where C++ would look for an overload.
func testCLibrary(t *testing.T, ds []device.Device) {
	wantValues(t, ds, `#include <string.h>
#include <assert.h>
#include "stdio.h"
#include "math.h"
FF_FN double copied(double x) { double y; memset(&y, 0, sizeof y); memcpy(&y, &x, sizeof y); return y; }
typedef struct { char a; double b; } pair;`, map[string]float64{
		"sqrt(2)":                    math.Sqrt2,
		"log(i)":                     math.Log(3),
		"exp(40.0f * i)":             math.Exp(120),
		"pow(10.0f * i, 30)":         math.Pow(30, 30),
		"pow(i, 2)":                  9,
		"fmin(i, 2.5f)":              2.5,
		"fma(i, 2, 0.5f)":            6.5,
		"abs(0.5 - i)":               2.5,
		"abs(0.5f - i)":              2.5,
		"abs(i - 5000000000)":        4999999997,
		"abs(1 - (int)i)":            2,
		"isinf(-INFINITY * i)":       1,
		"signbit(-1.0f * i)":         1,
		"signbit(-1.0 * i)":          1,
		"copied(i)":                  3,
		"LONG_MIN":                   math.MinInt64,
		"SIZE_MAX":                   math.MaxUint64,
		"USHRT_MAX + CHAR_BIT":       65543,
		"DBL_MANT_DIG + FLT_DIG":     59,
		"HUGE_VALF > FLT_MAX":        1,
		"sizeof(uintptr_t)":          8,
		"(double)offsetof(pair, b)":  8,
		"(double)(ptrdiff_t)(1 - i)": -2,
	})
}

func testCUDANamesAreFree(t *testing.T, ds []device.Device) {
	wantValues(t, ds, `
typedef struct { double x, y, z; } double3;
static const double y1 = 2, warpSize = 5;
FF_FN double max(double a, double b) { return a > b ? a : b; }
FF_FN double rsqrt(double x) { return -x; }
FF_FN double norm(double x) { double3 v = {x, 0, 0}; return v.x; }`, map[string]float64{
		"max(1.5, i)": 3, "rsqrt(i)": -3, "norm(i) + y1 + warpSize": 10,
	})
}

func testOwnNamesAreFree(t *testing.T, ds []device.Device) {
	wantValues(t, ds, `#include <math.h>
#define FF_PLANES 2
typedef struct { double exp, log; } ff_sum;
FF_FN double ff_exp(double x) { ff_sum s = {x, 1}; return s.exp + s.log; }
FF_FN double ff_count(double round) { double sin = round; return sin; }
FF_FN double at(double (*f)(double), double x) { return f(x); }`, map[string]float64{
		"ff_exp(i)": 4, "ff_count(i) * FF_PLANES": 6, "at(exp, i)": math.Exp(3),
	})
}

func testOwnMathFunctions(t *testing.T, ds []device.Device) {
	wantValues(t, ds, `FF_FN double erf(double x) { return 2 * x; }
double cbrt(double x) { return -x; }`, map[string]float64{"erf(i)": 6, "erf(0.5)": 1, "cbrt(8.0)": -8, "exp(i)": math.Exp(3)})
}

func TestDefinitionThatIsSwitchedOffReplacesNothing(t *testing.T) {
	k := newKernel(t, Spec{Outputs: doubles("y")}, `#if 0
double exp(double x) { return x; }
#endif
FF_FN void item(ff_item it) { it.y[0] = exp(it.index); }`)
	code, err := k.compileCPU(t.Context(), gcc(t))
	check(t, err)
	if code.Naming != ownMath || strings.Contains(code.Assembly, "exp@") {
		t.Errorf("the kernel calls the system's exp, with naming %d", code.Naming)
	}
}

// Each of these compiles with the system's math.h, and would not with a macro for every function.
func TestKernelsThatLeanOnTheSystemsMath(t *testing.T) {
	t.Setenv("CC", need.Program(t, "gcc"))
	for preamble, want := range map[string]float64{
		"double erf(double x) { return 2 * x; }\n#define F(x) erf(x)":                            6,
		"extern double exp(double);\n#define F(x) exp(x)":                                        math.Exp(3),
		"static const double c = log(2);\n#define F(x) (c * exp(x))":                             math.Ln2 * math.Exp(3),
		"extern double exp(double);\nstatic const double c = log(2);\n#define F(x) (c * exp(x))": math.Ln2 * math.Exp(3),
		"#include <tgmath.h>\n#define F(x) exp(x + 0.0)":                                         math.Exp(3),
		"#define exp(x) (x)\n#define F(x) exp(x)":                                                3,
	} {
		wantValues(t, cpus(t, "cpu"), preamble, map[string]float64{"F(i)": want})
	}
}

func TestEveryMathFunctionTakesIntegers(t *testing.T) {
	body := "int e; double whole; assert(i); it.y[0] = fma(i, i, i) + frexp(i, &e) + modf(i, &whole) + remquo(i, i, &e)"
	for f := range strings.FieldsSeq(`acos acosh asin asinh atan atanh cbrt ceil cos cosh erf erfc exp exp2 expm1 fabs floor ilogb
		lgamma llrint llround log log10 log1p log2 logb lrint lround nearbyint rint round sin sinh sqrt tan tanh tgamma trunc`) {
		body += " + " + f + "(i)"
	}
	for f := range strings.FieldsSeq("atan2 copysign fdim fmax fmin fmod hypot ldexp nextafter pow remainder scalbn") {
		body += " + " + f + "(i, 2) + " + f + "(0.5f * i, (int)i)"
	}
	k := newKernel(t, Spec{Outputs: doubles("y")}, "#include <assert.h>\nFF_FN void item(ff_item it) { int64_t i = it.index; "+body+"; }")
	check(t, k.Compile(t.Context(), cpus(t, "cpu")[0]))
	compiler := need.NVRTC(t)
	check(t, k.compileGPU(compiler, true, 90, func([]byte) {}))
}

// The parent of a linked folder is that of its target, as it is for a C compiler.
func TestIncludeFollowsLinks(t *testing.T) {
	ds, folder := cpus(t, "cpu"), t.TempDir()
	writeFiles(t, folder, map[string]string{
		"project/job/k.c": "#include \"../value.h\"\n#include \"alias.h\"\nFF_FN void item(ff_item it) { it.y[0] = value; }",
		"project/value.h": "#pragma once\nstatic const double value = 1;",
		"value.h":         "static const double value = 2;",
	})
	check(t, os.Symlink("project/job", filepath.Join(folder, "link")))
	check(t, os.Symlink("../value.h", filepath.Join(folder, "project/job/alias.h")))
	y := make([]float64, 1)
	check(t, once(t, ds, newKernel(t, Spec{Path: filepath.Join(folder, "link/k.c"), Outputs: doubles("y")}, ""), 0, 1, Slice("y", y)))
	if y[0] != 1 {
		t.Errorf("got %v, want 1", y[0])
	}
}
