package device

import (
	"cmp"
	"unsafe"

	"github.com/fanfold/fanfold/internal/dev"
	"github.com/fanfold/fanfold/internal/dev/backend"
)

// A Module is PTX loaded on one device. It is safe for concurrent use.
type Module struct{ module *dev.Module }

// Kernel finds an entry point. Declare it extern "C", or the compiler mangles its name.
func (m *Module) Kernel(name string) (*Kernel, error) {
	k, err := m.module.Kernel(name)
	if err != nil {
		return nil, err
	}
	return &Kernel{*k}, nil
}

// Close unloads the module, as soon as no queued launch uses it.
func (m *Module) Close() error { return m.module.Close() }

// A Kernel is an entry point of a [Module], for any stream of its device.
type Kernel struct{ kernel dev.Kernel }

// Name returns the entry point's name.
func (k *Kernel) Name() string { return k.kernel.Name() }

// A Dim is an extent in up to three dimensions. A zero Y or Z counts as 1.
type Dim struct{ X, Y, Z int }

func (d Dim) array() [3]int { return [3]int{d.X, cmp.Or(d.Y, 1), cmp.Or(d.Z, 1)} }

// A Grid is the shape of a launch. With Blocks.X zero, nothing runs.
type Grid struct {
	Blocks, Threads Dim
	// SharedBytes is the dynamic shared memory of each block.
	SharedBytes int
}

// Cover returns the smallest grid with at least n threads, in blocks of the given size.
func Cover(n, threads int) Grid {
	blocks := n
	if n > 0 && threads > 0 {
		blocks = (n-1)/threads + 1
	}
	return Grid{Blocks: Dim{X: blocks}, Threads: Dim{X: threads}}
}

// An Arg is a kernel argument, from [Buffer.Arg], [Value] or [ValueAt].
type Arg struct{ arg dev.Arg }

// Value passes a number, array or struct by value. It must hold no Go pointers and have the C
// parameter's layout: a C int is an int32. Up to 16 bytes need no allocation.
func Value[T any](v T) Arg { return Arg{dev.ValueArg(v)} }

// ValueAt is like [Value] for what p points to when Launch is called, so that a large struct can
// be reused without allocating.
func ValueAt[T any](p *T) Arg { return Arg{dev.PointedArg(p)} }

// Launch queues a kernel, after checking the number and sizes of the arguments against its PTX.
// A fault in the kernel surfaces in a later call, as [ErrLost].
func (s *Stream) Launch(k *Kernel, g Grid, args ...Arg) error {
	shape := backend.Shape{Blocks: g.Blocks.array(), Threads: g.Threads.array(), SharedBytes: g.SharedBytes}
	return s.inner().Launch((*dev.Kernel)(unsafe.Pointer(k)), shape, unsafe.Slice((*dev.Arg)(unsafe.Pointer(unsafe.SliceData(args))), len(args)))
}
