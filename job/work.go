package job

import (
	"context"
	"errors"
	"slices"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/internal/elem"
	"github.com/fanfold/fanfold/kernel"
)

// work is what a job does to its items: a C kernel or a Go function.
type work interface {
	// prepare makes the work ready to run on d, or says why it cannot.
	prepare(ctx context.Context, d device.Device) error
	// at returns the work for one sweep point. The tallies are in order of name.
	at(p point, tallies []*tally) Func
	// explain describes the work's loops, and warns of what may make its results differ between devices.
	explain(ctx context.Context, warn func(string)) (loops []string, err error)
	// digest changes when the code does.
	digest() (string, error)
	Close() error
}

func (p *plan) newWork() (work, error) {
	if p.function != "" {
		return newGoWork(p)
	}
	return newKernelWork(p)
}

type kernelWork struct {
	*kernel.Kernel
	plan *plan
}

func newKernelWork(p *plan) (work, error) {
	line := p.lines["kernel"]
	if err := regularFile(p.kernel); err != nil {
		return nil, p.errorf(line, "kernel: %w", err)
	}
	spec := kernel.Spec{Path: p.kernel, FastMath: p.fastMath}
	for _, a := range byName(p.inputs) {
		spec.Inputs = append(spec.Inputs, kernel.Field{Name: a.name, Type: kernel.Type(a.dtype), Shape: a.shape})
	}
	for _, a := range byName(p.outputs) {
		spec.Outputs = append(spec.Outputs, kernel.Field{Name: a.name, Type: kernel.Type(a.dtype), Shape: a.shape})
	}
	for _, a := range byName(p.tables) {
		table := kernel.Table{Name: a.name, Type: kernel.Type(a.dtype)}
		if p.tableData != nil {
			table.Data = p.tableData[indexOf(p.tables, a.name)]
		}
		spec.Tables = append(spec.Tables, table)
	}
	for _, name := range slices.Sorted(slices.Values(p.paramNames())) {
		spec.Params = append(spec.Params, kernel.Param{Name: name, Type: kernel.Type(p.params[p.param(name)].dtype)})
	}
	for _, a := range byName(p.tallies) {
		spec.Tallies = append(spec.Tallies, kernel.Tally{Name: a.name, Type: kernel.Type(a.dtype), Shape: a.shape, Op: reducerOps[a.op]})
	}
	k, err := kernel.New(spec)
	if bad, ok := errors.AsType[*kernel.NameError](err); ok {
		return nil, p.errorf(p.lineOf(bad.Name), "%w", err)
	} else if err != nil {
		return nil, p.errorf(line, "%w", err)
	}
	return kernelWork{k, p}, nil
}

func indexOf(arrays []array, name string) int {
	return slices.IndexFunc(arrays, func(a array) bool { return a.name == name })
}

// lineOf returns the line that declares a name, or 0.
func (j *Job) lineOf(name string) int {
	arrays := slices.Concat(j.inputs, j.tables, j.results())
	if i := indexOf(arrays, name); i >= 0 {
		return arrays[i].line
	}
	if i := j.param(name); i >= 0 {
		return j.params[i].line
	}
	return 0
}

func (w kernelWork) prepare(ctx context.Context, d device.Device) error {
	err := w.Compile(ctx, d)
	if _, ok := errors.AsType[*kernel.CompileError](err); ok {
		return w.plan.errorf(w.plan.lines["kernel"], "%w", err)
	}
	return err
}

func (w kernelWork) explain(ctx context.Context, warn func(string)) ([]string, error) {
	e, _ := w.Explain(ctx) // a job for GPUs alone need not compile for the CPU, and any other already has
	for _, caveat := range e.Caveats {
		warn(caveat)
	}
	return e.Loops, context.Cause(ctx)
}

func (w kernelWork) digest() (string, error) { return w.Digest(), nil }

func (w kernelWork) at(p point, tallies []*tally) Func {
	fixed := []kernel.Arg{kernel.Seed(p.seed)}
	for _, v := range p.params {
		fixed = append(fixed, paramArgs[v.dtype](v))
	}
	for _, t := range tallies {
		fixed = append(fixed, t.arg())
	}
	return func(ctx context.Context, b *Batch) error {
		b.args = append(b.args[:0], fixed...)
		for i, a := range w.plan.inputs {
			b.args = append(b.args, kernel.Bytes(a.name, b.inputs[i]))
		}
		for i, a := range w.plan.outputs {
			b.args = append(b.args, kernel.Bytes(a.name, b.outputs[i]))
		}
		return w.Run(ctx, b.lane, b.Offset, b.Len, b.args...)
	}
}

func paramArg[T kernel.Element](p param) kernel.Arg {
	return kernel.Value(p.name, scalarAs[T](p.value))
}

var paramArgs = map[elem.Type]func(param) kernel.Arg{
	elem.Bool: paramArg[bool], elem.Float32: paramArg[float32], elem.Float64: paramArg[float64],
	elem.Int8: paramArg[int8], elem.Int16: paramArg[int16], elem.Int32: paramArg[int32], elem.Int64: paramArg[int64],
	elem.Uint8: paramArg[uint8], elem.Uint16: paramArg[uint16], elem.Uint32: paramArg[uint32], elem.Uint64: paramArg[uint64],
}
