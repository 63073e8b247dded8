// Package remote is the one form in which an error travels between ranks. It keeps the text, and
// what errors.Is says of every error in package sentinel: ranks that took different branches on a
// shared failure would hang in their next collective.
package remote

import (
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

// Is reports whether the original error matched a sentinel.
func (e *Error) Is(target error) bool {
	return slices.ContainsFunc(e.Sentinels, func(text string) bool { return sentinel.Find(text) == target })
}

// Without returns a copy that does not match a sentinel.
func (e *Error) Without(s error) *Error {
	return &Error{e.Text, slices.DeleteFunc(slices.Clone(e.Sentinels), func(text string) bool { return text == s.Error() })}
}

// Behind returns an error that reads as front and unwraps to it, and also matches e's sentinels.
// It is for a receiver that reports e as a type of its own.
func (e *Error) Behind(front error) error {
	if len(e.Sentinels) == 0 {
		return front
	}
	return &fronted{front, e}
}

type fronted struct {
	error
	behind *Error
}

func (f *fronted) Unwrap() error        { return f.error }
func (f *fronted) Is(target error) bool { return f.behind.Is(target) }
