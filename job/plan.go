package job

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/fanfold/fanfold/job/internal/format"
	"github.com/fanfold/fanfold/job/internal/staging"
)

// A plan is a job with its input files open. Its Job is a copy, in which check fills in the number of
// items and the type and shape of every input and table. Making one writes nothing.
type plan struct {
	*Job
	files       map[string]*inputFile // of the inputs and tables, by path
	inputRows   []format.Array
	tableRows   []format.Array
	tableData   [][]byte // nil if the job is only being checked
	targets     []target // the outputs, then the tallies
	outputFiles []outputFile
}

// An inputFile is an open file of inputs or tables.
type inputFile struct {
	*format.File
	watched *watchedFile
}

// A target is an output or a tally, and where it is written.
type target struct {
	array
	path   string // of the published file; canonical
	staged string // of the .npy file that takes its rows during the run
	header format.Header
}

// An outputFile is a file that a run publishes.
type outputFile struct {
	path    string // canonical
	format  *format.Format
	targets []target
}

func (j *Job) newPlan() *plan {
	own := *j
	own.inputs, own.tables = slices.Clone(j.inputs), slices.Clone(j.tables)
	return &plan{Job: &own, files: map[string]*inputFile{}}
}

// check opens the files that the job reads, and finds the places of those that it writes.
func (p *plan) check() error {
	for _, step := range []func() error{p.openInputs, p.openTables, p.placeTargets, p.checkCollisions} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func (p *plan) close() {
	for _, f := range p.files {
		f.Close()
		f.watched.Close()
	}
}

// open finds an input or a table in its file, and fills in its dtype.
func (p *plan) open(a *array) (rows format.Array, err error) {
	f, err := p.openFile(a.file)
	if err == nil {
		rows, err = f.Find(a.name)
	}
	if err == nil && !slices.Contains(allTypes, rows.DType) {
		err = fmt.Errorf("%s: a job cannot take %s", a.file, rows.DType)
	}
	if err != nil {
		return rows, p.errorf(a.line, "%s: %w", a, err)
	}
	a.dtype = rows.DType
	return rows, nil
}

// openFile opens a file once, however many arrays it gives.
func (p *plan) openFile(path string) (*inputFile, error) {
	if f := p.files[path]; f != nil {
		return f, nil
	}
	if err := regularFile(path); err != nil {
		return nil, err
	}
	f, err := format.Open(path)
	if err != nil {
		return nil, err
	}
	watched, err := watch(path)
	if err != nil {
		f.Close()
		return nil, err
	}
	p.files[path] = &inputFile{f, watched}
	return p.files[path], nil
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
		p.inputRows = append(p.inputRows, r)
		a.shape = r.RowShape()
		switch first := p.inputRows[0]; {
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
		p.tableRows = append(p.tableRows, r)
		p.tables[i].shape = r.Shape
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
		t := target{array: a, header: p.resultHeader(a)}
		err := t.header.Validate()
		if err == nil {
			t.path, err = writablePath(a.file)
		}
		if err != nil {
			return p.errorf(a.line, "%s: %w", a, err)
		}
		t.staged = a.stagedPath(t.path)
		p.targets = append(p.targets, t)
		p.addToOutputFile(t)
	}
	return nil
}

// resultHeader describes an output or a tally over all sweep points. A tally whose kind gives several
// values for each bin has them on a last axis.
func (p *plan) resultHeader(a array) format.Header {
	if a.role == "output" {
		return format.Header{DType: a.dtype, Shape: slices.Concat(p.sweepShape(), []int{p.items}, a.shape)}
	}
	layout := a.layout()
	h := format.Header{DType: layout.ResultType, Shape: slices.Concat(p.sweepShape(), a.shape)}
	if values := layout.ResultLen / a.elements(); values > 1 {
		h.Shape = append(h.Shape, values)
	}
	return h
}

// stagedPath returns where the rows of an output or tally go until its file is published at path.
func (a array) stagedPath(path string) string {
	if format.ByExtension(a.file).Converts() {
		return staging.Rows(path, a.name)
	}
	return staging.Partial(path)
}

// addToOutputFile lets targets share a file if its format can hold several arrays. Any other file that
// is named twice is listed twice, for checkCollisions to refuse.
func (p *plan) addToOutputFile(t target) {
	f := format.ByExtension(t.file)
	i := slices.IndexFunc(p.outputFiles, func(o outputFile) bool { return o.path == t.path && o.format == f })
	if i < 0 || !f.Converts() {
		i, p.outputFiles = len(p.outputFiles), append(p.outputFiles, outputFile{path: t.path, format: f})
	}
	p.outputFiles[i].targets = append(p.outputFiles[i].targets, t)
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
