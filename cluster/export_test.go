package cluster

// Grace lets tests shorten the wait for a stalled transfer.
var Grace = &grace

// Retired counts the closed communicators whose handles are not yet freed.
func Retired() int {
	retired.Lock()
	defer retired.Unlock()
	return len(retired.comms)
}

// AbandonedRequests counts the requests that MPI still holds for cancelled calls.
func AbandonedRequests() int {
	abandoned.Lock()
	defer abandoned.Unlock()
	return len(abandoned.pending)
}
