package native

import (
	"debug/elf"
	"fmt"
	"os"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// DenySignals makes the library's own calls of signal and sigaction succeed and do nothing. It is for a
// library that takes signals for the length of a call, when KeepSignals would come too late.
func (l *Library) DenySignals() error {
	// This returns 0, which is both success and SIG_DFL. Unlike a callback into Go, it is safe anywhere.
	nothing, err := l.Symbol("sched_yield")
	if err != nil {
		return err
	}
	slots, err := l.importSlots("signal", "sigaction", "__sysv_signal")
	if err != nil {
		return err
	}
	for _, slot := range slots {
		size := os.Getpagesize()
		page := unsafe.Slice((*byte)(Pointer(slot&^uintptr(size-1))), size)
		if err := unix.Mprotect(page, unix.PROT_READ|unix.PROT_WRITE); err != nil {
			return fmt.Errorf("cannot keep %s from taking signals: %w", l.Path, err)
		}
		*(*uintptr)(Pointer(slot)) = nothing
	}
	return nil
}

// importSlots returns the places where the loader has written the addresses of the named functions.
func (l *Library) importSlots(names ...string) (slots []uintptr, err error) {
	loaded, err := l.linkMap()
	if err != nil {
		return nil, err
	}
	tags := map[elf.DynTag]uintptr{}
	for i := uintptr(0); element[elf.Dyn64](loaded.dynamic, i).Tag != int64(elf.DT_NULL); i++ {
		entry := element[elf.Dyn64](loaded.dynamic, i)
		tags[elf.DynTag(entry.Tag)] = uintptr(entry.Val)
	}
	table := func(tag elf.DynTag) uintptr {
		if tags[tag] < loaded.base { // some loaders leave these relative
			return loaded.base + tags[tag]
		}
		return tags[tag]
	}
	for start, size := range map[elf.DynTag]elf.DynTag{elf.DT_JMPREL: elf.DT_PLTRELSZ, elf.DT_RELA: elf.DT_RELASZ} { //nolint:misspell // ELF's name
		for _, r := range unsafe.Slice(element[elf.Rela64](table(start), 0), tags[size]/unsafe.Sizeof(elf.Rela64{})) {
			number := uintptr(elf.R_SYM64(r.Info))
			if number == 0 {
				continue
			}
			name := String(table(elf.DT_STRTAB) + uintptr(element[elf.Sym64](table(elf.DT_SYMTAB), number).Name))
			if slices.Contains(names, name) {
				slots = append(slots, loaded.base+uintptr(r.Off))
			}
		}
	}
	return slots, nil
}

func element[T any](array, i uintptr) *T {
	var zero T
	return (*T)(Pointer(array + i*unsafe.Sizeof(zero)))
}
