package dispatcher

// A runState is how far a run has come. It changes under the dispatcher's lock while the run is in
// progress; before and after that, the run is its caller's alone.
type runState uint8

const (
	// runNew has not joined the dispatcher. Next: runGenerating, runDraining if it is known to be
	// empty, or runStopped if it is refused.
	runNew runState = iota
	// runGenerating takes batches from its generator. Next: runDraining or runStopping.
	runGenerating
	// runDraining has all its batches, and some wait or run. Next: runCompleted or runStopping.
	runDraining
	// runStopping has failed or was cancelled. It starts nothing, and waits for its batches and its
	// generator to return. Next: runStopped.
	runStopping
	// runCompleted ran every batch. Next: runStopped, if its results cannot be delivered or reduced.
	runCompleted
	// runStopped ended with an error and has no results. Nothing follows it.
	runStopped
)

// inProgress reports whether the run is among those that the lanes serve.
func (s runState) inProgress() bool { return runGenerating <= s && s <= runStopping }

func (s runState) stopped() bool { return s == runStopping || s == runStopped }

// A fetchState says who is calling a run's generator outside the lock. In-memory generators are
// called under the lock, so their runs stay at fetchNone.
type fetchState uint8

const (
	// fetchNone: nobody is. Next: fetchOffered, fetchOnLane by the fast path, or fetchOffLane.
	fetchNone fetchState = iota
	// fetchOffered: a lane was asked to, but may still be waking up. Next: fetchOnLane once another
	// lane has tried to take the call over, fetchOffLane if the lane is needed, or fetchNone.
	fetchOffered
	// fetchOnLane: the lane that will run the batch is. Next: fetchOffLane if the lane is needed,
	// or fetchNone.
	fetchOnLane
	// fetchOffLane: a goroutine that holds no lane is. Next: fetchNone.
	fetchOffLane
)

func (s fetchState) holdsLane() bool { return s == fetchOffered || s == fetchOnLane }

// A laneState is what a lane is doing or is to do next: setting it is the one way to give a lane
// work. It is set under the dispatcher's lock, except for the two steps that worker.await takes.
type laneState int32

const (
	// laneIdle has no work, and its goroutine is awake. Next: laneParked (by await), laneRunning,
	// laneOffered or laneClosed.
	laneIdle laneState = iota
	// laneParked has no work, and its goroutine must be woken. Next: laneRunning, laneOffered or
	// laneClosed.
	laneParked
	// laneRunning runs its task. Next: laneIdle; by the fast path, laneRunning or laneFetching.
	laneRunning
	// laneOffered is asked to call its run's generator. Next: laneFetching (by await), or laneIdle
	// if the offer is withdrawn first.
	laneOffered
	// laneFetching calls its run's generator. Next: laneIdle, laneRunning by the fast path, or
	// laneReplaced.
	laneFetching
	// laneReplaced has finished a fetch during which another worker took over the lane. Its
	// goroutine ends.
	laneReplaced
	// laneClosed tears the lane down. Its goroutine ends.
	laneClosed
)

// A readerState is what the caller that reads a run's results is doing.
type readerState uint8

const (
	// readerBusy will look for results without being told. Next: any.
	readerBusy readerState = iota
	// readerAsleep found no result, and must be woken. Next: any.
	readerAsleep
	// readerWoken was woken, but has yet to get a core. Next: readerBusy or readerAsleep.
	readerWoken
)
