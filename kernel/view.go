package kernel

import (
	"fmt"
	"slices"

	"github.com/fanfold/fanfold/internal/elem"
)

// Embedded PTX depends on threadsPerBlock, shortRow, ff__sum and the order of the launch's words: a
// change to one of them needs a new launchVersion, and the earlier ones must still launch.
const (
	launchVersion   = 2
	threadsPerBlock = 256
	// An item zeroes an output row of up to shortRow elements itself, which costs nothing where it
	// then writes the row. Longer rows are filled beforehand, at the speed of memory.
	shortRow = 16
	// sharedBytes is a block's shared memory for tallies. It leaves room for several blocks on a
	// multiprocessor. A tally of unknown length reserves no more than half. Exact sums keep
	// windowPlanes of their planes there, and so may take nearly all that a block can declare.
	sharedBytes, exactSharedBytes = 32 << 10, 47 << 10
	windowPlanes                  = 4
)

// A view is a layout as the templates see it.
type view struct {
	Fields, Tallies []cField
	// FloatOutputs are those whose NaNs are given one form.
	FloatOutputs []cField
}

func (view) Threads() int { return threadsPerBlock }

func (l layout) view() view {
	var v view
	free := sharedBytes
	if !l.fast && slices.ContainsFunc(l.fields, field.isSum) {
		free = exactSharedBytes
	}
	for i, f := range l.fields {
		c := cField{field: f, Number: i}
		switch {
		case f.role == roleTally:
			// Tallies come last, and what one leaves of its share passes to the rest.
			size := f.typ.Size()
			if f.isSum() {
				size = 8 * l.window()
			}
			c.Slots = f.sharedSlots(free/(len(l.fields)-i), size)
			free -= c.Slots * size
			v.Tallies = append(v.Tallies, c)
		case f.role == roleOutput && f.typ.IsFloat() && !l.fast:
			v.FloatOutputs = append(v.FloatOutputs, c)
		}
		v.Fields = append(v.Fields, c)
	}
	return v
}

// window returns the words of shared memory that one copy of one bin of a float sum takes.
func (l layout) window() int {
	if l.fast {
		return 1
	}
	return windowPlanes
}

// sharedSlots returns how many bins of shared memory, of size bytes each, a tally takes out of budget.
func (f field) sharedSlots(budget, size int) int {
	if f.dynamic {
		return min(budget, sharedBytes/2) / size
	}
	for copies := 32; copies > 0; copies /= 2 {
		if f.length <= budget/size/copies {
			return f.length * copies
		}
	}
	return 0
}

// A cField is a field as the templates see it.
type cField struct {
	field
	Number, Slots int
}

func (f cField) Name() string    { return f.name }
func (f cField) Type() elem.Type { return f.typ }
func (f cField) C() string       { return cTypes[f.typ].name }
func (f cField) Word() int       { return f.word }
func (f cField) Op() string      { return cOperators[f.op] }
func (f cField) IsInput() bool   { return f.role == roleInput }
func (f cField) IsOutput() bool  { return f.role == roleOutput }
func (f cField) IsTable() bool   { return f.role == roleTable }
func (f cField) IsParam() bool   { return f.role == roleParam }
func (f cField) IsTally() bool   { return f.role == roleTally }
func (f cField) IsSum() bool     { return f.isSum() }

// IsShort is true in C if each item zeroes its own row of an output. On the CPU, a loop of unknown
// length would keep the one around it scalar.
func (f cField) IsShort() string {
	return fmt.Sprintf("(FF_GPU || %t) && %s <= %d", !f.dynamic, f.Len(), shortRow)
}

func (f cField) Pointer() string {
	if f.isSum() {
		return "ff__sum *"
	}
	if f.role == roleInput || f.role == roleTable {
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
	if f.typ.IsFloat() {
		return "ff_" + f.C() + "(" + word + ")"
	}
	return "(" + f.C() + ")" + word
}

func (f cField) Identity() string {
	value := "0"
	switch f.op {
	case elem.Min:
		value = cTypes[f.typ].highest
	case elem.Max:
		value = cTypes[f.typ].lowest
	}
	return "(" + f.C() + ")" + value
}
