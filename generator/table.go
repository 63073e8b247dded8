package generator

import "github.com/fanfold/fanfold/internal/columns"

type (
	column = columns.Column
	table  = columns.Table
)

// A Column is a named array whose first axis counts items. [NewColumn] makes one.
type Column column

// NewColumn names values, which holds width consecutive elements for each item. An array of shape
// [items, 3, 3] has width 9. The column shares the memory of values.
func NewColumn[T any](name string, values []T, width int) Column {
	return Column(columns.NewColumn(name, values, width))
}

// A Table is a set of columns with the same number of items, or rows. It is a small value that
// shares the memory of its columns. The zero Table has no columns and no rows.
// reduce.ConcatTables joins tables.
type Table table

// NewTable puts columns side by side. It refuses columns of unequal length and repeated names.
func NewTable(cs ...Column) (Table, error) {
	inner := make([]column, len(cs))
	for i, c := range cs {
		inner[i] = column(c)
	}
	t, err := columns.NewTable(inner)
	return Table(t), err
}

// Len is the number of rows.
func (t Table) Len() int { return table(t).Len() }

// Names lists the columns in the order that they were given.
func (t Table) Names() []string { return table(t).Names() }

// Width is the number of elements in each row of the named column, or 0 if there is none.
func (t Table) Width(name string) int { return table(t).Width(name) }

// Values returns the named column of t, row after row, without copying it. It is an error if
// there is no such column, or if its elements are not of type T.
func Values[T any](t Table, name string) ([]T, error) {
	return columns.Values[T](table(t), name)
}
