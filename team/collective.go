package team

import (
	"errors"
	"fmt"

	"github.com/fanfold/fanfold/collective"
	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/internal/elem"
	"github.com/fanfold/fanfold/internal/fold/vec"
)

// A Scope says who does a collective together: a [*Team] for all its workers, or [Team.InGroups]
// for each group by itself. The members are ranked from 0 in the order of their ids, and a root is
// such a rank.
//
// A collective is queued like any other command. Its buffers must be on their workers' devices, and
// its arithmetic is that of package collective. A member's destination and source may not overlap
// unless the collective says so.
type Scope interface{ scope() (*Team, partition) }

func (t *Team) scope() (*Team, partition) { return t, wholeTeam }

// InGroups returns the scope of a collective that each group does by itself.
func (t *Team) InGroups() Scope { return inGroups{t} }

type inGroups struct{ t *Team }

func (g inGroups) scope() (*Team, partition) { return g.t, ownGroup }

// AllReduce combines the members' src, element by element, into every member's dst. All have one
// length, and dst may be src.
func AllReduce[T collective.Number](s Scope, op collective.Op, dst, src Ref[device.Buffer[T]]) {
	queueCollective(s, reduction[T](kindAllReduce, op, 0), dst, src)
}

// Reduce is like [AllReduce], but only the root's dst is used.
func Reduce[T collective.Number](s Scope, op collective.Op, dst, src Ref[device.Buffer[T]], root int) {
	queueCollective(s, reduction[T](kindReduce, op, root), dst, src)
}

// ReduceScatter cuts each src into as many equal blocks as there are members, and combines the
// blocks numbered i into the dst of member i.
func ReduceScatter[T collective.Number](s Scope, op collective.Op, dst, src Ref[device.Buffer[T]]) {
	queueCollective(s, reduction[T](kindReduceScatter, op, 0), dst, src)
}

// Broadcast copies the root's data into every other member's, which has the same length.
func Broadcast[T any](s Scope, data Ref[device.Buffer[T]], root int) {
	queueCollective(s, &command{Kind: kindBroadcast, Root: root}, data, data)
}

// AllGather joins the members' src, which have one length, in rank order in every member's dst.
func AllGather[T any](s Scope, dst, src Ref[device.Buffer[T]]) {
	queueCollective(s, &command{Kind: kindAllGather}, dst, src)
}

// Gather joins the members' src, which may differ in length, in rank order in the root's dst. The
// other members' dst is not used.
func Gather[T any](s Scope, dst, src Ref[device.Buffer[T]], root int) {
	queueCollective(s, &command{Kind: kindGather, Root: root}, dst, src)
}

// Scatter hands out the root's src in rank order to the members' dst, which may differ in length.
// The other members' src is not used.
func Scatter[T any](s Scope, dst, src Ref[device.Buffer[T]], root int) {
	queueCollective(s, &command{Kind: kindScatter, Root: root}, dst, src)
}

// AllToAll cuts each buffer into as many equal blocks as there are members, and copies block j of
// member i's src to block i of member j's dst. All have one length.
func AllToAll[T any](s Scope, dst, src Ref[device.Buffer[T]]) {
	queueCollective(s, &command{Kind: kindAllToAll}, dst, src)
}

// SendNext moves data one stage down a pipeline of groups. Each worker sends its src to the worker
// that has the same place in the next group, and receives into its dst from the one in the previous
// group. A dst is as long as the src that it receives. The last group's src and the first group's
// dst are not used.
func SendNext[T any](t *Team, dst, src Ref[device.Buffer[T]]) {
	queueCollective(acrossGroups{t}, &command{Kind: kindSendNext}, dst, src)
}

type acrossGroups struct{ t *Team }

func (g acrossGroups) scope() (*Team, partition) { return g.t, counterparts }

func reduction[T collective.Number](k kind, op collective.Op, root int) *command {
	return &command{Kind: k, Op: elem.Op(op), Type: elem.TypeOf[T](), Root: root, reduce: reduceAs[T]}
}

func queueCollective[T any](s Scope, c *command, dst, src Ref[device.Buffer[T]]) {
	var t *Team
	var err error
	t, c.Partition = s.scope()
	c.Target, c.Width = allWorkers, elem.Stride[T]()
	if c.Dst, err = dst.name.in(t); err == nil {
		c.Src, err = src.name.in(t)
	}
	if size := t.layout.place(c.Partition, 0).size; c.Root < 0 || c.Root >= size {
		err = errors.Join(err, fmt.Errorf("there is no root %d among %d members", c.Root, size))
	}
	if !vec.HasOp(c.Op) {
		err = errors.Join(err, fmt.Errorf("there is no operator %v", c.Op))
	}
	t.queue(c, err)
}
