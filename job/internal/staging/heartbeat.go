package staging

import (
	"crypto/rand"
	"fmt"
	"os"
	"sync"
	"time"
)

// A holder that misses silentBeats in a row is taken for dead. Should it wake, it finds its locks lost.
const silentBeats = 5

// beatInterval is lowered by tests.
var beatInterval = time.Second

// newHolder returns a name for this run's hold on its outputs.
func newHolder() string {
	host, _ := os.Hostname()
	return fmt.Sprintf("%q %d %s", host, os.Getpid(), rand.Text())
}

// mayBeAlive describes the holder in a record, unless there is none or it is known to have ended.
func (r record) mayBeAlive() (who string, alive bool) {
	var host string
	var pid int
	if _, err := fmt.Sscanf(r.holder, "%q %d", &host, &pid); err != nil {
		return "", false
	}
	here, _ := os.Hostname()
	return fmt.Sprintf("process %d on %s", pid, host), host != here || mayHold(pid)
}

// awaitSilence fails if the holder that one of the files names is still at work. It compares no clocks,
// since those of two machines may differ.
func awaitSilence(locks []*lock) error {
	const looksPerBeat = 10
	doubted := map[*lock]record{}
	for _, l := range locks {
		r := l.read()
		if _, alive := r.mayBeAlive(); alive {
			doubted[l] = r
		}
	}
	for look := 0; len(doubted) > 0 && look < silentBeats*looksPerBeat; look++ {
		time.Sleep(beatInterval / looksPerBeat)
		for l, before := range doubted {
			if who, _ := before.mayBeAlive(); l.read() != before || !exists(l.file.Name()) {
				return fmt.Errorf("cannot write %s: %w (%s)", l.output, ErrLocked, who)
			}
		}
	}
	return nil
}

func keepBeating(locks []*lock) (stop func()) {
	stopped, ticker := make(chan struct{}), time.NewTicker(beatInterval)
	var beating sync.WaitGroup
	beating.Go(func() {
		defer ticker.Stop()
		for {
			select {
			case <-stopped:
				return
			case <-ticker.C:
			}
			for _, l := range locks {
				l.beat()
			}
		}
	})
	return sync.OnceFunc(func() {
		close(stopped)
		beating.Wait()
	})
}
