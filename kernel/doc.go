// Package kernel runs one C function on every device: the system's C compiler builds it for the
// CPU, and NVRTC for a GPU.
//
// A [Spec] names the kernel's inputs, outputs, tables, params and tallies, which become the fields
// of ff_item. The source defines what happens to one item:
//
//	FF_FN void item(ff_item it) {
//	  if (it.x[0] < 0) { ff_fail(&it, 1); return; }
//	  it.y[0] = it.x[0] * exp(-it.rate) + ff_normal(&it);
//	  ff_tally(it.hist, it.index % it.hist_len, 1);
//	}
//
// A work function calls [Kernel.Run] with its lane and its batch. Compiled code is cached on disk,
// in $FANFOLD_CACHE or else the user's cache folder. docs/kernels.md describes the C side.
//
// Outputs and tallies have the same bits on every device, however the items are batched: the math
// functions are fanfold's own, and float sums are exact. [Spec.FastMath] gives that up for speed, and
// [Kernel.Explain] names whatever else does.
//
// A kernel is native code, trusted like any other part of the program. Nothing checks its array
// indexes, apart from those of tallies, and a crash on the CPU ends the process.
package kernel
