package team

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/fanfold/fanfold/internal/guard"
)

// Flow control is by windows: after each window of commands the controller queues a Sync for all
// workers, and first waits for the previous one. So no worker is more than two windows behind, and
// putting a command into a queue never blocks. Otherwise the controller could be stuck on a worker
// that waits, in a collective, for another that lacks the command.
const (
	windowCommands = 256
	windowBytes    = 16 << 20
	queueCapacity  = 2 * (windowCommands + 1)
)

var errOwnTeam = errors.New("a worker cannot command its own team")

// A Team is the controller's handle on the workers. It is safe for concurrent use, and the commands
// of different goroutines take one order for all workers.
type Team struct {
	layout       layout
	functions    registry
	ctx          context.Context // its cause is the first failure, or ErrEnded
	cancel       context.CancelCauseFunc
	local        *localWorkers
	remote       chan *command // to the other ranks; nil if there are none
	lastRegister atomic.Uint64

	// submitLock is a lock that can be waited for under a context. Its holder may fill the queues and
	// use the fields below.
	submitLock      chan struct{}
	commands, bytes int      // in this window
	windowSync      *request // the Sync that ended the last window

	mu          sync.Mutex
	requests    map[int64]*request
	lastRequest int64
}

// A request is the replies to one command.
type request struct {
	replies []reply // by worker, if all were asked
	missing int
	done    chan struct{}
}

func newTeam(ctx context.Context, l layout, functions registry) *Team {
	t := &Team{layout: l, functions: functions, submitLock: make(chan struct{}, 1), requests: map[int64]*request{}}
	t.ctx, t.cancel = context.WithCancelCause(ctx)
	return t
}

// Workers returns the number of workers.
func (t *Team) Workers() int { return t.layout.workers }

// Groups returns the number of groups.
func (t *Team) Groups() int { return t.layout.groups }

// Sync waits until every worker has finished the commands queued so far, with their device work.
func (t *Team) Sync(ctx context.Context) error {
	_, err := t.ask(ctx, &command{Kind: kindSync, Target: allWorkers}, nil)
	return err
}

// SyncWorker is like Sync for one worker.
func (t *Team) SyncWorker(ctx context.Context, worker int) error {
	_, err := t.ask(ctx, &command{Kind: kindSync, Target: worker}, t.checkWorker(worker))
	return err
}

func (t *Team) checkWorker(worker int) error {
	if worker < 0 || worker >= t.layout.workers {
		return fmt.Errorf("there is no worker %d among %d", worker, t.layout.workers)
	}
	return nil
}

// queue gives a command that has no reply. If it is invalid, the team fails.
func (t *Team) queue(c *command, invalid error) {
	if invalid == nil {
		_, invalid = t.submit(t.ctx, c, false)
	}
	if invalid != nil {
		t.fail(fmt.Errorf("%s: %w", c.step(), invalid))
	}
}

// ask gives a command and waits for its replies.
func (t *Team) ask(ctx context.Context, c *command, invalid error) ([]reply, error) {
	if invalid != nil {
		// The team's failure comes first, since it may be the cause of the mistake.
		return nil, cmp.Or(context.Cause(t.ctx), fmt.Errorf("team: %s: %w", c.step(), invalid))
	}
	r, err := t.submit(ctx, c, true)
	if err == nil {
		err = t.wait(ctx, r)
	}
	if err != nil {
		return nil, err
	}
	return r.replies, nil
}

func (t *Team) submit(ctx context.Context, c *command, withReply bool) (r *request, err error) {
	// Waiting for itself, a worker would hang. The context identifies the goroutines that a worker's function has started.
	if slices.Contains(t.local.goroutines, guard.Goroutine()) || withReply && slices.Contains(t.local.workers, FromContext(ctx)) {
		return nil, errOwnTeam
	}
	select {
	case t.submitLock <- struct{}{}:
		defer func() { <-t.submitLock }()
	case <-t.ctx.Done():
	case <-ctx.Done():
	}
	if err := t.interruption(ctx); err != nil {
		return nil, err
	}
	if c.reads != nil && c.reads.freed.Load() { // by another goroutine, which may have taken the lock first
		return nil, fmt.Errorf("team: %s: %w", c.step(), ErrFreed)
	}
	if t.commands >= windowCommands || t.bytes >= windowBytes {
		if t.windowSync != nil {
			if err := t.wait(ctx, t.windowSync); err != nil {
				return nil, err
			}
		}
		t.windowSync, t.commands, t.bytes = t.deliver(&command{Kind: kindSync, Target: allWorkers}, true), 0, 0
	}
	t.commands, t.bytes = t.commands+1, t.bytes+c.retainedBytes()
	return t.deliver(c, withReply), nil
}

func (t *Team) deliver(c *command, withReply bool) (r *request) {
	if withReply {
		r = t.expect(c)
	}
	for _, w := range t.local.workers {
		if c.Target == allWorkers || c.Target == w.id {
			w.commands <- c
		}
	}
	if t.remote != nil && c.Target != 0 {
		t.remote <- c
	}
	return r
}

func (t *Team) expect(c *command) *request {
	n := 1
	if c.Target == allWorkers {
		n = t.layout.workers
	}
	r := &request{replies: make([]reply, n), missing: n, done: make(chan struct{})}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.lastRequest++
	c.Request, t.requests[t.lastRequest] = t.lastRequest, r
	return r
}

func (t *Team) answer(a reply) {
	t.mu.Lock()
	defer t.mu.Unlock()
	r := t.requests[a.request]
	r.replies[min(a.worker, len(r.replies)-1)] = a
	if r.missing--; r.missing == 0 {
		delete(t.requests, a.request)
		close(r.done)
	}
}

func (t *Team) fail(err error) { t.cancel(fmt.Errorf("team: %w", err)) }

func (t *Team) wait(ctx context.Context, r *request) error {
	select {
	case <-r.done:
		return nil
	case <-t.ctx.Done():
	case <-ctx.Done():
	}
	return t.interruption(ctx)
}

// interruption prefers the team's failure, which is also why the controller's context has ended.
func (t *Team) interruption(ctx context.Context) error {
	if err := context.Cause(t.ctx); err != nil {
		return err
	}
	return context.Cause(ctx)
}

// closeQueues tells the workers, once the team's context has ended, that no more commands will come.
func (t *Team) closeQueues() {
	t.submitLock <- struct{}{}
	defer func() { <-t.submitLock }()
	for _, w := range t.local.workers {
		close(w.commands)
	}
	if t.remote != nil {
		close(t.remote)
	}
}
