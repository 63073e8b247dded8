package generator_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/fanfold/fanfold/generator"
)

// drain collects the batches of g, and the error that ended it unless that is io.EOF.
func drain[I any](t *testing.T, g generator.WorkGenerator[I], n int) (batches []I, _ error) {
	t.Helper()
	for {
		work, items, err := g.Next(t.Context(), n)
		if items > 0 {
			batches = append(batches, work)
		}
		if errors.Is(err, io.EOF) {
			return batches, nil
		} else if err != nil {
			return batches, err
		}
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || errors.Is(err, io.EOF) || !strings.Contains(err.Error(), text) {
		t.Errorf("error = %v, want one with %q", err, text)
	}
}

func closedChan[T any](xs []T) <-chan T {
	ch := make(chan T, len(xs))
	for _, x := range xs {
		ch <- x
	}
	close(ch)
	return ch
}

type byteGenerator = generator.WorkGenerator[[]byte]

var byteSources = map[string]func([]byte) byteGenerator{
	"Slice":   func(xs []byte) byteGenerator { return generator.Slice(xs) },
	"Seq":     func(xs []byte) byteGenerator { return generator.Seq(slices.Values(xs)) },
	"Chan":    func(xs []byte) byteGenerator { return generator.Chan(closedChan(xs)) },
	"Records": func(xs []byte) byteGenerator { return generator.Records(bytes.NewReader(xs), 1) },
	"RecordStream": func(xs []byte) byteGenerator {
		return generator.Records(iotest.DataErrReader(iotest.HalfReader(bytes.NewReader(xs))), 1)
	},
	"WithTotal": func(xs []byte) byteGenerator { return generator.WithTotal(generator.Seq(slices.Values(xs)), len(xs)) },
}

func TestEveryItemComesOnceAndInOrder(t *testing.T) {
	for name, source := range byteSources {
		t.Run(name, func(t *testing.T) {
			rng := rand.New(rand.NewPCG(1, 2))
			for total := range 100 {
				want := make([]byte, total)
				for i := range want {
					want[i] = byte(i)
				}
				g := source(slices.Clone(want))
				if _, _, err := g.Next(t.Context(), 0); err == nil || errors.Is(err, io.EOF) {
					t.Fatalf("Next(0): error = %v", err)
				}
				var batches [][]byte
				for left := total; left > 0; {
					if s, ok := g.(generator.Sized); ok && s.Remaining() >= 0 && s.Remaining() != left {
						t.Fatalf("Remaining = %d, want %d", s.Remaining(), left)
					}
					n := []int{1, 2, 7, 20, 33, math.MaxInt}[rng.IntN(6)]
					work, items, err := g.Next(t.Context(), n)
					if err != nil || items != min(n, left) || len(work) != items || cap(work) != items {
						t.Fatalf("Next(%d) with %d left = len %d, cap %d, %d, %v", n, left, len(work), cap(work), items, err)
					}
					head, tail := g.(generator.Splitter[[]byte]).Split(work, items/2)
					_, _ = append(head, 255), append(tail, 255)
					batches = append(batches, head, tail)
					left -= items
				}
				for range 2 {
					if _, items, err := g.Next(t.Context(), 1); items != 0 || !errors.Is(err, io.EOF) {
						t.Fatalf("after the end: %d, %v", items, err)
					}
				}
				if got := slices.Concat(batches...); !slices.Equal(got, want) {
					t.Fatalf("got %v, want %v", got, want)
				}
			}
		})
	}
}

func firstError[I any](g generator.WorkGenerator[I]) error {
	_, _, err := g.Next(context.Background(), 1)
	return err
}

func TestBadArgumentsAreErrors(t *testing.T) {
	for text, err := range map[string]error{
		"ends before it starts": firstError(generator.Range(3, 2)),
		"than an int can count": firstError(generator.Range(math.MinInt, 1)),
		"iterator is nil":       firstError(generator.Seq[int](nil)),
		"channel is nil":        firstError(generator.Chan[int](nil)),
		"reader is nil":         firstError(generator.Records(nil, 1)),
		"size is 0 bytes":       firstError(generator.Records(strings.NewReader("x"), 0)),
		"function is nil":       firstError(generator.Func[int](nil)),
		"generator is nil":      firstError(generator.WithTotal[int](nil, 1)),
		"total is -1":           firstError(generator.WithTotal(generator.Range(0, 1), -1)),
	} {
		wantError(t, err, text)
	}
}

func TestRangeReachesTheLargestInt(t *testing.T) {
	g := generator.Range(math.MaxInt-5, math.MaxInt)
	got, err := drain(t, g, 3)
	want := []generator.Span{{math.MaxInt - 5, math.MaxInt - 2}, {math.MaxInt - 2, math.MaxInt}}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v, want %v", got, err, want)
	}
	head, tail := g.(generator.Splitter[generator.Span]).Split(generator.Span{Lo: -2, Hi: 5}, 3)
	if head != (generator.Span{Lo: -2, Hi: 1}) || tail != (generator.Span{Lo: 1, Hi: 5}) {
		t.Errorf("Split = %v, %v", head, tail)
	}
}

func TestWithTotalDoesNotInventASplitter(t *testing.T) {
	g := generator.WithTotal(generator.Func(func(context.Context, int) (int, int, error) { return 0, 1, nil }), 1)
	if _, ok := g.(generator.Splitter[int]); ok {
		t.Error("a function's batches can be split")
	}
}

func TestInMemoryGeneratorsDoNotAllocate(t *testing.T) {
	xs := make([]int, 1000)
	table, err := generator.NewTable(generator.NewColumn("x", xs, 1))
	if err != nil {
		t.Fatal(err)
	}
	slice, span, columns, ctx := generator.Slice(xs), generator.Range(0, 1000), generator.Columns(table), t.Context()
	allocs := testing.AllocsPerRun(100, func() {
		_, _, _ = slice.Next(ctx, 2)
		_, _, _ = span.Next(ctx, 2)
		rows, _, _ := columns.Next(ctx, 2)
		_, _ = generator.Values[int](rows, "x")
	})
	if allocs != 0 {
		t.Errorf("%v allocations a batch", allocs)
	}
}

func benchmarkNext[I any](b *testing.B, g generator.WorkGenerator[I]) {
	b.ReportAllocs()
	ctx := b.Context()
	for b.Loop() {
		if _, _, err := g.Next(ctx, 1); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkSlice(b *testing.B) { benchmarkNext(b, generator.Slice(make([]struct{}, math.MaxInt))) }
func BenchmarkRange(b *testing.B) { benchmarkNext(b, generator.Range(0, math.MaxInt)) }
