// Package remote is the one form in which an error travels between ranks. It keeps the text, and
// what errors.Is says of every error in package sentinel: ranks that took different branches on a
// shared failure would hang in their next collective.
package remote

import (
	"errors"
	"slices"

	"github.com/fanfold/fanfold/internal/sentinel"
)

// An Error is an error that package wire can encode.
type Error struct {
	Text      string
	Sentinels []string // the texts of those that it matches
}

// From returns the form of err that travels, or nil for nil.
func From(err error) *Error {
	if err == nil {
		return nil
	}
	return &Error{Text: err.Error(), Sentinels: sentinel.In(err)}
}

func (e *Error) Error() string { return e.Text }

// Unwrap joins the sentinels that the original error matched. It returns nil if there were none.
func (e *Error) Unwrap() error {
	matched := make([]error, len(e.Sentinels))
	for i, text := range e.Sentinels {
		matched[i] = sentinel.Find(text)
	}
	return errors.Join(matched...)
}

// Without returns a copy that does not match a sentinel.
func (e *Error) Without(s error) *Error {
	return &Error{e.Text, slices.DeleteFunc(slices.Clone(e.Sentinels), func(text string) bool { return text == s.Error() })}
}
