package generator_test

import (
	"slices"
	"testing"

	"github.com/fanfold/fanfold/generator"
	"github.com/fanfold/fanfold/reduce"
)

func newTable(t *testing.T, columns ...generator.Column) generator.Table {
	t.Helper()
	table, err := generator.NewTable(columns...)
	if err != nil {
		t.Fatal(err)
	}
	return table
}

func wantValues[T comparable](t *testing.T, table generator.Table, name string, want ...T) {
	t.Helper()
	got, err := generator.Values[T](table, name)
	if err != nil || !slices.Equal(got, want) || cap(got) != len(got) {
		t.Errorf("column %q = %v (cap %d), %v, want %v", name, got, cap(got), err, want)
	}
}

func TestColumnsAreCutTogetherAndJoinedAgain(t *testing.T) {
	xy, id := []float64{0, 1, 2, 3, 4, 5}, []string{"a", "b", "c"}
	g := generator.Columns(newTable(t, generator.NewColumn("xy", xy, 2), generator.NewColumn("id", id, 1)))
	batches, err := drain(t, g, 2)
	if err != nil || len(batches) != 2 {
		t.Fatalf("%d batches, %v", len(batches), err)
	}
	wantValues(t, batches[1], "xy", 4.0, 5.0)
	head, tail := g.(generator.Splitter[generator.Table]).Split(batches[0], 1)
	wantValues(t, head, "id", "a")
	wantValues(t, tail, "xy", 2.0, 3.0)

	reordered := newTable(t, generator.NewColumn("id", []string{"d"}, 1), generator.NewColumn("xy", []float64{6, 7}, 2))
	joined, err := reduce.ConcatTables([]generator.Table{{}, head, tail, batches[1], {}, reordered})
	if err != nil || joined.Len() != 4 || joined.Width("xy") != 2 || !slices.Equal(joined.Names(), []string{"xy", "id"}) {
		t.Fatalf("joined = %v, %v", joined, err)
	}
	wantValues(t, joined, "xy", 0.0, 1, 2, 3, 4, 5, 6, 7)
	wantValues(t, joined, "id", "a", "b", "c", "d")
}

func TestBadTablesAreRefused(t *testing.T) {
	column := func(name string, n, width int) generator.Column {
		return generator.NewColumn(name, make([]int, n), width)
	}
	for text, columns := range map[string][]generator.Column{
		"at least one column":                  nil,
		"column 0 has no name":                 {{}},
		"has width 0":                          {column("a", 2, 0)},
		"not a multiple":                       {column("a", 5, 2)},
		`two columns are named "a"`:            {column("a", 1, 1), column("a", 1, 1)},
		`"b" has 2 rows, but column "a" has 4`: {column("a", 4, 1), column("b", 4, 2)},
	} {
		_, err := generator.NewTable(columns...)
		wantError(t, err, text)
	}

	table := newTable(t, column("a", 2, 1))
	_, err := generator.Values[int](table, "b")
	wantError(t, err, `no column "b" among ["a"]`)
	_, err = generator.Values[float32](table, "a")
	wantError(t, err, "holds int, not float32")
	for text, other := range map[string]generator.Table{
		`columns ["b"], not ["a"]`: newTable(t, column("b", 2, 1)),
		`columns ["a" "b"]`:        newTable(t, column("a", 2, 1), column("b", 2, 1)),
		"width 2, not 1":           newTable(t, column("a", 2, 2)),
		"holds bool, not int":      newTable(t, generator.NewColumn("a", []bool{true}, 1)),
	} {
		_, err := reduce.ConcatTables([]generator.Table{table, other})
		wantError(t, err, text)
	}
}
