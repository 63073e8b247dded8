package lanes

import (
	"errors"
	"fmt"
	"sync"

	"github.com/fanfold/fanfold/internal/dev"
	"github.com/fanfold/fanfold/internal/guard"
)

// A Set is the lanes of a list of devices, in that order.
type Set struct {
	Lanes []*Lane

	hooks   []*Hook
	inline  bool
	alive   sync.WaitGroup
	closing sync.Once

	mu   sync.Mutex
	errs []error
}

// deviceLanes is what the lanes of one device share.
type deviceLanes struct {
	count     int
	once      sync.Once
	shared    chan struct{} // closed once values and ok are set
	values    []hookValue
	ok        bool
	followers sync.WaitGroup // lanes after the first, until they are torn down
}

func (t *deviceLanes) share(values []hookValue, ok bool) {
	t.once.Do(func() {
		t.values, t.ok = values, ok
		close(t.shared)
	})
}

// Plan lays out the lanes. Nothing needs closing until Start has succeeded.
func Plan[D dev.Handle](handles []D, c Config) (*Set, error) {
	devices := make([]dev.Handle, len(handles))
	for i, h := range handles {
		devices[i] = h
	}
	if err := c.validate(devices); err != nil {
		return nil, err
	}
	s := &Set{hooks: c.Hooks, inline: c.Inline}
	cpuLanes := 0
	for i, count := range c.counts(devices) {
		siblings := &deviceLanes{count: count, shared: make(chan struct{})}
		for index := range count {
			l := &Lane{set: s, siblings: siblings, handle: devices[i], device: dev.Of(devices[i]), index: index, id: len(s.Lanes), core: -1}
			l.locked = c.Lock || l.device.Info().Asynchronous
			if !c.Inline {
				l.marker = new(guard.Marker)
			}
			if c.Pin && l.device.Info().HostAddressable {
				l.core = cpuLanes
				cpuLanes++
			}
			s.Lanes = append(s.Lanes, l)
		}
	}
	return s, nil
}

// Start sets the lanes up, all at once, each on its own goroutine, which then calls serve. Every
// lane must end in a call of its Exit. If a setup fails, Start tears every lane down instead.
func (s *Set) Start(serve func(*Lane)) error {
	var ready sync.WaitGroup
	ready.Add(len(s.Lanes))
	s.alive.Add(len(s.Lanes))
	for _, l := range s.Lanes {
		if l.index > 0 {
			l.siblings.followers.Add(1)
		}
	}
	decided, failed := make(chan struct{}), false
	for _, l := range s.Lanes {
		go guard.Then(l.setUp, func(err error) {
			l.setUpEnded(err)
			ready.Done()
			<-decided
			if failed {
				l.Exit()
			} else {
				serve(l)
			}
		})
	}
	ready.Wait()
	failed = len(s.errs) > 0
	close(decided)
	if failed {
		return s.Close()
	}
	return nil
}

// StartInline sets the lanes up one by one on the calling goroutine, and starts no other.
func (s *Set) StartInline() (err error) {
	started := 0
	guard.Then(func() error {
		for _, l := range s.Lanes {
			started++
			if l.index > 0 {
				l.siblings.followers.Add(1)
			}
			if err := l.setUp(); err != nil {
				return err
			}
			l.Leave()
		}
		return nil
	}, func(failure error) {
		if failure != nil {
			last := s.Lanes[started-1]
			last.Leave()
			last.setUpEnded(failure)
			s.Lanes = s.Lanes[:started]
			err = s.Close()
		}
	})
	return err
}

// Close waits until every lane has exited, or tears inline lanes down itself. It returns the
// errors of the hooks, on later calls too.
func (s *Set) Close() error {
	if s.inline {
		s.closing.Do(func() { s.closeInline(len(s.Lanes) - 1) }) // OnceValue would turn a Goexit into a panic
	}
	s.alive.Wait()
	return errors.Join(s.errs...)
}

func (s *Set) closeInline(i int) {
	if i < 0 {
		return
	}
	l := s.Lanes[i]
	if l.stream != nil {
		_ = l.Enter() // a lost device cannot be entered, and its teardown must still run
	}
	l.tearDown(func() { s.closeInline(i - 1) })
}

func (s *Set) report(l *Lane, step string, err error) {
	if err == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.errs = append(s.errs, fmt.Errorf("%s of %v: %w", step, l, err))
}
