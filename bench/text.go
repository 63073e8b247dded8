package bench

import (
	"fmt"
	"slices"
	"strings"

	"github.com/fanfold/fanfold/internal/units"
)

// String gives a table of the configurations, what limits the best one, and its lines for a job file.
func (r *Result) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "%s: %s on %s\n\n%s\n", oneLine(r.Name), units.Plural(r.Items, "item"), oneLine(r.Machine.String()), r.overview())
	for _, note := range r.notes() {
		fmt.Fprintln(&text, oneLine(note))
	}
	best := r.Best()
	if best == nil {
		return text.String()
	}
	fmt.Fprintf(&text, "\nBest: %s. %s\n", units.Rate(best.Rate), r.gain(best))
	if p := best.Profile; p != nil {
		var parts []string
		for _, part := range p.Load.parts() {
			parts = append(parts, fmt.Sprintf("%s %s", part.Cause, units.Percent(part.Share)))
		}
		fmt.Fprintf(&text, "Limited by: %s (busy: %s).\n%s\n\n%s", p.Limit, strings.Join(parts, ", "), advice[p.Limit], p.deviceTable(r.Items))
	}
	fmt.Fprintf(&text, "\nThe best settings, as lines for a job file:\n\n%s", best.Config.JobLines())
	return text.String()
}

// overview has a row for each measurement.
func (r *Result) overview() table {
	t := table{Headings: append(slices.Clone(configHeadings), "items/s", "spread", "p50", "p90", "p99", "busy", "memory", "limit", "answer")}
	best := r.Best()
	for i := range r.Measurements {
		m := &r.Measurements[i]
		cells := m.Config.cells()
		if m.timed() {
			cells = append(cells, units.SI(m.Rate), fmt.Sprintf("±%.1f%%", 100*m.Spread))
			if len(m.Samples) == 1 {
				cells[len(cells)-1] = "-"
			}
		}
		if p := m.Profile; p != nil && m.timed() {
			var busy []string
			for _, d := range p.Devices[:min(len(p.Devices), 4)] {
				busy = append(busy, units.Percent(d.Utilisation))
			}
			if len(p.Devices) > len(busy) {
				busy = append(busy, "…")
			}
			cells = append(cells, units.Duration(p.Latency.P50), units.Duration(p.Latency.P90),
				units.Duration(p.Latency.P99), strings.Join(busy, " "), units.Bytes(p.peakMemory()), string(p.Limit))
		}
		t.add(cells...)
		status := &t.Rows[i][len(t.Headings)-1]
		if *status = m.status(); m == best {
			*status += ", best"
		}
	}
	return t
}

func (m *Measurement) status() string {
	switch {
	case m.Error != "":
		return "FAILED"
	case m.differs():
		return "DIFFERS"
	case m.Check == nil:
		return "unchecked"
	}
	return "same"
}

// peakMemory is the largest peak of a device or the heap. A CPU's buffers are part of the heap.
func (p *Profile) peakMemory() int64 {
	peak := p.PeakHeap
	for _, d := range p.Devices {
		peak = max(peak, d.PeakMemory)
	}
	return peak
}

func (p *Profile) lanes() (n int) {
	for _, d := range p.Devices {
		n += d.Lanes
	}
	return n
}

func (p *Profile) deviceTable(items int) table {
	t := table{Headings: []string{"device", "lanes", "items", "busy", "peak memory", "uploaded", "downloaded"}}
	for _, d := range p.Devices {
		t.add(d.Device, fmt.Sprint(d.Lanes), units.Percent(float64(d.Items)/float64(items)), units.Percent(d.Utilisation),
			units.Bytes(d.PeakMemory), units.Bytes(d.BytesUploaded), units.Bytes(d.BytesDownloaded))
	}
	t.add("Go heap", "-", "-", "-", units.Bytes(p.PeakHeap))
	return t
}

// gain compares the best configuration with the first, which is often the job as it stands.
func (r *Result) gain(best *Measurement) string {
	first := &r.Measurements[0]
	switch {
	case first == best:
		return "That is the first configuration."
	case !first.timed():
		return "The first configuration has no figure."
	}
	text := fmt.Sprintf("That is %.2f times the first configuration", best.Rate/first.Rate)
	// The best of many may be lucky, so the significance level is divided among them all.
	if classify(first.rates(r.Items), best.rates(r.Items), 0, falseAlarms/float64(len(r.Measurements))) != Faster {
		text += ", which may be noise"
	}
	return text + "."
}

// observerCost is how much longer than a sample an observed run may take without a remark.
const observerCost = 1.5

// notes are the sentences that go with the overview.
func (r *Result) notes() []string {
	var notes []string
	if r.Interrupted {
		notes = append(notes, "Interrupted: these figures are incomplete.")
	}
	largest, slowed := 0.0, 0
	for _, m := range r.Measurements {
		if m.Check != nil {
			largest = max(largest, m.Check.Largest)
		}
		if m.Profile != nil && m.Profile.Seconds*m.Rate > observerCost*float64(r.Items) {
			slowed++
		}
	}
	if r.Tolerance == nil {
		notes = append(notes, "Answers were not checked.")
	} else {
		notes = append(notes, fmt.Sprintf("Answers are compared with the first within %s; the largest relative difference is %.2g.", r.Tolerance, largest))
	}
	if slowed > 0 {
		notes = append(notes, fmt.Sprintf("In %s, observed runs were much slower than timed ones, so the columns after spread are rough.", units.Plural(slowed, "configuration")))
	}
	for _, warning := range r.Warnings {
		notes = append(notes, "Warning: "+warning)
	}
	for _, m := range r.Measurements {
		if problem := m.problem(); problem != "" {
			notes = append(notes, m.Config.phrase()+": "+problem)
		}
	}
	return notes
}
