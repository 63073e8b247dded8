// Package columns is the inside of generator.Table, which package reduce also works on.
package columns

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
)

// A Column is a named array whose first axis counts items. [NewColumn] makes one.
type Column struct {
	name  string
	width int
	cells cells
}

// NewColumn names values, which holds width elements for each item.
func NewColumn[T any](name string, values []T, width int) Column {
	return Column{name, width, cellsOf[T](values)}
}

// cells hides the element type of a column.
type cells interface {
	len() int
	elem() reflect.Type
	// join copies the named column out of tables, which all have it with this element type.
	join(name string, tables []Table, size int) cells
}

type cellsOf[T any] []T

func (c cellsOf[T]) len() int         { return len(c) }
func (cellsOf[T]) elem() reflect.Type { return reflect.TypeFor[T]() }

func (cellsOf[T]) join(name string, tables []Table, size int) cells {
	joined := make(cellsOf[T], 0, size)
	for _, t := range tables {
		values, _ := Values[T](t, name)
		joined = append(joined, values...)
	}
	return joined
}

// A Table is a range of the rows of some columns.
type Table struct {
	columns []Column
	lo, hi  int // its rows of the columns
}

// NewTable puts columns side by side. It refuses columns of unequal length and repeated names.
func NewTable(columns []Column) (Table, error) {
	if len(columns) == 0 {
		return Table{}, errors.New("generator: a table needs at least one column")
	}
	var rows int
	for i, c := range columns {
		switch {
		case c.name == "":
			return Table{}, fmt.Errorf("generator: column %d has no name", i)
		case c.width < 1:
			return Table{}, fmt.Errorf("generator: column %q has width %d, want at least 1", c.name, c.width)
		case c.cells.len()%c.width != 0:
			return Table{}, fmt.Errorf("generator: column %q has %d values, which is not a multiple of its width %d",
				c.name, c.cells.len(), c.width)
		case Table{columns: columns[:i]}.find(c.name) != nil:
			return Table{}, fmt.Errorf("generator: two columns are named %q", c.name)
		case i > 0 && c.cells.len()/c.width != rows:
			return Table{}, fmt.Errorf("generator: column %q has %d rows, but column %q has %d",
				c.name, c.cells.len()/c.width, columns[0].name, rows)
		}
		rows = c.cells.len() / c.width
	}
	return Table{columns, 0, rows}, nil
}

// Len is the number of rows.
func (t Table) Len() int { return t.hi - t.lo }

// Split returns the rows before at, and the rest.
func (t Table) Split(at int) (head, tail Table) {
	return Table{t.columns, t.lo, t.lo + at}, Table{t.columns, t.lo + at, t.hi}
}

// Names lists the columns in the order that they were given.
func (t Table) Names() []string {
	names := make([]string, len(t.columns))
	for i, c := range t.columns {
		names[i] = c.name
	}
	return names
}

// Width is the number of elements in each row of the named column, or 0 if there is none.
func (t Table) Width(name string) int {
	if c := t.find(name); c != nil {
		return c.width
	}
	return 0
}

// Values returns the named column of t without copying it.
func Values[T any](t Table, name string) ([]T, error) {
	c := t.find(name)
	if c == nil {
		return nil, fmt.Errorf("generator: no column %q among %q", name, t.Names())
	}
	values, ok := c.cells.(cellsOf[T])
	if !ok {
		return nil, fmt.Errorf("generator: column %q holds %v, not %v", name, c.cells.elem(), reflect.TypeFor[T]())
	}
	lo, hi := t.lo*c.width, t.hi*c.width
	return values[lo:hi:hi], nil
}

// Concat copies the rows of tables, in order, into a new table. They must have the same
// columns, in any order, with the same types and widths. Zero Tables are passed over.
func Concat(tables []Table) (Table, error) {
	var first Table
	var rows int
	for i, t := range tables {
		if t.columns == nil {
			continue
		}
		if first.columns == nil {
			first = t
		}
		if err := t.matches(first); err != nil {
			return Table{}, fmt.Errorf("reduce: cannot concatenate table %d: %w", i, err)
		}
		rows += t.Len()
	}
	columns := slices.Clone(first.columns)
	for i, c := range columns {
		columns[i].cells = c.cells.join(c.name, tables, rows*c.width)
	}
	return Table{columns, 0, rows}, nil
}

func (t Table) matches(first Table) error {
	for _, want := range first.columns {
		got := t.find(want.name)
		switch {
		case got == nil || len(t.columns) != len(first.columns):
			return fmt.Errorf("it has columns %q, not %q", t.Names(), first.Names())
		case got.cells.elem() != want.cells.elem():
			return fmt.Errorf("its column %q holds %v, not %v", want.name, got.cells.elem(), want.cells.elem())
		case got.width != want.width:
			return fmt.Errorf("its column %q has width %d, not %d", want.name, got.width, want.width)
		}
	}
	return nil
}

func (t Table) find(name string) *Column {
	for i := range t.columns {
		if t.columns[i].name == name {
			return &t.columns[i]
		}
	}
	return nil
}
