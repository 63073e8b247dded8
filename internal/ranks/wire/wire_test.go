package wire

import (
	"bytes"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

func roundTrip[T any](t *testing.T, value T) {
	t.Helper()
	var sizes []int
	for _, compress := range []bool{false, true} {
		data, err := Encode(value, compress)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := Decode[T](data); err != nil || !reflect.DeepEqual(got, value) {
			t.Fatalf("got %#v, %v; want %#v", got, err, value)
		}
		for cut := range min(len(data), 60) { // damage may give an error or a shorter value, but no panic
			_, _ = Decode[T](data[:cut])
		}
		sizes = append(sizes, len(data))
	}
	if sizes[1] > sizes[0] {
		t.Fatalf("compression grew %d bytes to %d", sizes[0], sizes[1])
	}
}

func TestValuesKeepTheirTypes(t *testing.T) {
	roundTrip(t, "")
	roundTrip(t, strings.Repeat("a", 3*longestRun))
	roundTrip(t, struct{}{})
	roundTrip(t, int64(math.MinInt64))
	roundTrip[*int](t, nil)
	roundTrip[any](t, nil)
	roundTrip[[]float32](t, nil)
	roundTrip(t, []time.Duration{1, 2})
	roundTrip(t, []complex128{1i, 1i, 1i, 2})
	roundTrip(t, map[int][]string{1: {"a"}, -2: {"", "b"}})
	roundTrip[any](t, []any{int64(1<<53 + 1), 1.0, uint64(math.MaxUint64), nil, [][]float32{{1}, {2, 3}}, map[string]int8{"a": 1}})
}

func TestRunsRoundTrip(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 2000 {
		width := 1 << random.IntN(5)
		var data []byte
		for range random.IntN(8) {
			element := make([]byte, width)
			for i := range element {
				element[i] = byte(random.IntN(2))
			}
			data = append(data, bytes.Repeat(element, 1+random.IntN(1+random.IntN(30)))...)
		}
		packed, smaller := packRuns(nil, data, width)
		if !smaller {
			continue
		}
		if got, err := unpackRuns(packed, width); err != nil || !bytes.Equal(got, data) || len(packed) >= len(data) {
			t.Fatalf("width %d: %v packed to %v and came back as %v, %v", width, data, packed, got, err)
		}
	}
}

func TestCompressionIsUsedOnlyWhenSmaller(t *testing.T) {
	varied := []float64{1.1, 2.2, 3.3, 4.4}
	plain, _ := Encode(varied, false)
	if packed, _ := Encode(varied, true); !bytes.Equal(packed, plain) {
		t.Errorf("data with no runs became %v", packed)
	}
	if packed, _ := Encode([][]float64{slices.Concat(varied, make([]float64, 10_000))}, true); len(packed) > 200 {
		t.Errorf("a sparse tally takes %d bytes", len(packed))
	}
	if _, err := unpackRuns([]byte{0xff, 0xff, 0xff, 0xff, 0xff, 0x7f, 0}, 1); err == nil {
		t.Error("an impossible run was unpacked")
	}
}
