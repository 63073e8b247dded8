package pool

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/fanfold/fanfold/internal/lanes"
)

// A State is a value made once for each lane or each device: a model, a table, a handle. Pass it
// as an [Option], then call Get from the functions that run on those lanes. Each pool or
// dispatcher that is given the same State makes its own values.
type State[T any] struct {
	option
	hook lanes.Hook
}

// PerLane returns a State whose setup runs on every lane. teardown may be nil.
func PerLane[T any](setup func(*Lane) (T, error), teardown func(*Lane, T) error) *State[T] {
	return newState(false, setup, teardown)
}

// PerDevice returns a State whose setup runs on the first lane of every device. The device's
// lanes share the value, and may use it at the same time. teardown may be nil.
func PerDevice[T any](setup func(*Lane) (T, error), teardown func(*Lane, T) error) *State[T] {
	return newState(true, setup, teardown)
}

func newState[T any](perDevice bool, setup func(*Lane) (T, error), teardown func(*Lane, T) error) *State[T] {
	s := &State[T]{hook: lanes.Hook{
		PerDevice: perDevice,
		Setup: func(l *lanes.Lane) (any, error) {
			value, err := setup(public(l))
			return &value, err
		},
		Teardown: func(l *lanes.Lane, value any) error {
			if teardown == nil {
				return nil
			}
			return teardown(public(l), *value.(*T))
		},
	}}
	s.option = func(c *lanes.Config) {
		if setup == nil {
			c.Err = cmp.Or(c.Err, errors.New("a pool.State has no setup function"))
		}
		if !slices.Contains(c.Hooks, &s.hook) {
			c.Hooks = append(c.Hooks, &s.hook)
		}
	}
	return s
}

// Get returns the value for l. It panics if l's pool was not given s, or has not set it up yet;
// on a lane that panic becomes an error.
func (s *State[T]) Get(l *Lane) T {
	value, ok := l.inner().Value(&s.hook)
	if !ok {
		panic(fmt.Sprintf("the pool.State[%v] is not set up on %v: pass it as an option, before any that needs it",
			reflect.TypeFor[T](), l))
	}
	return *value.(*T)
}
