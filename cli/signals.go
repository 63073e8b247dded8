package cli

import (
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// duplicateWindow is how long further signals count as the first. timeout(1), for one, sends its
// signal to the process and again to its group.
const duplicateWindow = 200 * time.Millisecond

// watchSignals returns a channel that the first interrupt closes. The second ends the process.
func watchSignals(quiet func() bool) <-chan struct{} {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	stop := make(chan struct{})
	go func() {
		<-signals
		// Ctrl-C also ends the rest of a pipeline, and writing to that must not cost the checkpoint.
		signal.Ignore(syscall.SIGPIPE)
		close(stop)
		skipDuplicates(signals)
		if !quiet() {
			fmt.Fprintln(os.Stderr, "\nfanfold: stopping after the running batches; interrupt again to quit at once")
		}
		<-signals
		os.Exit(exitInterrupted)
	}()
	return stop
}

// skipDuplicates discards signals for duplicateWindow.
func skipDuplicates(signals <-chan os.Signal) {
	for over := time.After(duplicateWindow); ; {
		select {
		case <-signals:
		case <-over:
			return
		}
	}
}
