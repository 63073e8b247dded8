package team

import (
	"context"
	"errors"
	"fmt"
)

// An Arg is an argument of a call: a [Ref], or a [Value].
type Arg[T any] interface {
	// operand mentions T only so that an Arg of one type is not an Arg of another.
	operand(*Team, *T) (operand, error)
}

// Value makes v an argument. Every worker gets a copy of its own, taken when the call is queued.
func Value[T any](v T) Arg[T] { return literal[T]{v} }

type literal[T any] struct{ v T }

func (l literal[T]) operand(*Team, *T) (operand, error) { //nolint:unused // called through Arg
	data, err := encode(l.v)
	return operand{Data: data}, err
}

// A preparedArg is an operand, or why there is none.
type preparedArg struct {
	operand
	err error
}

func prepare[T any](t *Team, a Arg[T]) preparedArg {
	if a == nil {
		return preparedArg{err: errors.New("it is nil")}
	}
	o, err := a.operand(t, nil)
	return preparedArg{o, err}
}

func call[R any](t *Team, f *function, args ...preparedArg) Ref[R] {
	result := newRef[R](t)
	if f == nil || t.functions[f.name] == nil {
		t.fail(errors.New("Call: the function was not registered before Run"))
		return result
	}
	c := &command{Kind: kindCall, Target: allWorkers, Function: f.name, Dst: result.name.id, Args: make([]operand, len(args))}
	var err error
	for i, a := range args {
		if c.Args[i] = a.operand; a.err != nil && err == nil {
			err = fmt.Errorf("argument %d: %w", i+1, a.err)
		}
	}
	t.queue(c, err)
	return result
}

// A Func0 is a registered function of no arguments.
type Func0[R any] struct{ f *function }

// Register0 is [Register1] for a function of no arguments.
func Register0[R any](name string, f func(ctx context.Context, w *Worker) (R, error)) Func0[R] {
	return Func0[R]{register(name, f, func(*arguments) func(context.Context, *Worker) (R, error) { return f })}
}

// Call queues a call on every worker, and returns a reference to their results.
func (f Func0[R]) Call(t *Team) Ref[R] {
	return call[R](t, f.f)
}

// A Func1 is a registered function of one argument.
type Func1[A, R any] struct{ f *function }

// Register1 makes f callable on the workers of the teams that start afterwards. Every rank must
// register the same functions, so do it in a package-level variable. It panics if name is taken.
//
// f runs on each worker's lane, and ctx ends when the team does. The lane's stream is synchronised
// and its scratch released after f returns. A function with no result returns struct{}.
func Register1[A, R any](name string, f func(ctx context.Context, w *Worker, a A) (R, error)) Func1[A, R] {
	return Func1[A, R]{register(name, f, func(args *arguments) func(context.Context, *Worker) (R, error) {
		a := argument[A](args, 0)
		return func(ctx context.Context, w *Worker) (R, error) { return f(ctx, w, a) }
	})}
}

// Call queues a call on every worker, and returns a reference to their results.
func (f Func1[A, R]) Call(t *Team, a Arg[A]) Ref[R] {
	return call[R](t, f.f, prepare(t, a))
}

// A Func2 is a registered function of two arguments.
type Func2[A, B, R any] struct{ f *function }

// Register2 is [Register1] for a function of two arguments.
func Register2[A, B, R any](name string, f func(ctx context.Context, w *Worker, a A, b B) (R, error)) Func2[A, B, R] {
	return Func2[A, B, R]{register(name, f, func(args *arguments) func(context.Context, *Worker) (R, error) {
		a, b := argument[A](args, 0), argument[B](args, 1)
		return func(ctx context.Context, w *Worker) (R, error) { return f(ctx, w, a, b) }
	})}
}

// Call queues a call on every worker, and returns a reference to their results.
func (f Func2[A, B, R]) Call(t *Team, a Arg[A], b Arg[B]) Ref[R] {
	return call[R](t, f.f, prepare(t, a), prepare(t, b))
}

// A Func3 is a registered function of three arguments.
type Func3[A, B, C, R any] struct{ f *function }

// Register3 is [Register1] for a function of three arguments.
func Register3[A, B, C, R any](name string, f func(ctx context.Context, w *Worker, a A, b B, c C) (R, error)) Func3[A, B, C, R] {
	return Func3[A, B, C, R]{register(name, f, func(args *arguments) func(context.Context, *Worker) (R, error) {
		a, b, c := argument[A](args, 0), argument[B](args, 1), argument[C](args, 2)
		return func(ctx context.Context, w *Worker) (R, error) { return f(ctx, w, a, b, c) }
	})}
}

// Call queues a call on every worker, and returns a reference to their results.
func (f Func3[A, B, C, R]) Call(t *Team, a Arg[A], b Arg[B], c Arg[C]) Ref[R] {
	return call[R](t, f.f, prepare(t, a), prepare(t, b), prepare(t, c))
}

// A Func4 is a registered function of four arguments.
type Func4[A, B, C, D, R any] struct{ f *function }

// Register4 is [Register1] for a function of four arguments.
func Register4[A, B, C, D, R any](name string, f func(ctx context.Context, w *Worker, a A, b B, c C, d D) (R, error)) Func4[A, B, C, D, R] {
	return Func4[A, B, C, D, R]{register(name, f, func(args *arguments) func(context.Context, *Worker) (R, error) {
		a, b, c, d := argument[A](args, 0), argument[B](args, 1), argument[C](args, 2), argument[D](args, 3)
		return func(ctx context.Context, w *Worker) (R, error) { return f(ctx, w, a, b, c, d) }
	})}
}

// Call queues a call on every worker, and returns a reference to their results.
func (f Func4[A, B, C, D, R]) Call(t *Team, a Arg[A], b Arg[B], c Arg[C], d Arg[D]) Ref[R] {
	return call[R](t, f.f, prepare(t, a), prepare(t, b), prepare(t, c), prepare(t, d))
}
