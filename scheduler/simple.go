package scheduler

import (
	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/internal/hint"
)

// Simple runs batches of a fixed size on the lanes of one device.
func Simple(d device.Device, batch int) WorkScheduler {
	return newBuiltin("Simple", []device.Device{d}, checkBatch(batch), func() Policy { return &simple{batch: batch} })
}

type simple struct {
	static
	batch int
}

func (p *simple) Assign(r Request) (Assignment, error) {
	if r.Devices[0].Retired {
		return Assignment{}, errAllRetired
	}
	return Assignment{Size: p.batch}, nil
}

func (p *simple) Hints(hint.Token) hint.Policy {
	return hint.Policy{Builtin: true, Static: true, Uncapped: true, Batch: p.batch}
}
