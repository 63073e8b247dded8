package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/fanfold/fanfold/cluster"
	"github.com/fanfold/fanfold/internal/ranks/grace"
	"github.com/fanfold/fanfold/internal/ranks/liveness"
)

// initRanks makes this process a rank of its launcher's job, or rank 0 of 1.
func (a *app) initRanks() (*cluster.Comm, error) {
	a.joining.Store(true)
	defer a.joining.Store(false)
	world, err := cluster.Init()
	a.world.Store(world)
	return world, err
}

// quitIfRanksNeverStart lets one interrupt end the wait in MPI_Init, which cannot be cancelled.
func (a *app) quitIfRanksNeverStart() {
	<-a.stop
	time.Sleep(grace.Period)
	if a.joining.Load() {
		cluster.Abort(exitInterrupted, errors.New("fanfold: interrupted while waiting for the other ranks to start"))
	}
}

// isQuietRank reports whether this process is a rank other than 0, which alone prints results and errors.
func (a *app) isQuietRank() bool {
	world := a.world.Load()
	return world != nil && world.Rank() > 0
}

// finalizeRanks ends this process's use of MPI. Ranks wait here for each other, since a launcher that
// sees one of them exit with an error kills rank 0 before it has said why.
func (a *app) finalizeRanks(code int) {
	if a.world.Load() == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	err := cluster.Finalize(ctx)
	switch {
	case err == nil:
		return
	case a.isQuietRank() && liveness.Notice() == "": // rank 0 answers, and will report and abort
		time.Sleep(2 * grace.Period)
	case !a.isQuietRank() && code != exitOK && errors.Is(err, cluster.ErrSilent):
		err = nil // it has been reported
	}
	cluster.Abort(code, err)
}

// agree is a collective that fails on every rank if it does on one. A rank with no error of its own
// gets that of the first that has one, with the same exit code.
func agree(ctx context.Context, world *cluster.Comm, own error) error {
	if exitCode(own) == exitUsage {
		own = usageError{own}
	}
	err := world.Agree(ctx, own)
	other, ok := errors.AsType[*cluster.RankError](err)
	if !ok {
		return err
	}
	named := fmt.Errorf("rank %d: %s", other.Rank, other.Message)
	if errors.Is(err, errUsage) {
		return usageError{named}
	}
	return named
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
