package kernel

import (
	"bytes"
	"debug/dwarf"
	"debug/elf"
	"fmt"
	"path/filepath"
	"strings"
	"unsafe"
)

// A debugger runs a kernel an item at a time, on copies of its arrays that lie far from all other
// memory. The code checks each access, and one near a copy but outside it is a bad index.
type debugger struct {
	library []byte         // with its line table
	tables  map[int]padded // by field
}

// A padded is room for an array, between margins that nothing may touch.
type padded struct{ outer, inner []byte }

func pad(size int) padded {
	margin := max(size/8*8, 1<<20)
	outer := make([]byte, margin+size+margin)
	return padded{outer, outer[margin : margin+size]}
}

// A fence mirrors ff__fence of c/runtime/runtime.h.
type fence struct{ outerFrom, from, to, outerTo uintptr }

func (p padded) fence() fence {
	start, size := uintptr(unsafe.Pointer(&p.outer[0])), uintptr(len(p.inner))
	from := start + (uintptr(len(p.outer))-size)/2
	return fence{start, from, from + size, start + uintptr(len(p.outer))}
}

func newDebugger(l *layout, library []byte) *debugger {
	d := &debugger{library, map[int]padded{}}
	for i, f := range l.fields {
		if f.role == roleTable {
			d.tables[i] = pad(len(f.data))
			copy(d.tables[i].inner, f.data)
		}
	}
	return d
}

// fenceIn points the call's inputs, outputs and tables at padded copies.
func (d *debugger) fenceIn(c *call) {
	if c.copies == nil {
		c.copies = make([]padded, len(c.fields))
	}
	var fences []fence
	for i, f := range c.fields {
		switch size := int(c.words[f.word+1]) * f.typ.Size(); {
		case f.role == roleTable:
			c.copies[i] = d.tables[i]
		case f.role != roleInput && f.role != roleOutput:
			continue
		case c.copies[i].outer == nil || len(c.copies[i].inner) != size:
			c.copies[i] = pad(size)
		}
		fences = append(fences, c.copies[i].fence())
		c.words[f.word] = uint64(c.copies[i].fence().from)
	}
	c.monitor.control.fences = &append(fences, fence{})[0]
}

// copyRows copies an item's rows into the padded inputs, or out of the padded outputs.
func (c *call) copyRows(item int, of role) {
	for i, f := range c.fields {
		if f.role != of {
			continue
		}
		own := c.copies[i].inner
		if row := c.arrays[i].host[item*len(own):][:len(own)]; of == roleInput {
			copy(own, row)
		} else {
			copy(row, own)
		}
	}
}

// outOfBounds describes an address that is in the margin of a padded copy, or returns "".
func (c *call) outOfBounds(address uintptr) string {
	for i, own := range c.copies {
		if own.outer == nil {
			continue
		}
		if fence, f := own.fence(), c.fields[i]; fence.outerFrom <= address && address < fence.outerTo {
			offset, size := int(address-fence.from), f.typ.Size()
			if offset < 0 {
				offset -= size - 1
			}
			return fmt.Sprintf("it.%s[%d] is out of bounds: it.%[1]s_len is %[3]d", f.name, offset/size, len(own.inner)/size)
		}
	}
	return ""
}

// line returns the user's file and line of an offset in the library, or "".
func (d *debugger) line(offset uintptr) string {
	file, err := elf.NewFile(bytes.NewReader(d.library))
	if err != nil {
		return ""
	}
	data, err := file.DWARF()
	if err != nil {
		return ""
	}
	unit, err := data.Reader().SeekPC(uint64(offset))
	if err != nil {
		return ""
	}
	var entry dwarf.LineEntry
	lines, _ := data.LineReader(unit)
	if lines == nil || lines.SeekPC(uint64(offset), &entry) != nil || entry.Line == 0 || strings.HasPrefix(filepath.Base(entry.File.Name), "<") {
		return ""
	}
	folder, _ := unit.Val(dwarf.AttrCompDir).(string)
	return fmt.Sprintf("%s:%d", strings.TrimPrefix(entry.File.Name, folder+"/"), entry.Line)
}
