// Package notice tells the user of what a run does without, where the call that finds out has no way to return it.
package notice

import (
	"context"
	"log/slog"
	"sync"
)

type key struct{}

type listener struct {
	warn func(string)
	told sync.Map
}

var standard = &listener{warn: func(message string) { slog.Warn("fanfold: " + message) }}

// To returns a context whose notices go to warn.
func To(ctx context.Context, warn func(string)) context.Context {
	return context.WithValue(ctx, key{}, &listener{warn: warn})
}

// Give passes a message to the function that [To] was given, or else to slog's default logger. Neither gets one twice.
func Give(ctx context.Context, message string) {
	l, ok := ctx.Value(key{}).(*listener)
	if !ok {
		l = standard
	}
	if _, told := l.told.LoadOrStore(message, true); !told {
		l.warn(message)
	}
}
