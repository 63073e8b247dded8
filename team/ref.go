package team

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
)

// A Ref names a register: a place where each worker holds a T of its own, until [Ref.Free] or the
// end of the team. Copies of a Ref name the same register. The zero Ref names none: using it is an
// [ErrForeign], which is a panic where the call has neither an error to return nor a team to fail.
type Ref[T any] struct{ name *registerName }

type registerName struct {
	team  *Team
	id    registerID
	freed atomic.Bool
}

func newRef[T any](t *Team) Ref[T] {
	return Ref[T]{&registerName{team: t, id: registerID(t.lastRegister.Add(1))}}
}

// in returns the register's number, if t may use it.
func (n *registerName) in(t *Team) (registerID, error) {
	switch {
	case n == nil:
		return 0, errZeroRef
	case n.team != t:
		return 0, ErrForeign
	case n.freed.Load():
		return 0, ErrFreed
	}
	return n.id, nil
}

// consume is like in, for the register's last use.
func (n *registerName) consume(t *Team) (registerID, error) {
	id, err := n.in(t)
	if err == nil && n.freed.Swap(true) {
		return 0, ErrFreed
	}
	return id, err
}

func (r Ref[T]) operand(t *Team, _ *T) (operand, error) { //nolint:unused // called through Arg
	id, err := r.name.in(t)
	return operand{Register: id}, err
}

// team is for the methods that have no other way to report the zero Ref.
func (r Ref[T]) team(method string) *Team {
	if r.name == nil {
		panic(fmt.Errorf("team: %s: %w", method, errZeroRef))
	}
	return r.name.team
}

// Put returns a new register in which every worker has a copy of v.
func Put[T any](t *Team, v T) Ref[T] {
	r := newRef[T](t)
	r.Set(v)
	return r
}

// Set gives every worker a copy of v, and releases what the register held.
func (r Ref[T]) Set(v T) {
	t := r.team("Set")
	id, err := r.name.in(t)
	data, encodeErr := encode(v)
	t.queue(&command{Kind: kindSet, Target: allWorkers, Dst: id, Data: data}, errors.Join(err, encodeErr))
}

// SetOn is like Set for one worker. Worker 0, which is in the controller's process, gets v itself
// and not a copy: leave what v points to alone until a later Sync or Fetch there has returned.
func (r Ref[T]) SetOn(worker int, v T) {
	t := r.team("SetOn")
	id, err := r.name.in(t)
	c := &command{Kind: kindSet, Target: worker, Dst: id}
	var valueErr error
	if worker == 0 {
		c.direct, valueErr = hold(v), encodingOf[T]().unsendable
	} else {
		c.Data, valueErr = encode(v)
	}
	t.queue(c, errors.Join(err, t.checkWorker(worker), valueErr))
}

// Replace moves the values of src into r, releasing what r held, and frees src. It is how a loop
// keeps one reference: x.Replace(step.Call(t, x)).
func (r Ref[T]) Replace(src Ref[T]) {
	t := cmp.Or(r, src).team("Replace")
	dst, err := r.name.in(t)
	if r == src && err == nil {
		return
	}
	from, srcErr := src.name.consume(t)
	t.queue(&command{Kind: kindReplace, Target: allWorkers, Dst: dst, Src: from}, errors.Join(err, srcErr))
}

// Free releases the register on every worker, after the commands that are already queued. A
// reference to a value of no size, such as a struct{}, need not be freed.
func (r Ref[T]) Free() {
	t := r.team("Free")
	id, err := r.name.consume(t)
	t.queue(&command{Kind: kindFree, Target: allWorkers, Dst: id}, err)
}

// Fetch waits for a worker to finish the commands queued so far, and returns a copy of its value.
// Worker 0 gives the value itself: do not use what it points to while later commands change that.
func (r Ref[T]) Fetch(ctx context.Context, worker int) (v T, err error) {
	values, err := r.fetch(ctx, &worker)
	if err != nil {
		return v, err
	}
	return values[0], nil
}

// FetchAll is like Fetch, and returns every worker's value in order.
func (r Ref[T]) FetchAll(ctx context.Context) ([]T, error) { return r.fetch(ctx, nil) }

func (r Ref[T]) fetch(ctx context.Context, worker *int) ([]T, error) {
	replies, err := r.name.ask(ctx, kindFetch, worker, encodingOf[T]().unsendable)
	if err != nil {
		return nil, err
	}
	values := make([]T, len(replies))
	for i, reply := range replies {
		if values[i], err = as[T](&value{held: reply.held, encoded: reply.data}); err != nil {
			return nil, fmt.Errorf("team: Fetch from worker %d: %w", reply.worker, err)
		}
	}
	return values, nil
}

// ask gives a command that reads the register to one worker, or with nil to all.
func (n *registerName) ask(ctx context.Context, k kind, worker *int, invalid error) ([]reply, error) {
	if n == nil {
		return nil, fmt.Errorf("team: %v: %w", k, errZeroRef)
	}
	id, err := n.in(n.team)
	c := &command{Kind: k, Target: allWorkers, Src: id, reads: n}
	if worker != nil {
		c.Target, err = *worker, errors.Join(err, n.team.checkWorker(*worker))
	}
	return n.team.ask(ctx, c, errors.Join(err, invalid))
}
