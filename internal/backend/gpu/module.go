package gpu

import (
	"context"

	"github.com/fanfold/fanfold/internal/backend"
	"github.com/fanfold/fanfold/internal/cuda"
)

type module struct {
	gpu    *hardware
	handle cuda.Module
}

func (h *hardware) Load(image []byte) (backend.Module, error) {
	handle, err := detached(h, &patience{ctx: context.Background()}, func() (cuda.Module, error) {
		return h.context.LoadModule(image)
	})
	return &module{h, handle}, err
}

// Function may wait for the GPU, because drivers load a kernel's code when it is first asked for.
func (m *module) Function(name string) (uintptr, error) {
	f, err := detached(m.gpu, &patience{ctx: context.Background()}, func() (cuda.Function, error) {
		return m.gpu.context.Function(m.handle, name)
	})
	return uintptr(f), err
}

func (m *module) Close() error {
	h := m.gpu
	return h.cleanUp(func() error {
		err := h.context.UnloadModule(m.handle)
		h.sharedMu.Lock()
		h.sharedLimits = nil // the driver may reuse this module's handles
		h.sharedMu.Unlock()
		return err
	})
}

// defaultSharedBytes is the dynamic shared memory that a kernel gets without asking.
const defaultSharedBytes = 48 << 10

// allowShared raises a kernel's limit, and never lowers it under another stream's launch.
func (h *hardware) allowShared(f cuda.Function, bytes int) error {
	if bytes <= defaultSharedBytes {
		return nil
	}
	h.sharedMu.Lock()
	defer h.sharedMu.Unlock()
	if bytes <= h.sharedLimits[f] {
		return nil
	}
	if err := h.context.AllowSharedMemory(f, bytes); err != nil {
		return h.check(err)
	}
	if h.sharedLimits == nil {
		h.sharedLimits = map[cuda.Function]int{}
	}
	h.sharedLimits[f] = bytes
	return nil
}
