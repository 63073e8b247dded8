package dev

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/fanfold/fanfold/internal/dev/backend"
)

// A Module is code loaded on a device.
type Module struct {
	resource
	code    backend.Module
	entries map[string][]int
}

// A Kernel is an entry point of a Module.
type Kernel struct {
	module   *Module
	name     string
	function uintptr
	params   []int // their sizes; nil if unknown
}

var errModuleClosed = fmt.Errorf("module %w", ErrClosed)

// Load loads PTX, or a binary image whose parameters then go unchecked.
func (d *Device) Load(image []byte) (*Module, error) {
	if len(image) == 0 {
		return nil, d.fail("load a module", fmt.Errorf("%w: the PTX is empty", ErrInvalid))
	}
	if err := d.use(context.Background(), OpLoad, len(image)); err != nil {
		return nil, d.fail("load a module", err)
	}
	code, err := d.hardware.Load(image)
	if err != nil {
		return nil, d.fail("load a module", errors.Join(err, d.hardware.Release()))
	}
	m := &Module{code: code, entries: parseEntries(image)}
	if err := d.adopt(&m.resource, code.Close); err != nil {
		return nil, d.fail("load a module", err)
	}
	return m, nil
}

// Kernel finds an entry point.
func (m *Module) Kernel(name string) (*Kernel, error) {
	action := fmt.Sprintf("find kernel %q", name)
	if !m.hold() {
		return nil, m.device.fail(action, errModuleClosed)
	}
	function, err := m.code.Function(name)
	if _, listed := m.entries[name]; err != nil && !listed && len(m.entries) > 0 {
		err = fmt.Errorf("%w (the module has %s)", err, strings.Join(entryNames(m.entries), ", "))
	}
	if err := errors.Join(err, m.drop()); err != nil {
		return nil, m.device.fail(action, err)
	}
	return &Kernel{module: m, name: name, function: function, params: m.entries[name]}, nil
}

// Close unloads the module once its queued launches have finished.
func (m *Module) Close() error {
	_, err := m.abandon()
	return m.device.fail("close a module", err)
}

// Name returns the entry point's name.
func (k *Kernel) Name() string { return k.name }

// ResidentBlocks returns how many blocks of the kernel, of so many threads, its device runs at once.
func (k *Kernel) ResidentBlocks(threads int) (int, error) {
	m := k.module
	if !m.hold() {
		return 0, m.device.fail("measure "+k.name, errModuleClosed)
	}
	blocks, err := m.code.ResidentBlocks(k.function, threads)
	return blocks, m.device.fail("measure "+k.name, errors.Join(err, m.drop()))
}
