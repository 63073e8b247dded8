package checkpoint

import (
	"bytes"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/fanfold/fanfold/job/internal/ranges"
)

const fixture = "testdata/version1.checkpoint"

var sample = &State{
	Identity: map[string]string{"items": "1000", "seed": "7"},
	Finished: ranges.Set{{Lo: 0, Hi: 2}},
	Started: []*Point{
		{Index: 2, Done: ranges.Set{{Lo: 0, Hi: 10}, {Lo: 500, Hi: 600}}, Tallies: [][]byte{[]byte("n\x00\x00\x00"), []byte("\n\r\n\x00\x00\x00\x00\x00")}},
		{Index: 4, Done: ranges.Set{{Lo: 3, Hi: 4}}, Tallies: [][]byte{{1, 0, 0, 0}, {2, 0, 0, 0, 0, 0, 0, 0}}},
	},
}

func encoded(t *testing.T, s *State) []byte {
	t.Helper()
	var b bytes.Buffer
	if err := s.Encode(&b); err != nil {
		t.Fatal(err)
	}
	return b.Bytes()
}

func TestVersion1StillOpens(t *testing.T) {
	got, err := Load(fixture)
	if err != nil || !reflect.DeepEqual(got, sample) {
		t.Fatalf("got %+v, %v", got, err)
	}
	if stored, _ := os.ReadFile(fixture); Version == 1 && !bytes.Equal(stored, encoded(t, sample)) {
		t.Error("the format changed, and its version did not")
	}
}

func TestRoundTrip(t *testing.T) {
	for _, want := range []*State{sample, {Publishing: true}, {Started: []*Point{{Done: ranges.Set{{Hi: 1}}}}}} {
		if got, err := decode(encoded(t, want)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, %v; want %+v", got, err, want)
		}
	}
}

func TestEveryCutAndFlippedByteIsRefused(t *testing.T) {
	whole := encoded(t, sample)
	for i := range whole {
		flipped := bytes.Clone(whole)
		flipped[i] ^= 1
		for _, data := range [][]byte{whole[:i], flipped} {
			if _, err := decode(data); err == nil {
				t.Fatalf("damage at byte %d went unnoticed", i)
			}
		}
	}
}

func TestLaterVersionIsNamed(t *testing.T) {
	if _, err := decode([]byte("fanfold checkpoint 2\n")); err == nil || !strings.Contains(err.Error(), "version 2") {
		t.Fatal(err)
	}
}
