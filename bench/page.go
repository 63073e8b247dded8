package bench

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"time"

	"github.com/fanfold/fanfold/internal/units"
)

//go:embed page.html
var pageTemplate string

// A page is what page.html shows.
type page struct {
	Title, Subtitle string
	Best            *bestPanel
	Charts          []chart
	Tables          []pageTable
}

type bestPanel struct {
	Rate, Headline, JobLines string
	Limit                    Cause
	Advice                   string
	Load                     []loadPart
}

type pageTable struct {
	Title string
	table
	// Classes and Bars, a fraction, are empty or have an element for each row.
	Classes []string
	Bars    []float64
	Notes   []string
}

func (p page) write(w io.Writer) error {
	// Parsing here keeps the cost out of the start of every program that imports this package.
	t, err := template.New("page").Funcs(template.FuncMap{"percent": units.Percent}).Parse(pageTemplate)
	if err != nil {
		return err
	}
	return t.Execute(w, p)
}

// WriteHTML writes one page, which needs no other file and no network, with the table and with plots
// of throughput against batch size, of scaling, and of the lanes over time.
func (r *Result) WriteHTML(w io.Writer) error {
	p := page{Title: r.Name, Subtitle: fmt.Sprintf("%s · %s · %s", units.Plural(r.Items, "item"), r.Machine, formatDate(r.Start))}
	for _, draw := range []func() (chart, error){r.batchChart, r.scalingChart, r.timelineChart} {
		c, err := draw()
		if err != nil {
			return err
		}
		p.Charts = append(p.Charts, c)
	}
	best := r.Best()
	overview := pageTable{Title: "Configurations", table: r.overview(), Notes: r.notes()}
	for i := range r.Measurements {
		m, class, bar := &r.Measurements[i], "bad", 0.0
		if m.problem() == "" && best != nil {
			class, bar = "", m.Rate/best.Rate
		}
		if m == best {
			class = "best"
		}
		overview.Classes, overview.Bars = append(overview.Classes, class), append(overview.Bars, bar)
	}
	p.Tables = []pageTable{overview}
	if best != nil {
		p.Best = &bestPanel{Rate: units.SI(best.Rate), Headline: r.gain(best), JobLines: best.Config.JobLines()}
		if profile := best.Profile; profile != nil {
			p.Best.Limit, p.Best.Advice, p.Best.Load = profile.Limit, advice[profile.Limit], profile.Load.parts()
			p.Tables = append(p.Tables, pageTable{Title: "Devices of the best configuration", table: profile.deviceTable(r.Items)})
		}
	}
	return p.write(w)
}

// WriteHTML writes one page, which needs no other file and no network, with the tables and with plots
// of bandwidth against size.
func (l *Limits) WriteHTML(w io.Writer) error {
	charts, err := l.charts()
	if err != nil {
		return err
	}
	copies, collectives := l.tables()
	tables := []pageTable{{Title: "Copies and launches", table: copies}, {Title: "Collectives", table: collectives}}
	if err := l.Err(); err != nil {
		tables[1].Notes = []string{err.Error()}
	}
	return page{Title: "Limits of the machine", Subtitle: fmt.Sprintf("%s · %s", l.Machine, formatDate(l.Start)), Charts: charts, Tables: tables}.write(w)
}

func formatDate(t time.Time) string { return t.Format("2 January 2006, 15:04 MST") }
