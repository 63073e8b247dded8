package dev

import "testing"

func TestWholeUndoesSlicing(t *testing.T) {
	whole := Region{block: &allocation{bytes: 64}, bytes: 64}
	if got := whole.Slice(8, 40).Slice(4, 4).Whole(); got != whole {
		t.Errorf("got %+v, want %+v", got, whole)
	}
	if got := (Region{}).Whole(); got != (Region{}) {
		t.Errorf("the zero Region is part of %+v", got)
	}
}
