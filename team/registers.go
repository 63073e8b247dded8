package team

import (
	"errors"
	"slices"
	"unsafe"

	"github.com/fanfold/fanfold/internal/dev"
	"github.com/fanfold/fanfold/internal/dev/backend"
	"github.com/fanfold/fanfold/internal/dev/bridge"
)

// A value is what a register holds. Commands name no types, so a value that arrives encoded stays
// so until a function, which knows its type, is given it.
type value struct {
	encoded []byte
	// held is a dev.Region for a device.Buffer of any element type, and otherwise a *T.
	held    any
	encode  func(held any) ([]byte, error)
	buffers []dev.Region // the allocations that were in it when it was last searched
	// travels says that its type can be fetched. On worker 0 the controller may then be using it, so
	// searchAll leaves it alone unless it had buffers.
	travels bool
}

func hold[T any](v T) *value {
	if region := bridge.RegionIn(&v); region != nil {
		return &value{held: *region}
	}
	return &value{
		held: &v, travels: encodingOf[T]().unsendable == nil,
		encode: func(held any) ([]byte, error) { return encode(*held.(*T)) },
	}
}

// as returns a value as the T that the controller's types guarantee it to be.
func as[T any](v *value) (result T, err error) {
	switch held := v.held.(type) {
	case *T:
		return *held, nil
	case dev.Region:
		*bridge.RegionIn(&result) = held
		return result, nil
	}
	if v.encoded == nil {
		if unsafe.Sizeof(result) > 0 { // a result of no size is not stored
			err = ErrFreed // by another goroutine, while the command was being queued
		}
		return result, err
	}
	if result, err = decode[T](v.encoded); err == nil {
		*v = *hold(result)
	}
	return result, err
}

// A registerFile is one worker's values, and the device memory that they own.
type registerFile struct {
	values  map[registerID]*value
	holders map[dev.Region]int // how many values hold each allocation
	// outdated says that a function has changed the buffers in an argument, and so perhaps in other
	// values that share memory with it.
	outdated bool
}

func newRegisterFile() registerFile {
	return registerFile{values: map[registerID]*value{}, holders: map[dev.Region]int{}}
}

func (f *registerFile) get(id registerID) *value {
	if v, ok := f.values[id]; ok {
		return v
	}
	return &value{}
}

func (f *registerFile) region(id registerID) dev.Region {
	r, _ := f.get(id).held.(dev.Region)
	return r
}

// set puts a new value in a register. The values in changed are searched again, because a function
// may have put buffers into them or taken some out. v is nil if there is only that to do.
func (f *registerFile) set(id registerID, v *value, changed ...*value) error {
	var dropped []dev.Region
	var err error
	if v != nil {
		dropped = f.take(id).buffers
		f.values[id] = v
		changed = append(changed, v)
	}
	for _, c := range changed {
		if _, isBuffer := c.held.(dev.Region); isBuffer && c != v {
			continue
		}
		before := f.search(c)
		dropped = append(dropped, before...)
		f.outdated = f.outdated || c != v && !slices.Equal(before, c.buffers)
		if slices.ContainsFunc(c.buffers, dev.Region.Scratch) {
			err = errors.New("a register cannot hold scratch memory, which lasts only for the call; use device.Alloc")
		}
	}
	return errors.Join(err, f.release(dropped))
}

// search adds v as a holder of the buffers that are in it now. It returns those that the last search
// found, for the caller to release.
func (f *registerFile) search(v *value) (before []dev.Region) {
	before, v.buffers = v.buffers, buffersIn(v.held)
	for _, r := range v.buffers {
		f.holders[r]++
	}
	return before
}

// searchAll is like search, for every value that may share buffers with another.
func (f *registerFile) searchAll() (before []dev.Region) {
	f.outdated = false
	for _, v := range f.values {
		if _, isBuffer := v.held.(dev.Region); !isBuffer && (!v.travels || len(v.buffers) > 0) {
			before = append(before, f.search(v)...)
		}
	}
	return before
}

// take empties a register. The caller releases the buffers of the value.
func (f *registerFile) take(id registerID) *value {
	v := f.get(id)
	delete(f.values, id)
	return v
}

func (f *registerFile) free(id registerID) error { return f.release(f.take(id).buffers) }

func (f *registerFile) replace(dst, src registerID) error {
	err := f.free(dst)
	if v, ok := f.values[src]; ok {
		f.values[dst] = v
		delete(f.values, src)
	}
	return err
}

// release drops one holder of each buffer, and frees those that have none left.
func (f *registerFile) release(buffers []dev.Region) (err error) {
	for _, r := range buffers {
		if f.outdated && f.holders[r] == 1 && r.Device() != nil { // is this really its last holder?
			err = errors.Join(err, f.release(f.searchAll()))
		}
		if f.holders[r]--; f.holders[r] > 0 {
			continue
		}
		delete(f.holders, r)
		if r.Live() != nil || r.Scratch() { // never allocated, or already freed
			continue
		}
		if freeErr := r.Free(); !errors.Is(freeErr, backend.ErrLost) {
			err = errors.Join(err, freeErr)
		}
	}
	return err
}

func (f *registerFile) freeAll() (err error) {
	f.outdated = false // a value's buffers go whichever register they are counted under
	for id := range f.values {
		err = errors.Join(err, f.free(id))
	}
	return err
}
