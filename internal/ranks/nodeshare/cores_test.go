package nodeshare

import (
	"slices"
	"testing"
)

func TestAssignCores(t *testing.T) {
	all, low, high := []int{0, 1, 2, 3, 4, 5, 6, 7}, []int{0, 1, 2, 3}, []int{4, 5, 6, 7}
	for _, c := range []struct {
		name    string
		allowed [][]int
		want    []int
	}{
		{"unbound", [][]int{all, all, all}, []int{3, 3, 2}},
		{"bound to cores of their own", [][]int{low, high}, []int{4, 4}},
		{"bound to sockets", [][]int{low, high, low}, []int{2, 4, 2}},
		{"one bound and one not", [][]int{all, low}, []int{4, 4}},
		{"more ranks than cores", [][]int{{0, 1}, {0, 1}, {0, 1}}, []int{1, 1, 0}},
	} {
		if got := assignCores(c.allowed); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", c.name, got, c.want)
		}
	}
}
