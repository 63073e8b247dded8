package dispatcher

import "math/bits"

// A ring holds the elements numbered from head on, and grows to reach any that is asked for.
type ring[T any] struct {
	slots      []T // its length is 0 or a power of two
	head, tail int // tail means nothing if elements are placed by number
}

func (r *ring[T]) at(i int) *T {
	if i-r.head >= len(r.slots) {
		r.grow(i)
	}
	return &r.slots[i&(len(r.slots)-1)]
}

func (r *ring[T]) grow(toReach int) {
	grown := make([]T, max(8, 1<<bits.Len(uint(toReach-r.head))))
	for i := r.head; i < r.head+len(r.slots); i++ {
		grown[i&(len(grown)-1)] = r.slots[i&(len(r.slots)-1)]
	}
	r.slots = grown
}

func (r *ring[T]) front() *T   { return r.at(r.head) }
func (r *ring[T]) empty() bool { return r.head == r.tail }

func (r *ring[T]) push(v T) {
	*r.at(r.tail) = v
	r.tail++
}

func (r *ring[T]) pop() T {
	v := *r.front()
	r.drop()
	return v
}

// drop removes the front element, which must have been asked for.
func (r *ring[T]) drop() {
	r.slots[r.head&(len(r.slots)-1)] = *new(T)
	r.head++
}
