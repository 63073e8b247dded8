package cluster

// Grace lets tests shorten the wait for a stalled transfer.
var Grace = &grace

// Orphans counts the requests that MPI still holds for cancelled calls.
func Orphans() int {
	orphans.Lock()
	defer orphans.Unlock()
	return len(orphans.pending)
}
