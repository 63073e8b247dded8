package dispatcher

// A ring holds the elements numbered from head on, and grows to reach any that is asked for.
type ring[T any] struct {
	slots      []T // its length is 0 or a power of two
	head, tail int // tail is kept by push alone
}

func (r *ring[T]) at(i int) *T {
	for i-r.head >= len(r.slots) {
		grown := make([]T, max(8, 2*len(r.slots)))
		for j := r.head; j < r.head+len(r.slots); j++ {
			grown[j&(len(grown)-1)] = r.slots[j&(len(r.slots)-1)]
		}
		r.slots = grown
	}
	return &r.slots[i&(len(r.slots)-1)]
}

func (r *ring[T]) front() *T   { return r.at(r.head) }
func (r *ring[T]) empty() bool { return r.head == r.tail }

func (r *ring[T]) push(v T) {
	*r.at(r.tail) = v
	r.tail++
}

func (r *ring[T]) pop() (v T) {
	slot := r.front()
	v, *slot = *slot, v
	r.head++
	return v
}
