package cpu

import (
	"testing"
	"testing/fstest"
)

func TestMemoryHonoursTheContainer(t *testing.T) {
	for limit, want := range map[string][2]int64{
		"max\n":     {6 << 10, 8 << 10},
		"4000\n":    {3000, 4000},
		"500\n":     {0, 500},
		"1000000\n": {6 << 10, 8 << 10},
	} {
		free, total, err := memoryUnder(fstest.MapFS{
			"proc/meminfo":              {Data: []byte("MemTotal:   8 kB\nMemFree:  1 kB\nMemAvailable:   6 kB\n")},
			"sys/fs/cgroup/memory.max":  {Data: []byte(limit)},
			"sys/fs/cgroup/memory.stat": {Data: []byte("anon_thp 7\nanon 1000\n")},
		})
		if got := [2]int64{free, total}; err != nil || got != want {
			t.Errorf("limit %q: got %v and %v, want %v", limit, got, err, want)
		}
	}
}
