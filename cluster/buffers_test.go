package cluster

import "testing"

func TestPoolIsBoundedAndReused(t *testing.T) {
	var pool bufferPool
	first := pool.get(1000)
	pool.put(first)
	if again := pool.get(600); &again[0] != &first[0] || pool.bytes != 0 {
		t.Error("an idle buffer was not reused")
	}
	half := make([]byte, maxPooledBytes/2)
	for range 3 {
		pool.put(half)
	}
	if pool.bytes != maxPooledBytes {
		t.Errorf("the pool holds %d bytes", pool.bytes)
	}
}
