package team

// A layout is how many workers there are, and how they are grouped.
type layout struct{ workers, groups int }

// A partition divides the workers into communicators: sets that do a collective together.
type partition uint8

const (
	wholeTeam    partition = iota
	ownGroup               // consecutive workers
	counterparts           // the workers that have the same rank in every group
	partitionCount
)

// A placement is which communicator of a partition a worker is in, and where.
type placement struct{ comm, rank, size int }

func (l layout) place(s partition, worker int) placement {
	groupSize := l.workers / l.groups
	switch s {
	case ownGroup:
		return placement{worker / groupSize, worker % groupSize, groupSize}
	case counterparts:
		return placement{worker % groupSize, worker / groupSize, l.groups}
	}
	return placement{0, worker, l.workers}
}
