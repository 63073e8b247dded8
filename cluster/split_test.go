package cluster_test

import "github.com/fanfold/fanfold/cluster"

// members returns the ranks of r's communicator that are in c, in c's order.
func (r rank) members(c *cluster.Comm) []int {
	r.Helper()
	if c == nil {
		return nil
	}
	all := make([]int, c.Size())
	r.ok(cluster.AllGather(r.ctx, c, all, []int{r.id}))
	r.equal(all[c.Rank()], r.id)
	return all
}

func (r rank) those(test func(id int) bool) (ids []int) {
	for id := range r.size {
		if test(id) {
			ids = append(ids, id)
		}
	}
	return ids
}

func checkSplit(r rank) {
	half, err := r.c.Split(r.ctx, r.id%2, -r.id)
	r.ok(err)
	r.equal(half.Rank(), (r.last()-r.id)/2)
	r.equal(len(r.members(half)), (r.size+1-r.id%2)/2)
	r.ok(half.Close())

	rest, err := r.c.Split(r.ctx, min(r.id-1, 0), 0)
	r.ok(err)
	r.equal(r.members(rest), onlyIf(r.id > 0, r.those(func(id int) bool { return id > 0 })))
	r.ok(rest.Close())

	node, err := r.c.Node(r.ctx)
	r.ok(err)
	r.equal(r.members(node), r.members(r.c))
	again, err := r.c.Node(r.ctx)
	r.ok(err)
	r.equal(again == node, true)
	r.fails(node.Close(), nil, "with its parent")

	for coordinators := range 2 {
		g, err := r.c.SplitGroups(r.ctx, coordinators, 2)
		r.ok(err)
		group := func(id int) int { return (id-coordinators+2)/2 - 1 }
		leads := func(id int) bool { return id >= coordinators && (id-coordinators)%2 == 0 }
		r.equal([]int{g.Index, g.Count}, []int{group(r.id), len(r.those(leads))})
		r.equal(r.members(g.Coordinators), onlyIf(r.id < coordinators, []int{0}))
		r.equal(r.members(g.Group), onlyIf(g.Index >= 0, r.those(func(id int) bool { return group(id) == g.Index })))
		r.equal(r.members(g.Leaders), onlyIf(leads(r.id), r.those(leads)))
		r.ok(g.Close())
	}
}

func checkClose(r rank) {
	released := r.aside(func() error {
		_, err := cluster.Recv(r.ctx, r.c, []byte{}, cluster.AnySource, 0)
		r.fails(err, cluster.ErrClosed, "")
		return nil
	})
	r.ok(r.c.Barrier(r.ctx))
	r.ok(r.c.Close())
	released()
	r.fails(r.c.Barrier(r.ctx), cluster.ErrClosed, "")
	r.fails(cluster.Send(r.ctx, r.c, []byte{}, 0, 0), cluster.ErrClosed, "")
}
