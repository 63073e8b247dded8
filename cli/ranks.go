package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fanfold/fanfold/cluster"
)

// join makes this process a rank of its launcher's job, or rank 0 of 1.
func (a *app) join() (*cluster.Comm, error) {
	world, err := cluster.Init()
	a.world.Store(world)
	return world, err
}

// follows reports whether this process is a rank that leaves the talking to rank 0.
func (a *app) follows() bool {
	world := a.world.Load()
	return world != nil && world.Rank() > 0
}

// leave ends this process's use of MPI. Ranks wait here for each other, since a launcher that sees
// one of them exit with an error kills rank 0 before it has said why.
func (a *app) leave(code int) {
	if a.world.Load() == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	if err := cluster.Finalize(ctx); err != nil {
		cluster.Abort(code, err)
	}
}

// A rankFailure is the error of some rank, as every rank has it.
type rankFailure struct {
	Code    int
	Message string
}

func (f rankFailure) Error() string { return f.Message }

// agree is a collective that returns the error of the first rank that has one. It names that rank,
// unless all have failed alike.
func agree(ctx context.Context, world *cluster.Comm, own error) error {
	if world.Size() == 1 {
		return own
	}
	var failure rankFailure
	if own != nil {
		failure = rankFailure{exitCode(own), own.Error()}
	}
	all, err := cluster.AllGatherValues(ctx, world, failure)
	if err != nil {
		return errors.Join(own, err)
	}
	if len(slices.Compact(slices.Clone(all))) == 1 {
		return own
	}
	rank := slices.IndexFunc(all, func(f rankFailure) bool { return f.Code != exitOK })
	return rankFailure{all[rank].Code, fmt.Sprintf("rank %d: %s", rank, all[rank].Message)}
}

// onRank gives each rank a trace file and a metrics port of its own. Rank 0 has those that were named.
func (f observerFlags) onRank(rank, rankOnNode int) observerFlags {
	if ext := filepath.Ext(f.trace); f.trace != "" && rank > 0 {
		f.trace = fmt.Sprintf("%s.rank%d%s", strings.TrimSuffix(f.trace, ext), rank, ext)
	}
	if host, service, err := net.SplitHostPort(f.metricsAddr); err == nil {
		if port, err := strconv.Atoi(service); err == nil && port > 0 {
			f.metricsAddr = net.JoinHostPort(host, strconv.Itoa(port+rankOnNode))
		}
	}
	return f
}
