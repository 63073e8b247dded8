package device

import (
	"fmt"

	"github.com/fanfold/fanfold/internal/dev/backend"
	"github.com/fanfold/fanfold/internal/dev/backend/cpu"
	"github.com/fanfold/fanfold/internal/dev/backend/cuda"
)

// A Kind is a kind of hardware.
type Kind int

// The kinds of hardware.
const (
	CPU Kind = iota
	CUDA
)

// drivers has a line for each Kind.
var drivers = [...]backend.Driver{
	CPU:  cpu.Driver,
	CUDA: cuda.Driver,
}

// String returns "cpu" or "cuda", as in a spec.
func (k Kind) String() string {
	if k < 0 || int(k) >= len(drivers) {
		return fmt.Sprintf("Kind(%d)", int(k))
	}
	return drivers[k].Name
}

// numbered reports whether a machine may have several pieces of the hardware, or none.
func (k Kind) numbered() bool { return drivers[k].Count != nil }
