package wire

import (
	"math"
	"strings"
	"testing"
	"time"
)

type options struct {
	hidden  int //nolint:unused // it shifts the numbers of the fields that travel
	Seed    *int
	Name    **string
	Start   *time.Time
	Weights *[]float64
	Rows    [][]int
	Extra   any
	Next    *options
}

func TestZerosArriveAsTheyWere(t *testing.T) {
	zeros := options{Seed: new(0), Name: new(new("")), Start: &time.Time{}, Weights: new([]float64(nil)),
		Rows: [][]int{nil, {}, {1}}, Extra: map[string]any{"empty": []string{}, "list": []any{[]int{}}}}
	roundTrip(t, zeros)
	roundTrip(t, options{Next: &options{Weights: &[]float64{}, Next: &options{}}})
	roundTrip(t, map[[2]int][]options{{0, 0}: {{}, zeros}, {1, 2}: {}})
	roundTrip(t, map[any][]int{nil: {}, "a": {}, 1: nil})
	roundTrip(t, new(false))
	roundTrip(t, []float64{})
	roundTrip(t, []string{})

	negative := math.Copysign(0, -1)
	type signs struct {
		A float32
		B *float64
		C complex128
		D []float64
		E any
	}
	got := sendAs[[]signs](t, []signs{{}, {float32(negative), &negative, complex(0, negative), []float64{negative}, negative}})[1]
	for i, x := range []float64{sendAs[float64](t, negative), float64(got.A), *got.B, -real(got.C), imag(got.C), got.D[0], got.E.(float64)} {
		if x != 0 || !math.Signbit(x) {
			t.Errorf("zero %d lost its sign", i)
		}
	}
}

func sendAs[To, From any](t *testing.T, value From) To {
	t.Helper()
	got, err := trySendAs[To](value)
	if err != nil {
		t.Fatal(err)
	}
	return got
}

func trySendAs[To, From any](value From) (got To, err error) {
	data, err := Encode(value, false)
	if err != nil {
		return got, err
	}
	return Decode[To](data)
}

func errorOf[T any](_ T, err error) error { return err }

func TestAnotherTypeIsRefused(t *testing.T) {
	type point struct{ X, Y float64 }
	for i, err := range []error{
		errorOf(trySendAs[float32](0.1)),
		errorOf(trySendAs[[][]float32]([][]float64{{0.1}})),
		errorOf(trySendAs[map[string]int8](map[string]int64{"a": 1})),
		errorOf(trySendAs[struct{ X float64 }](point{1, 2})),
		errorOf(trySendAs[struct{ X, Z float64 }](point{1, 2})),
	} {
		if err == nil || !strings.Contains(err.Error(), "another type") {
			t.Errorf("case %d: got %v", i, err)
		}
	}
	if got := sendAs[struct{ X, Y float64 }](t, &point{1, 2}); got != (point{1, 2}) {
		t.Errorf("a pointer arrived as %v", got)
	}
}

func TestValueThatContainsItselfIsRefused(t *testing.T) {
	ring, list, table := &options{}, []any{nil}, map[string]any{}
	ring.Next, list[0], table["self"] = ring, list, table
	for i, err := range []error{errorOf(Encode(ring, false)), errorOf(Encode(list, false)), errorOf(Encode(table, false))} {
		if err == nil || !strings.Contains(err.Error(), "contains itself") {
			t.Errorf("case %d: got %v", i, err)
		}
	}
	var chain *options
	shared := &options{Seed: new(0)}
	for range 5 * suspectDepth {
		chain = &options{Next: chain, Seed: shared.Seed}
	}
	roundTrip(t, chain)
}

func TestAStructThatInheritsAnEncodingIsRefused(t *testing.T) {
	type stamped struct {
		time.Time
		Count int
	}
	if _, err := Encode([]*stamped{{Count: 1}}, false); err == nil || !strings.Contains(err.Error(), "embeds time.Time") {
		t.Errorf("got %v", err)
	}
}
