package cli

import (
	"os"
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlyADuplicateOfAnInterruptIsSkipped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start, signals := time.Now(), make(chan os.Signal, 2)
		for _, delay := range []time.Duration{0, 20 * time.Millisecond, time.Second} {
			time.AfterFunc(delay, func() { signals <- os.Interrupt })
		}
		skipDuplicates(signals)
		if <-signals; time.Since(start) != time.Second {
			t.Fatalf("the signal after %v counts as a second one", time.Since(start))
		}
	})
}
