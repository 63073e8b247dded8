package collective

import "github.com/fanfold/fanfold/internal/fold/fused"

// leastShare is the fewest bytes of a reduction that are worth another GPU's launch. Tests lower it.
var leastShare = 128 << 10

// shareAlignment keeps the shares of a job as aligned as the job is.
const shareAlignment = 256

// A launch is jobs of one shape for one GPU.
type launch struct {
	leader *member
	jobs   []fused.Job
}

type launches []launch

func (ls *launches) add(leader *member, j fused.Job) {
	for i, l := range *ls {
		if l.leader == leader && len(l.jobs[0].Dsts) == len(j.Dsts) {
			(*ls)[i].jobs = append(l.jobs, j)
			return
		}
	}
	*ls = append(*ls, launch{leader, []fused.Job{j}})
}

// runFused queues the jobs on the leaders' streams. A large reduction is shared among the GPUs,
// each reading its share from all sources and writing it to all destinations, so that every link
// carries the same load.
func (g *Group) runFused(p plan, leaders []*member) error {
	var ls launches
	for n, j := range p.jobs {
		switch shares := min(len(leaders), j.Bytes()/leastShare); {
		case p.pass == fused.Copy && (!j.Vectorised() || len(p.jobs) == 1 && len(j.Dsts) == 1):
			if err := g.copyByEngine(j); err != nil {
				return err
			}
		case p.pass == fused.Copy:
			ls.add(leaderOf(g.holder(j.Srcs[0]), leaders), j)
		case shares <= 1 || len(j.Dsts) == 1 && len(p.jobs) > 1:
			ls.add(leaderOf(g.holder(j.Dsts[n%len(j.Dsts)]), leaders), j)
		default:
			share := (j.Bytes()/shares/shareAlignment + 1) * shareAlignment
			for i := 0; i*share < j.Bytes(); i++ {
				ls.add(leaders[(n+i)%len(leaders)], j.Slice(i*share, min((i+1)*share, j.Bytes())))
			}
		}
	}
	for _, l := range ls {
		if err := l.leader.launcher.Launch(p.pass, l.jobs...); err != nil {
			return l.leader.blame(err)
		}
	}
	return nil
}

// copyByEngine leaves a copy to the driver, which is quick at any alignment.
func (g *Group) copyByEngine(j fused.Job) error {
	sender := g.holder(j.Srcs[0])
	for _, dst := range j.Dsts {
		if err := sender.stream.Copy(dst, j.Srcs[0]); err != nil {
			return sender.blame(err)
		}
	}
	return nil
}
