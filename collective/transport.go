package collective

import (
	"context"
	"fmt"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/internal/dev/backend"
	"github.com/fanfold/fanfold/internal/elem"
	"github.com/fanfold/fanfold/internal/fold/vec"
	"github.com/fanfold/fanfold/internal/native/nccl"
	"github.com/fanfold/fanfold/internal/notice"
)

// A Transport is a way for data to get from member to member.
type Transport int

// The transports.
const (
	// Host is one pass over host memory on all cores, for members that are all CPUs.
	Host Transport = iota + 1
	// Fused is one kernel on each GPU, for members on one GPU or on GPUs with peer access.
	Fused
	// NCCL is NVIDIA's library, for members that each have a GPU of their own.
	NCCL
	// Staged is a pipeline through pinned host memory, for members that include a GPU.
	Staged
)

// String returns "host", "fused", "nccl" or "staged".
func (t Transport) String() string {
	if t < Host || t > Staged {
		return fmt.Sprintf("Transport(%d)", int(t))
	}
	return [...]string{Host: "host", Fused: "fused", NCCL: "nccl", Staged: "staged"}[t]
}

// An Option configures a [Group].
type Option func(*config)

type config struct {
	via          Transport
	reproducible bool
}

// Reproducible keeps a group from using NCCL, so that every result is combined in rank order and
// has the same bits on any hardware.
func Reproducible() Option { return func(c *config) { c.reproducible = true } }

// Via has a group use only the given transport, and [NewGroup] fail if its members cannot.
func Via(t Transport) Option { return func(c *config) { c.via = t } }

// Transport returns the transport that moves the group's data. Where that is NCCL, some reductions
// take another; see [ReductionTransport].
func (g *Group) Transport() Transport {
	if g.nccl != nil {
		return NCCL
	}
	return g.builtin
}

// ReductionTransport returns the transport with which g reduces T by op, and whether it does at
// all. Only a group made with Via(NCCL) turns down some pairs of a [Number] and an operator.
func ReductionTransport[T any](g *Group, op Op) (Transport, bool) {
	t := g.transportFor(elem.Op(op), elem.TypeOf[T]())
	return t, t != 0
}

func (g *Group) transportFor(op elem.Op, dtype elem.Type) Transport {
	if !vec.HasOp(op) || !vec.HasType(dtype) {
		return 0
	}
	if g.nccl != nil {
		if _, ok := nccl.ReductionOf(op, dtype); ok {
			return NCCL
		}
	}
	return g.builtin
}

func (g *Group) chooseTransports() (err error) {
	onHost, ncclFits := 0, len(leadersOf(g.members)) == len(g.members)
	for _, m := range g.members {
		if m.device.Info().HostAddressable {
			onHost++
		}
		ncclFits = ncclFits && m.device.Info().Collectives == backend.NCCL
	}
	cannot := func(why string) error {
		return fmt.Errorf("%w: transport %v %s", device.ErrInvalid, g.config.via, why)
	}
	switch g.config.via {
	case NCCL:
		if g.config.reproducible {
			return cannot("is not reproducible")
		}
		if !ncclFits {
			return cannot("needs a GPU of its own for each member")
		}
		g.nccl, err = nccl.Load()
		return err
	case Staged:
		if g.builtin = Staged; onHost == len(g.members) {
			return cannot("needs a member on a GPU")
		}
		return nil
	}
	if g.builtin, err = g.builtinTransport(onHost); err != nil {
		return err
	}
	switch via := g.config.via; {
	case via == 0 && ncclFits && len(g.members) > 1 && !g.config.reproducible:
		if g.nccl, err = nccl.Load(); err != nil {
			notice.Give(context.Background(), fmt.Sprintf("collectives between GPUs use the %v transport instead of NCCL: %v", g.builtin, err))
		}
	case via == 0 || via == g.builtin:
	case via == Host:
		return cannot("needs every member on the CPU")
	case via == Fused:
		return cannot("needs the members on one GPU, or on GPUs with peer access")
	default:
		return cannot("does not exist")
	}
	return nil
}

func (g *Group) builtinTransport(onHost int) (Transport, error) {
	switch {
	case onHost == len(g.members):
		return Host, nil
	case onHost > 0:
		return Staged, nil
	}
	for _, a := range g.members {
		for _, b := range g.members {
			if reaches, err := a.device.Reach(b.device); !reaches || err != nil || a.device.Info().Code != backend.PTX {
				return Staged, err
			}
		}
	}
	return Fused, nil
}
