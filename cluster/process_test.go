package cluster_test

import "github.com/fanfold/fanfold/cluster"

func checkProcess(r rank) {
	same, err := cluster.FromHandle(r.c.Handle())
	r.ok(err)
	r.equal(same == r.c, true)
}
