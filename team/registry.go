package team

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync"
)

// A function is a registered function without its types.
type function struct {
	name      string
	signature string
	// stored is false for a result of no size, so that a reference to one need not be freed.
	stored bool
	invoke func(context.Context, *Worker, *arguments) (*value, error)
}

// arguments are a call's operands on a worker, and the first error in decoding them.
type arguments struct {
	values []*value
	err    error
}

func argument[T any](a *arguments, i int) T {
	v, err := as[T](a.values[i])
	if err != nil && a.err == nil {
		a.err = fmt.Errorf("argument %d: %w", i+1, err)
	}
	return v
}

// A registry is functions by name.
type registry map[string]*function

var registered = struct {
	sync.Mutex
	registry
}{registry: registry{}}

// register adds f, which bind calls once it has been given the arguments.
func register[R any](name string, f any, bind func(*arguments) func(context.Context, *Worker) (R, error)) *function {
	fn := &function{name: name, signature: reflect.TypeOf(f).String(), stored: reflect.TypeFor[R]().Size() > 0}
	fn.invoke = func(ctx context.Context, w *Worker, a *arguments) (*value, error) {
		call := bind(a)
		if a.err != nil {
			return nil, a.err
		}
		result, err := call(ctx, w)
		if e := reflect.ValueOf(err); e.Kind() == reflect.Pointer && e.IsNil() { // its methods would panic
			return nil, fmt.Errorf("its error is a nil %T", err)
		}
		if err != nil || !fn.stored {
			return nil, err
		}
		return hold(result), nil
	}
	registered.Lock()
	defer registered.Unlock()
	switch {
	case name == "" || reflect.ValueOf(f).IsNil():
		panic(fmt.Sprintf("team: registering %q: both a name and a function are needed", name))
	case registered.registry[name] != nil:
		panic(fmt.Sprintf("team: %q is registered twice", name))
	}
	registered.registry[name] = fn
	return fn
}

// registeredNow returns the functions that a team which starts now can call.
func registeredNow() registry {
	registered.Lock()
	defer registered.Unlock()
	return maps.Clone(registered.registry)
}

func (r registry) signatures() map[string]string {
	all := make(map[string]string, len(r))
	for name, f := range r {
		all[name] = f.signature
	}
	return all
}

// match fails unless r has the functions of rank 0, and no others.
func (r registry) match(root map[string]string) error {
	for _, name := range slices.Sorted(maps.Keys(root)) {
		if f := r[name]; f == nil {
			return fmt.Errorf("function %q is registered on rank 0 but not on this one", name)
		} else if f.signature != root[name] {
			return fmt.Errorf("function %q is a %s, but on rank 0 a %s", name, f.signature, root[name])
		}
	}
	for _, name := range slices.Sorted(maps.Keys(r)) {
		if _, ok := root[name]; !ok {
			return fmt.Errorf("function %q is registered on this rank but not on rank 0", name)
		}
	}
	return nil
}
