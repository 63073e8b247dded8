package job

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/fanfold/fanfold/internal/sentinel"
)

// ErrStopped is the error of a run that ended early because [Options.Stop] was closed.
var ErrStopped = errors.New("stopped before the end")

func init() { sentinel.Register(ErrStopped) }

// An Error is a fault in a job or in a file that it names, found before any item ran.
type Error struct {
	// File is the job file.
	File string
	// Line counts from 1. It is 0 when the fault belongs to no line.
	Line int
	// Err is the cause.
	Err error
}

func (e *Error) Error() string {
	if e.Line == 0 {
		return fmt.Sprintf("%s: %v", e.File, e.Err)
	}
	return fmt.Sprintf("%s:%d: %v", e.File, e.Line, e.Err)
}

func (e *Error) Unwrap() error { return e.Err }

func (j *Job) errorf(line int, format string, args ...any) error {
	return &Error{File: j.path, Line: line, Err: fmt.Errorf(format, args...)}
}

// withoutPath drops the operation and path from err, for a message that names the file itself.
func withoutPath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}

// unknown describes a word that is none of the choices, and offers the nearest.
func unknown(what, word string, choices []string) string {
	if near := nearest(word, choices); near != "" {
		return fmt.Sprintf("unknown %s %.80q; did you mean %q?", what, word, near)
	}
	return fmt.Sprintf("unknown %s %.80q; the choices are %s", what, word, strings.Join(choices, ", "))
}

// nearest returns the choice that word is most likely a typo of, or "".
func nearest(word string, choices []string) string {
	const longest = 64 // the cost grows with the square of the length
	best, limit := "", (min(len(word), 9)+1)/3
	for _, choice := range choices {
		if len(word) > min(len(choice)+limit, longest) || len(choice) > len(word)+limit {
			continue
		}
		if d := editDistance(strings.ToLower(word), strings.ToLower(choice)); d <= limit {
			best, limit = choice, d-1
		}
	}
	return best
}

// editDistance counts the insertions, deletions, changes and swaps of neighbours that turn a into b.
func editDistance(a, b string) int {
	d := make([][]int, len(a)+1)
	for i := range d {
		d[i] = make([]int, len(b)+1)
		for k := range d[i] {
			if i == 0 || k == 0 {
				d[i][k] = i + k
				continue
			}
			change := d[i-1][k-1]
			if a[i-1] != b[k-1] {
				change++
			}
			d[i][k] = min(change, d[i-1][k]+1, d[i][k-1]+1)
			if i > 1 && k > 1 && a[i-1] == b[k-2] && a[i-2] == b[k-1] {
				d[i][k] = min(d[i][k], d[i-2][k-2]+1)
			}
		}
	}
	return d[len(a)][len(b)]
}
