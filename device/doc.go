// Package device gives CPUs and CUDA GPUs one interface: typed buffers, streams, copies, events
// and kernels. [Open] finds the hardware. The CUDA driver is loaded at run time, so a program
// needs no CUDA to build, and none to run on the CPU.
//
// # Ordering
//
// A [Stream] runs its operations in order. On a GPU the calls only queue them, and [Stream.Sync]
// waits. On the CPU each call does its work before it returns. Streams are independent of each
// other unless an [Event] orders them.
//
// # Lifetimes
//
// Misuse is an error, never corruption: wrong lengths and devices, use after free and double
// free are refused before anything is queued. A buffer, pin or module may be freed while queued
// work still uses it; it then lasts until that stream has been synchronised. Closing a device frees
// everything on it.
//
// # Failure
//
// A GPU whose kernel faults, or that is still busy five seconds after the context of a wait has
// ended, is lost with all its logical devices. Every later call fails with [ErrLost], Close
// returns at once, and host memory that the GPU may still touch stays pinned.
package device
