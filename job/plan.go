package job

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/fanfold/fanfold/internal/npy"
	"github.com/fanfold/fanfold/job/internal/staging"
	"github.com/fanfold/fanfold/kernel"
)

// A plan is a job checked against the files that it reads. Its Job is a copy in which the number
// of items and the type and shape of every array are known. Making one writes nothing.
type plan struct {
	*Job
	readers      []*npy.Reader  // of the inputs
	watched      []*watchedFile // the inputs again
	tableReaders []*npy.Reader
	tableData    [][]byte // nil until loadTables
	targets      []target // the outputs, then the tallies
}

// A target is the file of an output or a tally.
type target struct {
	array
	path   string // canonical
	header npy.Header
}

func (j *Job) plan() (_ *plan, err error) {
	own := *j
	own.inputs, own.tables = slices.Clone(j.inputs), slices.Clone(j.tables)
	p := &plan{Job: &own}
	for _, step := range []func() error{p.openInputs, p.openTables, p.placeTargets, p.checkCollisions} {
		if err := step(); err != nil {
			p.close()
			return nil, err
		}
	}
	return p, nil
}

func (p *plan) close() {
	for _, r := range slices.Concat(p.readers, p.tableReaders) {
		r.Close()
	}
	for _, w := range p.watched {
		w.Close()
	}
}

// open opens an input or a table and fills in its dtype.
func (p *plan) open(a *array) (*npy.Reader, error) {
	if err := regularFile(a.file); err != nil {
		return nil, p.errorf(a.line, "%s: %w", a, err)
	}
	r, err := npy.Open(a.file)
	if err != nil {
		return nil, p.errorf(a.line, "%s: %w", a, err)
	}
	if a.dtype, err = kernel.ParseType(r.DType.String()); err != nil {
		r.Close()
		return nil, p.errorf(a.line, "%s: %w", a, err)
	}
	return r, nil
}

// regularFile refuses, among others, a pipe, which could block for ever.
func regularFile(path string) error {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return fmt.Errorf("%s: %w", path, withoutPath(err))
	case info.IsDir():
		return fmt.Errorf("%s is a folder", path)
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is not an ordinary file", path)
	}
	return nil
}

func (p *plan) openInputs() error {
	for i := range p.inputs {
		a := &p.inputs[i]
		r, err := p.open(a)
		if err != nil {
			return err
		}
		p.readers = append(p.readers, r)
		w, err := watch(a.file)
		if err != nil {
			return p.errorf(a.line, "%s: %w", a, err)
		}
		p.watched = append(p.watched, w)
		a.shape = r.RowShape()
		switch first := p.readers[0]; {
		case len(r.Shape) == 0:
			return p.errorf(a.line, "%s: %s holds one value and has no axis to split; make it a table or a param", a, a.file)
		case r.Rows() != first.Rows():
			return p.errorf(a.line, "inputs differ in length: %s has %d rows, and %s has %d", a.name, r.Rows(), p.inputs[0].name, first.Rows())
		case p.items >= 0 && p.items != r.Rows():
			return p.errorf(p.lines["items"], "items is %d, but %s has %d rows; leave items out", p.items, a, r.Rows())
		}
		p.items = r.Rows()
	}
	return p.checkTotal(slices.Concat(p.outputs, p.inputs), maxItemBytes, "the inputs and outputs of one item")
}

func (p *plan) openTables() error {
	for i := range p.tables {
		r, err := p.open(&p.tables[i])
		if err != nil {
			return err
		}
		p.tableReaders = append(p.tableReaders, r)
		p.tables[i].shape = r.Shape
	}
	return nil
}

func (p *plan) loadTables() error {
	for i, r := range p.tableReaders {
		data, err := hostMemory(r.Bytes())
		if err == nil {
			err = r.ReadRows(data, 0, r.Rows())
		}
		if err != nil {
			return p.errorf(p.tables[i].line, "%s: %w", p.tables[i], err)
		}
		p.tableData = append(p.tableData, data)
	}
	return nil
}

// total returns the items of all sweep points.
func (p *plan) total() int { return product([]int{p.points(), p.items}) }

// itemBytes returns the host memory that one item takes while it is in a batch.
func (p *plan) itemBytes() int {
	n := 0
	for _, a := range slices.Concat(p.inputs, p.outputs) {
		n += a.bytes()
	}
	return n
}

func (p *plan) placeTargets() error {
	if p.total() > maxItems {
		return p.errorf(p.lines["sweep"], "the sweep has more than %d items in all", maxItems)
	}
	for _, a := range p.results() {
		t := target{array: a}
		t.header.DType, _ = npy.ParseDType(a.dtype.String())
		t.header.Shape = p.sweepShape()
		if a.role == "output" {
			t.header.Shape = append(t.header.Shape, p.items)
		}
		t.header.Shape = append(t.header.Shape, a.shape...)
		err := t.header.Validate()
		if err == nil {
			t.path, err = writablePath(a.file)
		}
		if err != nil {
			return p.errorf(a.line, "%s: %w", a, err)
		}
		p.targets = append(p.targets, t)
	}
	return nil
}

func writablePath(file string) (string, error) {
	if os.IsPathSeparator(file[len(file)-1]) {
		return "", fmt.Errorf("%s is a folder", file)
	}
	if err := regularFile(file); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	return staging.Canonical(file)
}
