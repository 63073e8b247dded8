package selftest

import (
	"context"
	"crypto/sha256"
	_ "embed"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/internal/elem"
	"github.com/fanfold/fanfold/kernel"
)

//go:embed c/math.c
var mathSource string

var (
	unary = strings.Fields(`exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh erf erfc
		cbrt round lround lrint llround llrint sqrt`)
	functions = slices.Concat(unary, strings.Fields("pow atan2 hypot fmin fmax"))
	columns   = 2 * len(functions)
)

// recordedDigest is that of the first recordedItems on an x86-64 CPU. It judges the CPU itself, and a
// GPU on a machine with no C compiler. It changes only when a math function does.
const recordedItems, recordedDigest = 256, "b737815122ea8716"

func mathSpec() kernel.Spec {
	var calls string
	for k, name := range functions {
		macro := "UNARY"
		if k >= len(unary) {
			macro = "BINARY"
		}
		calls += fmt.Sprintf(" %s(%d, %s)", macro, k, name)
	}
	return kernel.Spec{
		Path: "math.c", Source: []byte("#define CALLS" + calls + "\n" + mathSource),
		Outputs: []kernel.Field{{Name: "y", Type: kernel.Float64, Shape: []int{columns}}},
	}
}

// checkMath checks the random numbers too, which are the functions' arguments.
func (ks *kernels) checkMath(f *fixture, d device.Device) {
	got := make([]float64, ks.MathItems*columns)
	if !f.do("run", func() error { return runOn(f.ctx, d, ks.math, ks.MathItems, kernel.Slice("y", got)) }) {
		return
	}
	if ks.mathOnCPU == nil && d.Kind() != device.CPU {
		var err error
		if ks.mathOnCPU, err = ks.reference(f.ctx); err != nil {
			f.caveat = fmt.Sprintf("only %d of %d arguments were checked, for want of the CPU's results: %v", recordedItems, ks.MathItems, err)
		}
	}
	if ks.mathOnCPU != nil {
		f.do("against the CPU", func() error { return sameColumns(got, ks.mathOnCPU) })
	}
	if f.do("against the recorded bits", func() error { return hasRecordedBits(got) }) && d.Kind() == device.CPU {
		ks.mathOnCPU = got
	}
}

// reference returns the CPU's results, if they can be trusted.
func (ks *kernels) reference(ctx context.Context) ([]float64, error) {
	cpu, err := device.Open("cpu")
	if err != nil {
		return nil, err
	}
	defer device.CloseAll(cpu)
	y := make([]float64, ks.MathItems*columns)
	if err := runOn(ctx, cpu[0], ks.math, ks.MathItems, kernel.Slice("y", y)); err != nil {
		return nil, err
	}
	if err := hasRecordedBits(y); err != nil {
		return nil, err
	}
	return y, nil
}

func hasRecordedBits(y []float64) error {
	digest := sha256.Sum256(elem.Bytes(y[:recordedItems*columns]))
	if got := fmt.Sprintf("%x", digest[:8]); got != recordedDigest {
		return fmt.Errorf("wrong values: their digest is %s, want %s", got, recordedDigest)
	}
	return nil
}

// sameColumns names every function that differs, and describes the first difference.
func sameColumns(got, want []float64) error {
	column := func(y []float64, c int) (values []float64) {
		for row := range slices.Chunk(y, columns) {
			values = append(values, row[c])
		}
		return values
	}
	var first error
	var others []string
	for c := range columns {
		name := functions[c/2] + strings.Repeat("f", c%2)
		if err := sameBits(column(got, c), column(want, c)); err != nil && first == nil {
			first = fmt.Errorf("%s: %w", name, err)
		} else if err != nil {
			others = append(others, name)
		}
	}
	if len(others) > 0 {
		return errors.Join(first, errors.New("also wrong: "+strings.Join(others, " ")))
	}
	return first
}
