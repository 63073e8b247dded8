package team

import (
	"errors"
	"reflect"
	"unsafe"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/internal/devcore"
)

// A value is what a register holds. Commands name no types, so a value that arrives encoded stays
// so until a function, which knows its type, is given it.
type value struct {
	encoded []byte
	// held is a devcore.Region for a device.Buffer of any element type, and otherwise a *T.
	held    any
	encode  func(held any) ([]byte, error)
	buffers []devcore.Region // the allocations that were in it when it was last searched
}

func hold[T any](v T) *value {
	if isBuffer(reflect.TypeFor[T]()) {
		return &value{held: *(*devcore.Region)(unsafe.Pointer(&v))}
	}
	return &value{held: &v, encode: func(held any) ([]byte, error) { return encode(*held.(*T)) }}
}

// as returns a value as the T that the controller's types guarantee it to be.
func as[T any](v *value) (result T, err error) {
	switch held := v.held.(type) {
	case *T:
		return *held, nil
	case devcore.Region:
		return *(*T)(unsafe.Pointer(&held)), nil
	}
	if v.encoded == nil { // a result of no size, which is not stored
		return result, nil
	}
	if result, err = decode[T](v.encoded); err == nil {
		*v = *hold(result)
	}
	return result, err
}

// A registerFile is one worker's values, and the device memory that they own.
type registerFile struct {
	values  map[registerID]*value
	holders map[devcore.Region]int // by allocation
}

func newRegisterFile() registerFile {
	return registerFile{map[registerID]*value{}, map[devcore.Region]int{}}
}

func (f registerFile) get(id registerID) *value {
	if v, ok := f.values[id]; ok {
		return v
	}
	return &value{}
}

func (f registerFile) region(id registerID) devcore.Region {
	r, _ := f.get(id).held.(devcore.Region)
	return r
}

// set puts a new value in a register. The values in changed are searched again, because a function
// may have put buffers into them or taken some out. v is nil if there is only that to do.
func (f registerFile) set(id registerID, v *value, changed ...*value) error {
	var dropped []devcore.Region
	var err error
	if v != nil {
		dropped = f.take(id).buffers
		f.values[id] = v
		changed = append(changed, v)
	}
	for _, c := range changed {
		if _, isBuffer := c.held.(devcore.Region); isBuffer && c != v {
			continue
		}
		dropped = append(dropped, c.buffers...)
		c.buffers = buffersIn(c.held)
		for _, r := range c.buffers {
			f.holders[r]++
			if r.Scratch() {
				err = errors.New("a register cannot hold scratch memory, which lasts only for the call; use device.Alloc")
			}
		}
	}
	return errors.Join(err, f.release(dropped))
}

// take empties a register, and leaves its buffers counted.
func (f registerFile) take(id registerID) *value {
	v := f.get(id)
	delete(f.values, id)
	return v
}

func (f registerFile) free(id registerID) error { return f.release(f.take(id).buffers) }

func (f registerFile) replace(dst, src registerID) error {
	err := f.free(dst)
	if v, ok := f.values[src]; ok {
		f.values[dst] = v
		delete(f.values, src)
	}
	return err
}

func (f registerFile) release(buffers []devcore.Region) (err error) {
	for _, r := range buffers {
		if f.holders[r]--; f.holders[r] > 0 {
			continue
		}
		delete(f.holders, r)
		if r.Live() != nil || r.Scratch() { // never allocated, or already freed
			continue
		}
		if freeErr := r.Free(); !errors.Is(freeErr, device.ErrLost) {
			err = errors.Join(err, freeErr)
		}
	}
	return err
}

func (f registerFile) freeAll() (err error) {
	for id := range f.values {
		err = errors.Join(err, f.free(id))
	}
	return err
}
