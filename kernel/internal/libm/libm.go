// Package libm holds the math functions of kernels, as C that compiles for every device and gives
// the same bits on each. They inline into the caller's loop and vectorise with it.
package libm

import (
	"embed"
	"fmt"
	"slices"
	"strings"
	"sync"
)

//go:generate go run ./gen

//go:embed c/*.h
var files embed.FS

// order lists the files by dependency. Most are compiled for double and then again for float.
func order() []string {
	basic := []string{"width", "pick", "constants", "split", "exp", "log"}
	others := []string{"exp2", "expm1", "sinh", "pow", "angle", "sin", "atan", "asin", "erf", "cbrt", "hypot", "fmin", "round"}
	inDoubles := []string{"pow_double", "pow_float", "box_muller"}
	return slices.Concat([]string{"device"}, basic, inDoubles, others, basic, others)
}

// Source returns the library, for C11 or for NVRTC's C++. It needs the types of stdint.h, and FF_GPU
// defined as 0 or 1. Every name that it declares starts with ff__ or FF__.
//
// Beside [Functions] it has
//
//	void ff__box_muller(double u1, double u2, double *z0, double *z1)
//
// which turns two of ff_uniform's numbers into two normal ones, with the bits of package philox.
//
// The macro FF__BRANCHES may be defined before it. It changes no result, only how the rare cases are
// compiled. Any setting vectorises in an innermost loop, and in the inner loop of a vectorised nest.
//
//   - 0: there is no branch, so every function vectorises in the outer loop of a nest too. In scalar
//     code sin, cos and tan are several times slower.
//   - 1, the default: with gcc, only sin, cos and tan branch.
//   - 2: every function may branch, which makes scalar code the fastest.
func Source() string { return source() }

var source = sync.OnceValue(func() string {
	var text strings.Builder
	for _, name := range order() {
		file, err := files.ReadFile("c/" + name + ".h")
		if err != nil {
			panic(err)
		}
		text.Write(file)
	}
	return text.String()
})

// A Function is one of C's math functions, which [Source] defines with ff__ before its name.
type Function struct {
	// Name is C's, such as "expf".
	Name string
	// Prototype is such as "float ff__expf(float)".
	Prototype string
}

// Functions lists the functions of C that the library replaces.
var Functions = slices.Concat(
	inBothWidths("T %s(T)", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sin", "cos", "tan",
		"asin", "acos", "atan", "sinh", "cosh", "tanh", "erf", "erfc", "cbrt", "round"),
	inBothWidths("T %s(T, T)", "pow", "atan2", "hypot", "fmin", "fmax"),
	inBothWidths("long %s(T)", "lround", "lrint"),
	inBothWidths("long long %s(T)", "llround", "llrint"),
)

func inBothWidths(prototype string, names ...string) (functions []Function) {
	for _, name := range names {
		functions = append(functions,
			Function{name, fmt.Sprintf(strings.ReplaceAll(prototype, "T", "double"), "ff__"+name)},
			Function{name + "f", fmt.Sprintf(strings.ReplaceAll(prototype, "T", "float"), "ff__"+name+"f")})
	}
	return functions
}
