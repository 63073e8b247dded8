package generator

import (
	"context"

	"github.com/fanfold/fanfold/internal/hint"
)

// Columns generates consecutive rows of t, cutting all its columns together. The batches share
// the memory of t, so a work function can write to an output column in place.
func Columns(t Table) WorkGenerator[Table] {
	return &columnsGenerator{t.columns, rangeGenerator{t.rows.Lo, t.rows.Hi}}
}

type columnsGenerator struct {
	columns []Column
	rows    rangeGenerator
}

func (g *columnsGenerator) Next(ctx context.Context, n int) (Table, int, error) {
	rows, n, err := g.rows.Next(ctx, n)
	if err != nil {
		return Table{}, 0, err
	}
	return Table{g.columns, rows}, n, nil
}

func (g *columnsGenerator) Split(t Table, at int) (head, tail Table) {
	first, rest := g.rows.Split(t.rows, at)
	return Table{t.columns, first}, Table{t.columns, rest}
}

func (g *columnsGenerator) Remaining() int    { return g.rows.Remaining() }
func (*columnsGenerator) InMemory(hint.Token) {}
