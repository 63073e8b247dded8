package bench

import (
	"context"
	"errors"
	"math"
	"testing"

	"github.com/fanfold/fanfold/collective"
	"github.com/fanfold/fanfold/dispatcher"
	"github.com/fanfold/fanfold/generator"
)

// checkOf compares a run in which item 5 gives other with one in which it gives first.
func checkOf(t *testing.T, tolerance *Tolerance, first, other any) *Check {
	t.Helper()
	work := each(func(b *dispatcher.Batch, i int) any {
		switch {
		case i != 5:
			return float64(i)
		case b.Len == 12:
			return first
		}
		return other
	})
	return run(t, Map("values", upTo(12), work), Options{Batches: []int{12, 4}, Tolerance: tolerance}).Measurements[1].Check
}

func TestAnswersAreComparedWithinTheTolerance(t *testing.T) {
	type record struct {
		name  string
		state *[2]complex128
		ok    bool
	}
	nan, inf := math.NaN(), math.Inf(1)
	for i, c := range []struct {
		first, other any
		tolerance    *Tolerance
		same         bool
	}{
		{1.0, 1.000001, nil, true},
		{1.0, 1.0001, nil, false},
		{1e-30, 2e-30, nil, false},
		{1e-30, -2e-30, &Tolerance{Absolute: 1e-20}, true},
		{1.0, math.Nextafter(1, 2), &Tolerance{}, false},
		{nan, -nan, nil, true},
		{nan, 1.0, &Tolerance{Absolute: 1e300}, false},
		{0.0, nan, nil, false},
		{inf, inf, nil, true},
		{inf, -inf, &Tolerance{Relative: 10}, false},
		{math.MaxFloat64, -math.MaxFloat64, nil, false},
		{0.0, math.Copysign(0, -1), &Tolerance{}, true},
		{int64(1 << 62), int64(1<<62 + 1), nil, false},
		{collective.ToFloat16(1), collective.ToFloat16(1.001), &Tolerance{Relative: 0.01}, true},
		{record{"a", &[2]complex128{1i}, true}, record{"a", &[2]complex128{1.000001i}, true}, nil, true},
		{record{name: "a"}, record{name: "b"}, nil, false},
		{record{ok: true}, record{}, nil, false},
		{map[string]int{"a": 1, "b": 2, "c": 3}, map[string]int{"c": 3, "b": 2, "a": 1}, nil, true},
		{map[string]int{"a": 1}, map[string]int{"b": 1}, nil, false},
		{[][]int{{1}, {}}, [][]int{{}, {1}}, nil, false},
	} {
		if check := checkOf(t, c.tolerance, c.first, c.other); (check.Differences == 0) != c.same {
			t.Errorf("case %d, %v and %v: %+v", i, c.first, c.other, check)
		}
	}
	if c := checkOf(t, nil, 2.0, 4.0); *c != (Check{Differences: 1, First: "result 5 has 4 in place of 2", Largest: 0.5}) {
		t.Errorf("%+v", c)
	}
}

func TestAnAnswerOfAnotherLengthDiffersAndIsNeverBest(t *testing.T) {
	onePerBatch := func(context.Context, *dispatcher.Batch, generator.Span) ([]int, error) { return []int{0}, nil }
	r := run(t, Map("length", upTo(600), onePerBatch), Options{Batches: []int{2, 1, 600}})
	contains(t, r.Err().Error(), "in place of nothing", "ends early")
	if r.Best() != &r.Measurements[0] {
		t.Errorf("the best is %v", r.Best().Config)
	}
	r = run(t, Map("length", upTo(600), onePerBatch), Options{Batches: []int{2, 1}, SkipCheck: true})
	must(t, r.Err())
	contains(t, r.String(), "not checked")
}

func TestAnAnswerThatCannotBeComparedIsAnError(t *testing.T) {
	type loop struct{ next *loop }
	ring := new(loop)
	ring.next = ring
	for _, value := range []any{ring, make(chan int)} {
		work := each(func(*dispatcher.Batch, int) any { return value })
		if _, err := Run(t.Context(), Map("odd", upTo(1), work), brief(Options{})); !errors.Is(err, errUncheckable) {
			t.Errorf("%T: %v", value, err)
		}
	}
}

func TestEachWithAReducer(t *testing.T) {
	reducer, err := collective.NewReducer[int64](collective.Sum, 1)
	must(t, err)
	defer reducer.Close()
	generate := func() generator.WorkGenerator[generator.Span] {
		must(t, reducer.Reset())
		return generator.Range(0, 100)
	}
	work := func(_ context.Context, b *dispatcher.Batch, s generator.Span) (struct{}, error) {
		partial, err := reducer.Partial(b.Lane())
		if err != nil {
			return struct{}{}, err
		}
		bins, err := partial.Host()
		bins[0] += int64(min(s.Len(), 50))
		return struct{}{}, err
	}
	finish := func(ctx context.Context) ([]int64, error) {
		total := make([]int64, 1)
		return total, reducer.Finish(ctx, total)
	}
	r := run(t, Each("tally", generate, work, finish), Options{Devices: []string{"cpu", "cpu@2"}, Batches: []int{7, 100}})
	for _, m := range r.Measurements {
		if want := map[int]string{100: "the answer has 50 in place of 100"}[m.Config.Batch]; m.Error != "" || m.Check.First != want {
			t.Errorf("%v: %s", m.Config, m.problem())
		}
	}
}
