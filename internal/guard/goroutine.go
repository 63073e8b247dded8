package guard

import (
	"bytes"
	"fmt"
	"runtime/debug"

	"github.com/petermattis/goid"
)

// Goroutine identifies the calling goroutine. It serves only to refuse a call that would wait for
// its own caller; a context cannot tell, since the caller may have made a fresh one.
func Goroutine() int64 { return goid.Get() }

// Parent identifies the goroutine that started the calling one, or is 0. It takes microseconds.
func Parent() int64 {
	_, creator, _ := bytes.Cut(debug.Stack(), []byte("\ncreated by "))
	var function string
	var id int64
	if _, err := fmt.Sscanf(string(creator), "%s in goroutine %d", &function, &id); err != nil {
		return 0
	}
	return id
}
