package sentinel

import (
	"context"
	"errors"
	"testing"
)

func TestTwoSentinelsCannotShareAText(t *testing.T) {
	Register(context.Canceled) // again, which is harmless
	defer func() {
		if recover() == nil {
			t.Error("a second error with the same text was registered")
		}
	}()
	Register(errors.New(context.Canceled.Error()))
}
