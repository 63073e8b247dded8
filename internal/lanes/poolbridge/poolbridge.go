// Package poolbridge converts between a pool.Lane and the lane that it holds, for entry points.
package poolbridge

import (
	"unsafe"

	"github.com/fanfold/fanfold/internal/lanes"
	"github.com/fanfold/fanfold/pool"
)

var _ [unsafe.Sizeof(lanes.Lane{})]byte = [unsafe.Sizeof(pool.Lane{})]byte{}

// Lane unwraps l.
func Lane(l *pool.Lane) *lanes.Lane { return (*lanes.Lane)(unsafe.Pointer(l)) }

// PublicLane is the inverse of Lane.
func PublicLane(l *lanes.Lane) *pool.Lane { return (*pool.Lane)(unsafe.Pointer(l)) }
