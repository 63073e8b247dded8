package reduce

import (
	"slices"

	"github.com/fanfold/fanfold/generator"
	"github.com/fanfold/fanfold/internal/columns"
)

// Concat joins parts, in order, into a new slice.
func Concat[S ~[]E, E any](parts []S) (S, error) { return slices.Concat(parts...), nil }

// Append is [Concat] for a fold.
func Append[S ~[]E, E any](acc, part S) (S, error) { return append(acc, part...), nil }

// ConcatTables joins the rows of parts, in order, into a new table. The parts
// must have the same columns, in any order, with the same types and widths.
// Zero Tables are passed over.
func ConcatTables(parts []generator.Table) (generator.Table, error) {
	tables := make([]columns.Table, len(parts))
	for i, part := range parts {
		tables[i] = columns.Table(part)
	}
	joined, err := columns.Concat(tables)
	return generator.Table(joined), err
}
