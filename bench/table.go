package bench

import (
	"fmt"
	"strings"
	"text/tabwriter"
	"unicode"
)

// oneLine keeps a user's text from breaking a line or a table, or from steering a terminal.
func oneLine(text string) string {
	return strings.Join(strings.FieldsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }), " ")
}

// A table is shown both as text and in a page.
type table struct {
	Headings []string
	Rows     [][]string
}

// add appends a row, and fills its missing cells.
func (t *table) add(cells ...string) {
	for len(cells) < len(t.Headings) {
		cells = append(cells, "-")
	}
	t.Rows = append(t.Rows, cells)
}

func (t table) String() string {
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range append([][]string{t.Headings}, t.Rows...) {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = oneLine(cell)
		}
		fmt.Fprintln(w, strings.Join(cells, "\t"))
	}
	w.Flush()
	return text.String()
}
