// Package sentinel lists the error variables that keep their identity between processes. Each
// package registers those that it exports, so that whoever sends an error need not import them all.
//
// A sentinel is known by its text, which unlike a position in the list is the same in programs that
// link different packages.
package sentinel

import (
	"context"
	"errors"
	"fmt"
	"slices"
)

var byText = map[string]error{}

func init() { Register(context.Canceled, context.DeadlineExceeded) }

// Register adds sentinels, from a package's init function. It panics if another has the same text.
func Register(sentinels ...error) {
	for _, s := range sentinels {
		if known := Find(s.Error()); known != nil && known != s { //nolint:errorlint // identity is the point
			panic(fmt.Sprintf("sentinel: two errors read %q", s))
		}
		byText[s.Error()] = s
	}
}

// Find returns the sentinel with a text, or nil.
func Find(text string) error { return byText[text] }

// In returns the texts of the sentinels that errors.Is finds in err, sorted.
func In(err error) (texts []string) {
	for text, s := range byText {
		if errors.Is(err, s) {
			texts = append(texts, text)
		}
	}
	slices.Sort(texts)
	return texts
}
