package job

import (
	"fmt"
	"path/filepath"

	"github.com/fanfold/fanfold/internal/rlimit"
	"github.com/fanfold/fanfold/internal/units"
	"github.com/fanfold/fanfold/job/internal/staging"
)

// checkFolders refuses outputs that cannot be made.
func (p *plan) checkFolders() error {
	for _, t := range p.targets {
		if err := staging.CheckWritable(t.path); err != nil {
			return p.errorf(t.line, "%s: %w", t, err)
		}
	}
	return nil
}

// checkRoom refuses outputs that cannot fit. A staged file starts sparse, so a run would find that out
// only after hours. What an earlier run has staged is either kept or freed, and so counts as room.
func (p *plan) checkRoom() error {
	needed, staged := map[uint64]int64{}, map[uint64]int64{}
	disks := map[int]staging.Disk{} // by target
	for i, t := range p.targets {
		if err := rlimit.CheckFile(t.header.Bytes()); err != nil {
			return fmt.Errorf("cannot write %s: %w", t.file, err)
		}
		if disk, known := staging.DiskOf(t.staged); known {
			disks[i] = disk
			needed[disk.ID] += min(int64(t.header.Bytes()), maxItems-needed[disk.ID])
			staged[disk.ID] += staging.Allocated(t.staged)
		}
	}
	for i, t := range p.targets {
		if disk, known := disks[i]; known && needed[disk.ID] > disk.Free+staged[disk.ID] {
			return p.errorf(t.line, "%s: the disk of %s has %s free, and the outputs on it need %s; make room, or write them elsewhere",
				t, filepath.Dir(t.path), units.Bytes(disk.Free+staged[disk.ID]), units.Bytes(needed[disk.ID]))
		}
	}
	return nil
}
