package reduce

import (
	"fmt"

	"github.com/fanfold/fanfold/internal/elem"
	"github.com/fanfold/fanfold/internal/fold/vec"
)

// SumEach sums rows of equal length, element by element. No rows give nil.
func SumEach[S ~[]T, T Number](rows []S) (S, error) { return reduceRows(elem.Sum, rows) }

// ProductEach multiplies rows of equal length, element by element. No rows give nil.
func ProductEach[S ~[]T, T Number](rows []S) (S, error) { return reduceRows(elem.Product, rows) }

// MinEach returns the least value at each index of rows of equal length, or [ErrEmpty].
func MinEach[S ~[]T, T Number](rows []S) (S, error) { return reduceRows(elem.Min, rows) }

// MaxEach returns the greatest value at each index of rows of equal length, or [ErrEmpty].
func MaxEach[S ~[]T, T Number](rows []S) (S, error) { return reduceRows(elem.Max, rows) }

// AddEach is [SumEach] for a fold. It updates acc in place; a nil acc starts as a copy of row.
func AddEach[S ~[]T, T Number](acc, row S) (S, error) { return foldRow(elem.Sum, acc, row) }

// MultiplyEach is [ProductEach] for a fold. It treats acc as [AddEach] does.
func MultiplyEach[S ~[]T, T Number](acc, row S) (S, error) { return foldRow(elem.Product, acc, row) }

// LesserEach is [MinEach] for a fold. It treats acc as [AddEach] does.
func LesserEach[S ~[]T, T Number](acc, row S) (S, error) { return foldRow(elem.Min, acc, row) }

// GreaterEach is [MaxEach] for a fold. It treats acc as [AddEach] does.
func GreaterEach[S ~[]T, T Number](acc, row S) (S, error) { return foldRow(elem.Max, acc, row) }

func checkRows[S ~[]T, T any](rows []S) error {
	for i, row := range rows {
		if len(row) != len(rows[0]) {
			return fmt.Errorf("%w: row %d has %d elements, but row 0 has %d", ErrMismatch, i, len(row), len(rows[0]))
		}
	}
	return nil
}

func checkLength(row, acc int) error {
	if row != acc {
		return fmt.Errorf("%w: a row has %d elements, but the accumulator has %d", ErrMismatch, row, acc)
	}
	return nil
}

func reduceRows[S ~[]T, T Number](op elem.Op, rows []S) (S, error) {
	if len(rows) == 0 && (op == elem.Min || op == elem.Max) {
		return nil, ErrEmpty
	}
	if err := checkRows(rows); err != nil || len(rows) == 0 {
		return nil, err
	}
	acc := append(make(S, 0, len(rows[0])), rows[0]...)
	combineRows(op, acc, rows[1:])
	return acc, nil
}

func foldRow[S ~[]T, T Number](op elem.Op, acc, row S) (S, error) {
	if acc == nil {
		return append(S{}, row...), nil
	}
	if err := checkLength(len(row), len(acc)); err != nil {
		return acc, err
	}
	combineRows(op, acc, []S{row})
	return acc, nil
}

const (
	// rowsPerPass keeps to the number of streams that processors prefetch well.
	rowsPerPass = 8
	// shortRow is the length under which a loop beats setting up the vector kernels.
	shortRow = 128
)

func combineRows[S ~[]T, T Number](op elem.Op, acc S, rows []S) {
	switch {
	case elem.IsHalf[T]():
		combineHalfRows(op, acc, rows)
	case len(acc) >= shortRow && vec.HasType(elem.TypeOf[T]()):
		for ; len(rows) > 0; rows = rows[min(len(rows), rowsPerPass):] {
			pass := rows[:min(len(rows), rowsPerPass)]
			srcs := [1 + rowsPerPass][]byte{elem.Bytes(acc)}
			for i, row := range pass {
				srcs[1+i] = elem.Bytes(row)
			}
			vec.Reduce(op, elem.TypeOf[T](), srcs[:1], srcs[:1+len(pass)])
		}
	default:
		for _, row := range rows {
			vec.Combine(op, acc, row)
		}
	}
}
