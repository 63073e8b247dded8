// Package team runs pipelines whose data stays on the devices between steps. A controller commands
// a team of workers, and the same program runs with the workers as lanes in this process or as MPI
// ranks.
//
// The controller is the function given to [Run]. It calls registered functions ([Register1] and its
// like) on all workers, and gets back a [Ref]: the name of a value that each worker holds for
// itself. References go into later calls and into collectives such as [AllReduce]; only what the
// controller fetches leaves the workers.
//
// # Order and blocking
//
// Every worker carries out the same commands in the order they were given. A call that takes no
// context only queues its command, and blocks just while the slowest worker is too far behind: some
// hundreds of commands, or tens of MiB of arguments. A call that takes a context waits for an
// answer; if the context ends first, the command still runs and the team is unharmed.
//
// # Failure
//
// The first failure ends the team: a worker's error, panic or runtime.Goexit, as a [WorkerError], or
// a command that could not be queued, such as one on a freed reference. The contexts of the
// controller and of all running functions are cancelled, workers that wait in a collective are
// released, and later commands do nothing. Every wait then returns that failure, and so does Run.
//
// # Values that travel
//
// Arguments, and what is set and fetched, are encoded as by cluster.SendValue. A type that would
// not arrive whole, because it has an unexported field, a function, a channel or a device.Buffer
// in it, is refused with [ErrCannotTravel], in one process too. What stays in a register may be of
// any type.
//
// # Device memory
//
// A worker frees a device.Buffer once no register holds any part of it. It finds buffers in
// structs, arrays, slices, maps and pointers, and in interfaces outside unexported fields. So a
// function may return its argument, or a slice of it, but must not keep a buffer that it returns.
package team
