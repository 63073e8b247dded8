package team

// A layout is how many workers there are, and how they are grouped.
type layout struct{ workers, groups int }

// A span says with whom a worker does a collective. The workers that do one together are a circle.
type span uint8

const (
	wholeTeam    span = iota
	ownGroup          // consecutive workers
	counterparts      // the workers that have the same place in every group
	spans
)

// A seat is a worker's place in a circle.
type seat struct{ circle, rank, size int }

func (l layout) seat(s span, worker int) seat {
	groupSize := l.workers / l.groups
	switch s {
	case ownGroup:
		return seat{worker / groupSize, worker % groupSize, groupSize}
	case counterparts:
		return seat{worker % groupSize, worker / groupSize, l.groups}
	}
	return seat{0, worker, l.workers}
}
