package kernel

import (
	_ "embed"
	"fmt"
	"strings"
	"sync"
	"text/template"

	"github.com/fanfold/fanfold/collective"
)

var (
	//go:embed c/cpu.h
	cpuPrelude string
	//go:embed c/gpu.h
	gpuPrelude string
	//go:embed c/gpumath.h
	gpuMath string
	//go:embed c/common.h
	commonPrelude string
	//go:embed c/driver.tmpl
	driverText string

	drivers = sync.OnceValue(func() *template.Template { return template.Must(template.New("").Parse(driverText)) })

	operators = map[collective.Op]string{collective.Sum: "FF_SUM", collective.Min: "FF_MIN", collective.Max: "FF_MAX"}
)

// Embedded PTX depends on threadsPerBlock, shortRow and the order of the launch's words: a change
// to one of them needs a new launchVersion.
const (
	launchVersion   = "1"
	threadsPerBlock = 256
	// A GPU thread zeroes an output row of up to shortRow elements itself, which costs nothing where
	// the item then writes it. Longer rows are filled before the launch, at the speed of memory.
	shortRow = 16
	// sharedBytes is a block's shared memory for tallies. It leaves room for several blocks on a
	// multiprocessor. A tally of unknown length reserves no more than half.
	sharedBytes = 32 << 10
)

// cpuSource returns all that the C compiler reads.
func (k *Kernel) cpuSource() (string, error) {
	before, err := k.generate(cpuPrelude, "cpu")
	return before + k.source.Text, err
}

// gpuSource returns all that NVRTC reads.
func (k *Kernel) gpuSource() (string, error) {
	before, err := k.generate(gpuPrelude+gpuMath, "gpu")
	return before + "namespace ff_user {\n" + k.source.Text + "\n}\n", err
}

// generate returns what precedes the user's source, with the "cpu" or the "gpu" driver.
func (k *Kernel) generate(prelude, driver string) (string, error) {
	view := struct {
		Fields, Tallies   []cField
		Threads, ShortRow int
	}{Threads: threadsPerBlock, ShortRow: shortRow}
	free := sharedBytes
	for i, f := range k.fields {
		c := cField{field: f, Number: i}
		if f.role == tally {
			// Tallies come last, and what one leaves of its share passes to the rest.
			c.Slots = f.sharedSlots(free / (len(k.fields) - i))
			free -= c.Slots * f.typ.Size()
			view.Tallies = append(view.Tallies, c)
		}
		view.Fields = append(view.Fields, c)
	}
	var text strings.Builder
	text.WriteString("#line 1 \"<fanfold>\"\n" + prelude + commonPrelude)
	err := drivers().ExecuteTemplate(&text, driver, view)
	return text.String(), err
}

// sharedSlots returns how many elements of shared memory a tally takes out of budget bytes.
func (f field) sharedSlots(budget int) int {
	if f.dynamic {
		return min(budget, sharedBytes/2) / f.typ.Size()
	}
	for copies := 32; copies > 0; copies /= 2 {
		if f.length <= budget/f.typ.Size()/copies {
			return f.length * copies
		}
	}
	return 0
}

// A cField is a field as the driver template sees it.
type cField struct {
	field
	Number, Slots int
}

func (f cField) Name() string   { return f.name }
func (f cField) Type() Type     { return f.typ }
func (f cField) C() string      { return types[f.typ].c }
func (f cField) Word() int      { return f.word }
func (f cField) Op() string     { return operators[f.op] }
func (f cField) IsOutput() bool { return f.role == output }
func (f cField) IsTable() bool  { return f.role == table }
func (f cField) IsParam() bool  { return f.role == param }
func (f cField) IsTally() bool  { return f.role == tally }

func (f cField) Pointer() string {
	if f.role == input || f.role == table {
		return "const " + f.C() + " *"
	}
	return f.C() + " *"
}

func (f cField) Len() string {
	if f.dynamic {
		return fmt.Sprint("n", f.Number)
	}
	return fmt.Sprint(f.length, "LL")
}

func (f cField) FromBits(word string) string {
	if f.typ == Float32 || f.typ == Float64 {
		return "ff_" + f.C() + "(" + word + ")"
	}
	return "(" + f.C() + ")" + word
}

func (f cField) Identity() string {
	value := "0"
	switch f.op {
	case collective.Min:
		value = types[f.typ].highest
	case collective.Max:
		value = types[f.typ].lowest
	}
	return "(" + f.C() + ")" + value
}
