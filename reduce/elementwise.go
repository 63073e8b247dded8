package reduce

import (
	"fmt"

	"github.com/fanfold/fanfold/internal/fold/vec"
)

// SumEach sums rows of equal length, element by element. No rows give nil.
func SumEach[S ~[]T, T Number](rows []S) (S, error) { return reduceRows(vec.Sum, rows) }

// ProductEach multiplies rows of equal length, element by element. No rows give nil.
func ProductEach[S ~[]T, T Number](rows []S) (S, error) { return reduceRows(vec.Product, rows) }

// MinEach returns the least value at each index of rows of equal length, or [ErrEmpty].
func MinEach[S ~[]T, T Number](rows []S) (S, error) { return reduceRows(vec.Min, rows) }

// MaxEach returns the greatest value at each index of rows of equal length, or [ErrEmpty].
func MaxEach[S ~[]T, T Number](rows []S) (S, error) { return reduceRows(vec.Max, rows) }

// AddEach is [SumEach] for a fold. It updates acc in place; a nil acc starts as a copy of row.
func AddEach[S ~[]T, T Number](acc, row S) (S, error) { return foldRow(vec.Sum, acc, row) }

// MultiplyEach is [ProductEach] for a fold. It treats acc as [AddEach] does.
func MultiplyEach[S ~[]T, T Number](acc, row S) (S, error) { return foldRow(vec.Product, acc, row) }

// LesserEach is [MinEach] for a fold. It treats acc as [AddEach] does.
func LesserEach[S ~[]T, T Number](acc, row S) (S, error) { return foldRow(vec.Min, acc, row) }

// GreaterEach is [MaxEach] for a fold. It treats acc as [AddEach] does.
func GreaterEach[S ~[]T, T Number](acc, row S) (S, error) { return foldRow(vec.Max, acc, row) }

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

func reduceRows[S ~[]T, T Number](op vec.Op, rows []S) (S, error) {
	if len(rows) == 0 && (op == vec.Min || op == vec.Max) {
		return nil, ErrEmpty
	}
	if err := checkRows(rows); err != nil || len(rows) == 0 {
		return nil, err
	}
	acc := append(make(S, 0, len(rows[0])), rows[0]...)
	for rows = rows[1:]; len(rows) > 0; {
		n := min(len(rows), rowsPerPass)
		combineRows(op, acc, rows[:n])
		rows = rows[n:]
	}
	return acc, nil
}

func foldRow[S ~[]T, T Number](op vec.Op, acc, row S) (S, error) {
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

func combineRows[S ~[]T, T Number](op vec.Op, acc S, rows []S) {
	if len(acc) >= shortRow {
		// A 16-bit T is an integer here, whatever vec makes of it.
		if t, ok := vec.TypeOf[T](); ok && t.Size() != 2 {
			srcs := [1 + rowsPerPass][]byte{vec.Bytes(acc)}
			for i, row := range rows {
				srcs[1+i] = vec.Bytes(row)
			}
			vec.Reduce(op, t, srcs[:1], srcs[:1+len(rows)])
			return
		}
	}
	for _, row := range rows {
		vec.Combine(op, acc, row)
	}
}
