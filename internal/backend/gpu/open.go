// Package gpu is the CUDA back end.
package gpu

import "github.com/fanfold/fanfold/internal/backend"

// Count returns the number of GPUs, or why there are none.
func Count() (int, error) { return 0, backend.ErrUnavailable }

// DriverVersion returns the newest CUDA version that the driver supports, or "".
func DriverVersion() string { return "" }

// Open opens a GPU.
func Open(int) (backend.Hardware, error) { return nil, backend.ErrUnavailable }
