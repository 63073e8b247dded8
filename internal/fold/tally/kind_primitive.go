package tally

import (
	"github.com/fanfold/fanfold/internal/elem"
	"github.com/fanfold/fanfold/internal/fold/vec"
)

// primitive lowers to one plane that op combines, which is the result as it stands.
func primitive(op elem.Op) func(elem.Type, int) (Layout, bool) {
	return func(t elem.Type, n int) (Layout, bool) {
		return Layout{Op: op, Type: t, Bins: n, ResultType: t, ResultLen: n, plainIsResult: true}, vec.HasType(t)
	}
}
