package bench

import (
	"fmt"
	"strings"
	"text/tabwriter"
	"unicode"
)

// scaled writes x to three digits, in the largest unit that it fills.
func scaled(x, step float64, units ...string) string {
	for x >= 999.5 && len(units) > 1 {
		x, units = x/step, units[1:]
	}
	if x >= 999.5 {
		return fmt.Sprintf("%.0f%s", x, units[0])
	}
	return fmt.Sprintf("%.3g%s", x, units[0])
}

func formatRate(perSecond float64) string { return scaled(perSecond, 1000, "", "k", "M", "G", "T") }

func formatBytes[N int | int64 | float64](n N) string {
	return scaled(float64(n), 1024, " B", " KiB", " MiB", " GiB", " TiB")
}

func formatSeconds(s float64) string { return scaled(s*1e9, 1000, " ns", " µs", " ms", " s") }

func formatPercent(fraction float64) string { return fmt.Sprintf("%.0f%%", 100*fraction) }

func plural[N int | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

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
