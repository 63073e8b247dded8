package vec

import (
	"slices"

	"github.com/fanfold/fanfold/internal/elem"
)

// The operators and types that can be reduced, here and on a GPU.
var (
	Ops   = [...]elem.Op{elem.Sum, elem.Product, elem.Min, elem.Max, elem.Mean}
	Types = [...]elem.Type{elem.Float16, elem.BFloat16, elem.Float32, elem.Float64,
		elem.Int8, elem.Uint8, elem.Int32, elem.Uint32, elem.Int64, elem.Uint64}
)

// HasOp reports whether op is one of Ops.
func HasOp(op elem.Op) bool { return op <= elem.Mean }

// HasType reports whether t is one of Types.
func HasType(t elem.Type) bool { return slices.Contains(Types[:], t) }
