// Package ranges holds sets of integers as sorted half-open ranges.
package ranges

import (
	"slices"
	"sort"
)

// A Range is the integers from Lo up to, but not including, Hi.
type Range struct {
	Lo int `json:"lo"`
	Hi int `json:"hi"`
}

// A Set is ascending ranges that are not empty and do not touch. The zero Set is empty.
type Set []Range

// Add puts r in the set.
func (s *Set) Add(r Range) {
	if r.Lo >= r.Hi {
		return
	}
	old := *s
	first := sort.Search(len(old), func(i int) bool { return old[i].Hi >= r.Lo })
	end := sort.Search(len(old), func(i int) bool { return old[i].Lo > r.Hi })
	if first < end {
		r = Range{min(r.Lo, old[first].Lo), max(r.Hi, old[end-1].Hi)}
	}
	*s = slices.Replace(old, first, end, r)
}

// Has reports whether x is in the set.
func (s Set) Has(x int) bool {
	i := sort.Search(len(s), func(i int) bool { return s[i].Hi > x })
	return i < len(s) && s[i].Lo <= x
}

// Count returns the number of integers in the set.
func (s Set) Count() int {
	n := 0
	for _, r := range s {
		n += r.Hi - r.Lo
	}
	return n
}

// Missing returns the integers of [0, n) that are not in the set, which must lie within [0, n).
func (s Set) Missing(n int) Set {
	var gaps Set
	at := 0
	for _, r := range s {
		gaps.Add(Range{at, r.Lo})
		at = r.Hi
	}
	gaps.Add(Range{at, n})
	return gaps
}

// Within reports whether s is a well-formed set inside [0, n).
func (s Set) Within(n int) bool {
	last := -1
	for _, r := range s {
		if r.Lo <= last || r.Hi <= r.Lo {
			return false
		}
		last = r.Hi
	}
	return last <= n
}
