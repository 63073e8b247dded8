package cluster

import (
	"math/bits"
	"sync"
)

// maxPooledBytes bounds the memory that idle receive buffers hold.
const maxPooledBytes = 256 << 20

var buffers bufferPool

// A bufferPool keeps idle buffers by capacity, which is a power of two. Unlike a sync.Pool it knows its size.
type bufferPool struct {
	sync.Mutex
	idle  [bits.UintSize][][]byte
	bytes int
}

// PooledBytes returns the memory held by idle receive buffers, which is at most 256 MiB.
func PooledBytes() int {
	buffers.Lock()
	defer buffers.Unlock()
	return buffers.bytes
}

// ReleaseBuffers leaves the idle receive buffers to the garbage collector.
func ReleaseBuffers() {
	buffers.Lock()
	defer buffers.Unlock()
	clear(buffers.idle[:])
	buffers.bytes = 0
}

// get returns n bytes of no particular content, aligned for any Element.
func (p *bufferPool) get(n int) []byte {
	if n > maxPooledBytes {
		return make([]byte, n)
	}
	class := bits.Len(uint(max(n, 64) - 1))
	p.Lock()
	last := len(p.idle[class]) - 1
	if last < 0 {
		p.Unlock()
		return make([]byte, n, 1<<class)
	}
	b := p.idle[class][last]
	p.idle[class][last] = nil
	p.idle[class] = p.idle[class][:last]
	p.bytes -= cap(b)
	p.Unlock()
	return b[:n]
}

// put takes back what get returned.
func (p *bufferPool) put(b []byte) {
	p.Lock()
	defer p.Unlock()
	if cap(b) > 0 && p.bytes+cap(b) <= maxPooledBytes {
		class := bits.Len(uint(cap(b) - 1))
		p.idle[class] = append(p.idle[class], b)
		p.bytes += cap(b)
	}
}

func (p *bufferPool) clone(b []byte) []byte {
	clone := p.get(len(b))
	copy(clone, b)
	return clone
}
