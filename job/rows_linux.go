package job

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/internal/dev/backend"
	"github.com/fanfold/fanfold/internal/dev/backend/cpu"
	"github.com/fanfold/fanfold/internal/elem"
	"github.com/fanfold/fanfold/internal/units"
)

const guardBytes = 256 << 10

// guardedRows lie between pages that nothing may touch. In Go's heap, a kernel that ran off the end of
// an output would destroy the runtime before it faulted.
type guardedRows struct{ mapping, rows []byte }

func allocHostRows(_ device.Device, words int) (rowMemory, error) {
	size := backend.RoundUp(8*words, os.Getpagesize())
	if err := cpu.CheckRoom(size); err != nil {
		return nil, err
	}
	mapping, err := unix.Mmap(-1, 0, size+2*guardBytes, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err == nil {
		g := &guardedRows{mapping, mapping[guardBytes:][:size]}
		if err = unix.Mprotect(g.rows, unix.PROT_READ|unix.PROT_WRITE); err == nil {
			return g, nil
		}
		_ = g.Free()
	}
	return nil, fmt.Errorf("%w for %s of rows (%w): raise ulimit -v, or use fewer lanes", device.ErrOutOfMemory, units.Bytes(size), err)
}

func (g *guardedRows) Slice() []uint64 { return elem.View[uint64](g.rows) }
func (g *guardedRows) Free() error     { return unix.Munmap(g.mapping) }
