package tally

import (
	"errors"
	"slices"
	"sync/atomic"

	"github.com/fanfold/fanfold/internal/dev"
	"github.com/fanfold/fanfold/internal/elem"
	"github.com/fanfold/fanfold/internal/fold/fused"
	"github.com/fanfold/fanfold/internal/lanes"
)

// A plane is one array of primitive bins, with its partials on every device.
type plane struct {
	kind     planeKind
	pass     fused.Pass
	bytes    int
	identity []byte
	bit      uint64 // of a digit plane, in the tally's masks

	// These change under the tally's mutex.
	sites []*site                 // in device order
	seats atomic.Pointer[[]*seat] // by lane ID; replaced, never modified
}

// A planeKind says how an isolated attempt comes to count.
type planeKind uint8

const (
	// merging starts an attempt from the identity, and combines it into the lane's total.
	merging planeKind = iota
	// carrying starts an attempt as a copy of the total, which it then replaces. Only a kernel
	// carries, so digits that were merged would grow without bound.
	carrying
	// binless has nothing to count. Its seats only learn of batches that fail.
	binless
)

func (p *plane) init(op elem.Op, dtype elem.Type, n int) {
	p.pass, p.bytes, p.identity = fused.Pass{Op: op, Type: dtype}, n*dtype.Size(), identityBytes(op, dtype)
}

func identityBytes(op elem.Op, dtype elem.Type) []byte {
	switch bits := op.Identity(dtype); dtype.Size() {
	case 1:
		return []byte{byte(bits)}
	case 2:
		return elem.Bytes([]uint16{uint16(bits)})
	case 4:
		return elem.Bytes([]uint32{uint32(bits)})
	default:
		return elem.Bytes([]uint64{bits})
	}
}

func (p *plane) siteOf(d *dev.Device) *site {
	if i := slices.IndexFunc(p.sites, func(s *site) bool { return s.device == d }); i >= 0 {
		return p.sites[i]
	}
	s := &site{device: d}
	p.sites = append(p.sites, s)
	slices.SortStableFunc(p.sites, func(a, b *site) int { return dev.Compare(a.device, b.device) })
	return s
}

func (p *plane) seated() []*seat {
	if seats := p.seats.Load(); seats != nil {
		return *seats
	}
	return nil
}

func (p *plane) findSeat(l *lanes.Lane) *seat {
	if seats := p.seated(); l.ID() < len(seats) {
		if s := seats[l.ID()]; s != nil && s.lane == l && s.isolated == l.Run().Isolated() {
			return s
		}
	}
	return nil
}

func (p *plane) addSeat(s *seat) {
	old := p.seated()
	seats := make([]*seat, max(len(old), s.lane.ID()+1))
	copy(seats, old)
	seats[s.lane.ID()] = s
	p.seats.Store(&seats)
}

func (p *plane) reset() {
	for _, s := range p.sites {
		for _, partial := range s.partials {
			partial.used = false
		}
	}
	if p.kind == carrying { // a seat stands for a grant or a refusal, and those end here
		p.seats.Store(nil)
	}
}

func (p *plane) dropSites(unwanted func(*site) bool) (err error) {
	p.sites = slices.DeleteFunc(p.sites, func(s *site) bool {
		if !unwanted(s) {
			return false
		}
		err = errors.Join(err, s.free())
		p.seats.Store(nil)
		return true
	})
	return err
}
