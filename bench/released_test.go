package bench_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/fanfold/fanfold/bench"
)

// Every value that release d727512 saved must still be there when the result is saved again.
func TestReleasedResultOpensWhole(t *testing.T) {
	saved, err := os.ReadFile("testdata/released/result.json")
	if err != nil {
		t.Fatal(err)
	}
	r, err := bench.ReadResult(bytes.NewReader(saved))
	if err != nil {
		t.Fatal(err)
	}
	var again bytes.Buffer
	var before, after any
	if err := errors.Join(r.WriteJSON(&again), json.Unmarshal(saved, &before), json.Unmarshal(again.Bytes(), &after)); err != nil {
		t.Fatal(err)
	}
	kept := leaves("", after, map[string]any{})
	for path, want := range leaves("", before, map[string]any{}) {
		if kept[path] != want && path != ".version" {
			t.Errorf("%s was %v, and is %v", path, want, kept[path])
		}
	}
}

func leaves(path string, value any, into map[string]any) map[string]any {
	switch value := value.(type) {
	case map[string]any:
		for key, v := range value {
			leaves(path+"."+key, v, into)
		}
	case []any:
		for i, v := range value {
			leaves(fmt.Sprint(path, ".", i), v, into)
		}
	default:
		into[path] = value
	}
	return into
}
