package cuda

import (
	"context"
	"fmt"

	"github.com/fanfold/fanfold/internal/dev/backend"
	"github.com/fanfold/fanfold/internal/native/cuda"
)

type module struct {
	gpu    *hardware
	handle cuda.Module
}

func (h *hardware) Load(image []byte) (backend.Module, error) {
	handle, err := detached(h, &graceTimer{ctx: context.Background()}, func() (cuda.Module, error) {
		return h.context.LoadModule(image)
	})
	if cause := tooOld(h.info); err != nil && cause != nil {
		err = fmt.Errorf("%w (%w)", err, cause)
	}
	return &module{h, handle}, err
}

// Function may wait for the GPU, because drivers load a kernel's code when it is first asked for.
func (m *module) Function(name string) (uintptr, error) {
	f, err := detached(m.gpu, &graceTimer{ctx: context.Background()}, func() (cuda.Function, error) {
		return m.gpu.context.Function(m.handle, name)
	})
	return uintptr(f), err
}

func (m *module) ResidentBlocks(function uintptr, threads int) (int, error) {
	blocks, err := m.gpu.patient.ResidentBlocks(cuda.Function(function), threads)
	return blocks * m.gpu.info.Multiprocessors, m.gpu.check(err)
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

// allowShared raises a kernel's limit, and never lowers it under another stream's launch. The limit
// starts at 48 KiB less the kernel's static shared memory, which only the driver knows.
func (h *hardware) allowShared(f cuda.Function, bytes int) error {
	if bytes == 0 {
		return nil
	}
	h.sharedMu.Lock()
	defer h.sharedMu.Unlock()
	if bytes <= h.sharedLimits[f] {
		return nil
	}
	limit, err := h.patient.AllowedSharedMemory(f)
	if err == nil && bytes > limit {
		limit, err = bytes, h.patient.AllowSharedMemory(f, bytes)
	}
	if err != nil {
		return h.check(err)
	}
	if h.sharedLimits == nil {
		h.sharedLimits = map[cuda.Function]int{}
	}
	h.sharedLimits[f] = limit
	return nil
}
