package bench

import (
	"fmt"
	"io"
	"strings"
	"unicode"
)

// WriteGo writes the Go benchmark format, which benchstat reads: a line for each sample of each
// configuration that neither failed nor gave another answer.
func (r *Result) WriteGo(w io.Writer) error {
	var text strings.Builder
	text.WriteString(r.Machine.goHeader())
	for _, m := range r.Measurements {
		if m.problem() != "" {
			continue
		}
		for _, s := range m.Samples {
			fmt.Fprintf(&text, "BenchmarkRun/work=%s/%s-%d\t%d\t%.1f ns/op\t%.6g items/s\n",
				goName(r.Name), strings.ReplaceAll(oneLine(m.Config.String()), " ", "_"), r.Machine.Cores, s.Runs, s.Seconds*1e9, float64(r.Items)/s.Seconds)
		}
	}
	_, err := io.WriteString(w, text.String())
	return err
}

// WriteGo writes the Go benchmark format, which benchstat reads: a line for each sample.
func (l *Limits) WriteGo(w io.Writer) error {
	var text strings.Builder
	text.WriteString(l.Machine.goHeader())
	for _, row := range l.Rows {
		for _, s := range row.Samples {
			fmt.Fprintf(&text, "BenchmarkLimit/test=%s/devices=%s/bytes=%d-%d\t%d\t%.1f ns/op",
				goName(row.Test), goName(row.Devices), row.Bytes, l.Machine.Cores, s.Runs, s.Seconds*1e9)
			if row.Bytes > 0 {
				fmt.Fprintf(&text, "\t%.6g MB/s", float64(row.Bytes)/s.Seconds/1e6)
			}
			text.WriteByte('\n')
		}
	}
	_, err := io.WriteString(w, text.String())
	return err
}

func (m Machine) goHeader() string {
	text := fmt.Sprintf("goos: %s\ngoarch: %s\ncpu: %s\n", oneLine(m.OS), oneLine(m.Arch), oneLine(m.CPU))
	if len(m.GPUs) > 0 {
		text += "gpu: " + oneLine(strings.Join(m.GPUs, ", ")) + "\n"
	}
	return text
}

// goName makes text one part of a benchmark's name.
func goName(text string) string {
	return strings.Map(func(r rune) rune {
		if r == '/' || r == '=' || unicode.IsSpace(r) || unicode.IsControl(r) {
			return '_'
		}
		return r
	}, text)
}
