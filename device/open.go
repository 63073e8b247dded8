package device

import (
	"errors"
	"fmt"
	"strings"

	"github.com/fanfold/fanfold/internal/dev"
	"github.com/fanfold/fanfold/internal/dev/backend"
	"github.com/fanfold/fanfold/internal/dev/backend/cpu"
	"github.com/fanfold/fanfold/internal/dev/backend/cuda"
)

// Open opens the devices that spec names, in its order. The caller closes them.
//
//	auto         the CPU and every GPU; just the CPU without a driver or a GPU
//	cpu          the CPU
//	cuda         every GPU
//	cuda:1       one GPU
//	cpu,cuda:0   a list, which may name each piece of hardware once
//	cuda:0@4     four logical devices on one GPU; any item but auto takes a count, up to 256
//
// Each call returns new devices, which do not accept the buffers of others on the same hardware.
// A GPU that is asked for and missing is an error that wraps [ErrUnavailable].
func Open(spec string) ([]Device, error) {
	ds, err := open(strings.ToLower(strings.TrimSpace(spec)))
	if err != nil {
		return nil, fmt.Errorf("open devices %q: %w", spec, errors.Join(err, CloseAll(ds)))
	}
	return ds, nil
}

// CloseAll closes each device and joins the errors.
func CloseAll(ds []Device) error {
	var errs []error
	for _, d := range ds {
		if d != nil {
			errs = append(errs, d.Close())
		}
	}
	return errors.Join(errs...)
}

// open also returns what it had opened when it fails.
func open(spec string) (ds []Device, err error) {
	if spec == "auto" {
		spec = "cpu"
		if _, err := cuda.Count(); err == nil {
			spec = "cpu,cuda"
		}
	}
	terms, err := parseSpec(spec)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	for _, t := range terms {
		if t.kind == CPU {
			for i := range t.count {
				ds = append(ds, handleOf(dev.NewDevice(cpu.Open(), dev.Place{Index: i, Count: t.count})))
			}
		} else if ds, err = appendGPUs(ds, t); err != nil {
			return ds, err
		}
	}
	return ds, nil
}

func appendGPUs(ds []Device, t term) ([]Device, error) {
	found, err := cuda.Count()
	if err != nil {
		return ds, err
	}
	if t.ordinal >= found {
		return ds, fmt.Errorf("%w: there is no cuda:%d; the last GPU is cuda:%d", backend.ErrUnavailable, t.ordinal, found-1)
	}
	for ordinal := range found {
		if t.ordinal != allGPUs && t.ordinal != ordinal {
			continue
		}
		hardware, err := cuda.Open(ordinal)
		if err != nil {
			return ds, fmt.Errorf("cuda:%d: %w", ordinal, err)
		}
		for i := range t.count {
			place := dev.Place{GPU: true, Ordinal: ordinal, Index: i, Count: t.count}
			ds = append(ds, handleOf(dev.NewDevice(hardware, place)))
		}
		if err := hardware.Release(); err != nil {
			return ds, err
		}
	}
	return ds, nil
}
