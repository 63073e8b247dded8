package bench

import (
	"fmt"
	"html/template"
	"image/color"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"
)

// A chart is a figure of a page. Its legend is HTML, which wraps and never covers the data.
type chart struct {
	Title, Caption string
	SVG            template.HTML // empty if there is nothing to draw
	Legend         []legendEntry
	Wide           bool
}

type legendEntry struct {
	Label, Colour string
	Dashed        bool
}

var palette = []color.NRGBA{
	{0x25, 0x63, 0xeb, 0xff}, {0xea, 0x58, 0x0c, 0xff}, {0x05, 0x96, 0x69, 0xff}, {0xc0, 0x26, 0xd3, 0xff}, {0xca, 0x8a, 0x04, 0xff},
	{0x08, 0x91, 0xb2, 0xff}, {0xdc, 0x26, 0x26, 0xff}, {0x65, 0xa3, 0x0d, 0xff}, {0x4c, 0x1d, 0x95, 0xff},
}

var (
	inkColour  = color.NRGBA{0x47, 0x55, 0x69, 0xff}
	gridColour = color.NRGBA{0xe2, 0xe8, 0xf0, 0xff}
	dashes     = []vg.Length{5, 4}
)

func (c *chart) addLegend(label string, colour color.NRGBA, dashed bool) {
	c.Legend = append(c.Legend, legendEntry{label, fmt.Sprintf("#%02x%02x%02x", colour.R, colour.G, colour.B), dashed})
}

func newPlot(xLabel, yLabel string) *plot.Plot {
	p := plot.New()
	sans := font.Font{Typeface: "Liberation", Variant: "Sans", Size: 10}
	p.X.Label.Text, p.Y.Label.Text = xLabel, yLabel
	for _, axis := range []*plot.Axis{&p.X, &p.Y} {
		axis.Label.TextStyle.Font, axis.Tick.Label.Font = sans, sans
		axis.Label.TextStyle.Color, axis.Tick.Label.Color = inkColour, inkColour
		axis.Color, axis.Tick.Color = gridColour, gridColour
		axis.Label.Padding = 6
	}
	grid := plotter.NewGrid()
	grid.Horizontal.Color, grid.Vertical.Color = gridColour, gridColour
	p.Add(grid)
	return p
}

// roundTicks labels round multiples from 0 up.
func roundTicks(format func(float64) string) plot.TickerFunc {
	return func(_, most float64) (ticks []plot.Tick) {
		step := math.Pow(10, math.Floor(math.Log10(most))-1)
		for _, factor := range []float64{1, 2, 5, 10, 20} {
			if most/(step*factor) <= 7 {
				step *= factor
				break
			}
		}
		for i := 0.0; i <= 7 && i*step <= most; i++ {
			ticks = append(ticks, plot.Tick{Value: i * step, Label: format(i * step)})
		}
		return ticks
	}
}

func (c *chart) draw(p *plot.Plot, width, height vg.Length) error {
	canvas := vgsvg.New(width, height)
	p.Draw(draw.Crop(draw.New(canvas), 2, -10, 2, -6))
	var text strings.Builder
	if _, err := canvas.WriteTo(&text); err != nil {
		return err
	}
	_, svg, _ := strings.Cut(text.String(), "<svg")
	c.SVG = template.HTML("<svg" + svg) // vgsvg escapes its text
	return nil
}

// A point has a bar from low to high.
type point struct{ x, y, low, high float64 }

// A series is a line of a chart.
type series struct {
	label  string
	points []point
	// level, if positive, is a dashed line across the chart in the same colour.
	level      float64
	levelLabel string
}

func (s *series) Len() int                { return len(s.points) }
func (s *series) XY(i int) (x, y float64) { return s.points[i].x, s.points[i].y }
func (s *series) YError(i int) (below, above float64) {
	return s.points[i].y - s.points[i].low, s.points[i].high - s.points[i].y
}

// seriesFor finds the series with a label, and adds it if there is none.
func seriesFor(all *[]*series, label string) *series {
	if i := slices.IndexFunc(*all, func(s *series) bool { return s.label == label }); i >= 0 {
		return (*all)[i]
	}
	*all = append(*all, &series{label: label})
	return (*all)[len(*all)-1]
}

// An axis is how a chart labels one direction.
type axis struct {
	label  string
	format func(float64) string
	log    bool
}

const maxXTicks = 8

// drawLines draws as many series as the palette has colours. With ideal set, it adds the line on
// which the first series would lie if y grew in proportion to x.
func (c *chart) drawLines(all []*series, x, y axis, ideal bool) error {
	if len(all) > len(palette) {
		c.Caption += fmt.Sprintf(" %d of %d lines are shown.", len(palette), len(all))
		all = all[:len(palette)]
	}
	p := newPlot(x.label, y.label)
	var xs []float64
	for i, s := range all {
		slices.SortStableFunc(s.points, func(a, b point) int { return int(a.x - b.x) })
		line, dots, err := plotter.NewLinePoints(s)
		if err != nil {
			return err
		}
		bars, err := plotter.NewYErrorBars(s)
		if err != nil {
			return err
		}
		line.Color, line.Width, bars.Color = palette[i], 1.6, palette[i]
		dots.GlyphStyle = draw.GlyphStyle{Color: palette[i], Radius: 2.6, Shape: draw.CircleGlyph{}}
		p.Add(bars, line, dots)
		c.addLegend(s.label, palette[i], false)
		if s.level > 0 {
			c.addGuide(p, s.levelLabel, palette[i], func(float64) float64 { return s.level })
			p.Y.Max = max(p.Y.Max, s.level)
		}
		for _, at := range s.points {
			xs = append(xs, at.x)
		}
	}
	if first := all[0].points[0]; ideal {
		c.addGuide(p, "in proportion", inkColour, func(x float64) float64 { return first.y * x / first.x })
		p.Y.Max = max(p.Y.Max, min(1.5*p.Y.Max, first.y*p.X.Max/first.x))
	}
	p.Y.Min, p.Y.Max, p.Y.Tick.Marker = 0, 1.05*p.Y.Max, roundTicks(y.format)
	if x.log {
		p.X.Scale = plot.LogScale{}
		p.X.Min, p.X.Max = p.X.Min/1.2, p.X.Max*1.2
	}
	p.X.Tick.Marker = spacedTicks(xs, p.X, x.format)
	return c.draw(p, 420, 250)
}

func (c *chart) addGuide(p *plot.Plot, label string, colour color.NRGBA, f func(float64) float64) {
	guide := plotter.NewFunction(f)
	guide.Color, guide.Dashes, guide.Samples = colour, dashes, 2
	p.Add(guide)
	c.addLegend(label, colour, true)
}

// spacedTicks labels those of the values whose labels would not collide.
func spacedTicks(values []float64, on plot.Axis, format func(float64) string) (ticks plot.ConstantTicks) {
	slices.Sort(values)
	for _, v := range values {
		if len(ticks) == 0 || on.Norm(v)-on.Norm(ticks[len(ticks)-1].Value) >= 1.0/(maxXTicks+2) {
			ticks = append(ticks, plot.Tick{Value: v, Label: format(v)})
		}
	}
	return ticks
}
