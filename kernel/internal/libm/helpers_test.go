package libm

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/fanfold/fanfold/internal/testenv/need"
	"github.com/fanfold/fanfold/kernel/internal/cc"
)

// A subject is a function under test.
type subject struct {
	name, family     string // such as "expf" and "exp"
	argument, result string // C types
	binary           bool
}

// normals shows each result of ff__box_muller as a function.
const normals = `
FF__FN double ff__normal0(double u1, double u2) { double z0, z1; ff__box_muller(u1, u2, &z0, &z1); return z0; }
FF__FN double ff__normal1(double u1, double u2) { double z0, z1; ff__box_muller(u1, u2, &z0, &z1); return z1; }
`

func subjects() (all []subject) {
	for _, f := range Functions {
		result, arguments, _ := strings.Cut(strings.TrimSuffix(f.Prototype, ")"), " ff__"+f.Name+"(")
		s := subject{name: f.Name, family: f.Name, result: result}
		if s.argument, _, s.binary = strings.Cut(arguments, ","); s.single() {
			s.family = f.Name[:len(f.Name)-1]
		}
		all = append(all, s)
	}
	return append(all, subject{"normal0", "normal0", "double", "double", true}, subject{"normal1", "normal1", "double", "double", true})
}

func (s subject) single() bool { return s.argument == "float" }

// call is the C that applies the function to x, or to x and y.
func (s subject) call() string {
	if s.binary {
		return "ff__" + s.name + "(x, y)"
	}
	return "ff__" + s.name + "(x)"
}

// listing defines the macros EACH and EACH_FAMILY, which apply a macro to every subject.
func listing(all []subject) string {
	each, eachFamily := "#define EACH(M)", "\n#define EACH_FAMILY(M)"
	for _, s := range all {
		each += fmt.Sprintf(" M(%s, %s, %s, %s)", s.name, s.argument, s.result, s.call())
		eachFamily += fmt.Sprintf(" M(%s, %s)", s.family, s.argument)
	}
	return each + eachFamily + "\n"
}

func forCPU() string { return "#include <stdint.h>\n#define FF_GPU 0\n" + Source() + normals }

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func testdata(t testing.TB, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("testdata", name))
	check(t, err)
	return string(text)
}

// A build is a compiler and its options, beyond those that kernels have on every CPU.
type build []string

// compile returns the path of the compiler's output, and what it printed.
func (b build) compile(t testing.TB, source string, last ...string) (path, log string) {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("kernels run only on Linux")
	}
	path = filepath.Join(t.TempDir(), "output")
	options := slices.DeleteFunc(cc.Options(), func(o string) bool { return strings.HasPrefix(o, "-m") })
	cmd := exec.CommandContext(t.Context(), need.Program(t, b[0]), slices.Concat(options, b[1:], []string{"-o", path, "-x", "c", "-"}, last)...)
	cmd.Stdin = strings.NewReader(source)
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %v\n%s", b, err, out)
	}
	return path, string(out)
}

// expansions applies a macro to every subject, each in a file of its name, for the compiler's reports.
func expansions(macro string, all []subject) (text string) {
	for _, s := range all {
		text += fmt.Sprintf("#line 1 %[2]q\n%[1]s(%[2]s, %[3]s, %[4]s, %[5]s)\n", macro, s.name, s.argument, s.result, s.call())
	}
	return text
}

// evaluator returns a program that answers requests with the library, and what the compiler printed.
func (b build) evaluator(t testing.TB, all []subject) (path, log string) {
	t.Helper()
	return b.compile(t, forCPU()+listing(all)+testdata(t, "evaluate.c")+expansions("LOOP", all), "-lm")
}

// evaluate returns each subject's results.
func (b build) evaluate(t testing.TB, all []subject, inputs []points) [][]float64 {
	t.Helper()
	program, _ := b.evaluator(t, all)
	return ask(t, inputs, 1, program)
}

// native is the build that kernels get on this machine.
func native(compiler string, options ...string) build {
	return slices.Concat(build{compiler}, cc.Options(), options)
}

// ask sends every subject's points to a program, and returns its answers by subject.
func ask(t testing.TB, inputs []points, perPoint int, command ...string) [][]float64 {
	t.Helper()
	var request []float64
	count := 0
	for i, p := range inputs {
		request = append(append(append(request, float64(i), float64(len(p.x))), p.x...), p.y...)
		count += perPoint * len(p.x)
	}
	encoded, err := binary.Append(nil, binary.LittleEndian, request)
	check(t, err)
	cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
	cmd.Stdin, cmd.Stderr = bytes.NewReader(encoded), t.Output()
	out, err := cmd.Output()
	check(t, err)
	values := make([]float64, count)
	_, err = binary.Decode(out, binary.LittleEndian, values)
	check(t, err)
	answers := make([][]float64, len(inputs))
	for i, p := range inputs {
		answers[i], values = values[:perPoint*len(p.x)], values[perPoint*len(p.x):]
	}
	return answers
}

func same(a, b float64) bool {
	return math.Float64bits(a) == math.Float64bits(b) || math.IsNaN(a) && math.IsNaN(b)
}

// requireSame reports the first difference for each subject.
func requireSame(t *testing.T, all []subject, inputs []points, got, want [][]float64) {
	t.Helper()
	for i, s := range all {
		for j := range want[i] {
			if !same(got[i][j], want[i][j]) {
				t.Errorf("%s(%x, %x) = %x, want %x", s.name, inputs[i].x[j], inputs[i].y[j], got[i][j], want[i][j])
				break
			}
		}
	}
}

// plain is a scalar build for any CPU, which stops at undefined behaviour. The others must match it.
var plain = build{"gcc", "-O0", "-DFF__BRANCHES=0", "-fsanitize=shift,signed-integer-overflow,float-cast-overflow", "-fsanitize-undefined-trap-on-error"}
