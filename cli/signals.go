package cli

import (
	"fmt"
	"os"
	"os/signal"
	"syscall"
)

// watchSignals returns a channel that the first interrupt closes. The second ends the process.
func watchSignals(quiet func() bool) <-chan struct{} {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	stop := make(chan struct{})
	go func() {
		<-signals
		close(stop)
		if !quiet() {
			fmt.Fprintln(os.Stderr, "\nfanfold: stopping after the running batches; interrupt again to quit at once")
		}
		<-signals
		os.Exit(exitInterrupted)
	}()
	return stop
}
