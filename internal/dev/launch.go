package dev

import (
	"encoding/binary"
	"fmt"
	"math"
	"unsafe"

	"github.com/fanfold/fanfold/internal/dev/backend"
	"github.com/fanfold/fanfold/internal/elem"
)

// An Arg is a kernel argument: a region, or the bytes of a value.
type Arg struct {
	kind   argKind
	region Region
	size   int
	inline [16]byte
	large  *byte // the value, when it is not inline
	err    error
}

type argKind uint8

const (
	argUnset argKind = iota
	argValue
	argRegion
)

// RegionArg passes the address of r, which must be on the stream's device.
func RegionArg(r Region) Arg { return Arg{kind: argRegion, region: r, size: 8} }

// ValueArg passes a copy of v, which allocates only if v is large.
func ValueArg[T any](v T) Arg {
	a := Arg{kind: argValue, size: int(unsafe.Sizeof(v)), err: CheckElement[T]()}
	if a.size > len(a.inline) {
		large := v
		return PointedArg(&large)
	}
	if a.err == nil {
		copy(a.inline[:], elem.BytesOf(&v))
	}
	return a
}

// PointedArg passes the value that p points to at the time of the launch.
func PointedArg[T any](p *T) Arg {
	if p == nil {
		return Arg{}
	}
	return Arg{kind: argValue, size: int(unsafe.Sizeof(*p)), large: (*byte)(unsafe.Pointer(p)), err: CheckElement[T]()}
}

// Launch queues a kernel.
func (s *Stream) Launch(k *Kernel, shape backend.Shape, args []Arg) error {
	if k == nil || k.module == nil {
		return s.device.fail("launch", fmt.Errorf("%w: no kernel", ErrInvalid))
	}
	if err := s.launch(k, shape, args); err != nil {
		return s.device.fail("launch "+k.name, err)
	}
	return nil
}

func (s *Stream) launch(k *Kernel, shape backend.Shape, args []Arg) error {
	if k.module.device.logical != s.device.logical {
		return wrongDevice("kernel", k.module.device)
	}
	if err := checkShape(shape); err != nil {
		return err
	}
	if k.params != nil && len(args) != len(k.params) {
		return fmt.Errorf("%w: got %d arguments, but the kernel takes %d", ErrInvalid, len(args), len(k.params))
	}
	if err := s.begin(OpLaunch, 0); err != nil {
		return err
	}
	defer s.mu.Unlock()
	if !s.hold(&k.module.resource) {
		return errModuleClosed
	}
	s.values, s.offsets = s.values[:0], s.offsets[:0]
	for i := range args {
		err := s.pack(&args[i])
		if err == nil && k.params != nil && args[i].size != k.params[i] {
			err = fmt.Errorf("%w: it has %d bytes, but the kernel takes %d", ErrInvalid, args[i].size, k.params[i])
		}
		if err != nil {
			return fmt.Errorf("argument %d: %w", i+1, err)
		}
	}
	if shape.Blocks[0] == 0 {
		return nil
	}
	s.params = s.params[:0]
	for _, offset := range s.offsets {
		s.params = append(s.params, unsafe.Add(unsafe.Pointer(unsafe.SliceData(s.values)), offset))
	}
	return s.queue.Launch(k.function, shape, s.params)
}

// SetMailbox stores a value in a word of host memory, and returns the address at which the stream's
// kernels reach it. None that uses it may be queued.
func (s *Stream) SetMailbox(value int64) (address uintptr, err error) {
	err = s.withMailbox(func(word *int64) { *word, address = value, uintptr(unsafe.Pointer(word)) })
	return address, err
}

// Mailbox returns what the kernels before the last Sync have left in that word.
func (s *Stream) Mailbox() (value int64, err error) {
	err = s.withMailbox(func(word *int64) { value = *word })
	return value, err
}

func (s *Stream) withMailbox(use func(*int64)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed.Load() {
		return s.device.fail("use the mailbox", errStreamClosed)
	}
	word, err := s.queue.Mailbox(s.Watched())
	if err == nil {
		use(word)
	}
	return s.device.fail("use the mailbox", err)
}

// pack appends an argument's bytes to s.values, and where they start to s.offsets.
func (s *Stream) pack(a *Arg) error {
	var padding [15]byte
	s.values = append(s.values, padding[:-len(s.values)&15]...)
	s.offsets = append(s.offsets, len(s.values))
	switch {
	case a.err != nil:
		return a.err
	case a.kind == argUnset:
		return fmt.Errorf("%w: it has no value", ErrInvalid)
	case a.large != nil:
		s.values = append(s.values, unsafe.Slice(a.large, a.size)...)
	case a.kind == argValue:
		s.values = append(s.values, a.inline[:a.size]...)
	default:
		if on := a.region.Device(); on != nil && on.logical != s.device.logical {
			return wrongDevice("buffer", on)
		}
		m, err := s.borrow(a.region)
		s.values = binary.NativeEndian.AppendUint64(s.values, uint64(m.Address))
		return err
	}
	return nil
}

// checkShape applies the limits that every supported GPU shares, before the numbers are narrowed to 32 bits.
func checkShape(shape backend.Shape) error {
	blocks, threads := shape.Blocks, shape.Threads
	within := func(n, most int) bool { return 1 <= n && n <= most }
	switch {
	case !within(threads[0], 1024) || !within(threads[1], 1024) || !within(threads[2], 64) ||
		threads[0]*threads[1]*threads[2] > 1024:
		return fmt.Errorf("%w: %d×%d×%d threads; a block has 1 to 1024, and at most 64 along Z",
			ErrInvalid, threads[0], threads[1], threads[2])
	case blocks[0] < 0 || blocks[0] > math.MaxInt32 || !within(blocks[1], 65535) || !within(blocks[2], 65535):
		return fmt.Errorf("%w: %d×%d×%d blocks; the limits are 2147483647×65535×65535",
			ErrInvalid, blocks[0], blocks[1], blocks[2])
	case shape.SharedBytes < 0 || shape.SharedBytes > math.MaxInt32:
		return fmt.Errorf("%w: %d bytes of shared memory", ErrInvalid, shape.SharedBytes)
	}
	return nil
}
