package cli

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/fanfold/fanfold/internal/testenv/mpitest"
)

// The first submission is stopped as by a time limit, and the second finishes the job.
const slurmSession = `set -e
FANFOLD_TEST_TROUBLE=endless sbatch --nodes=1 --output=first --wait job.sbatch > /dev/null &
until [ -e sum.npy.checkpoint ] || ! kill -0 $!; do sleep 0.05; done
scancel --signal=TERM 1
wait $! || echo "the first ended with $?"
sbatch --nodes=1 --output=second --wait job.sbatch || true
cat first second
srun --mpi=pmi2 --ntasks=2 fanfold run job.yaml --json | grep '"ranks"'
srun --mpi=pmi2 --ntasks=1 env FANFOLD_LIBMPI=/missing.so fanfold run job.yaml > /dev/null && echo "one task loads no MPI"
`

func TestTheManualsSlurmScript(t *testing.T) {
	t.Parallel()
	launchers := mpitest.Launchers(t)
	if len(launchers) < 2 || launchers[0].Name != "openmpi" || launchers[1].Name != "mpich" {
		t.Skip("needs both Open MPI and MPICH")
	}
	manual, err := os.ReadFile("../docs/cluster.md")
	if err != nil {
		t.Skip("needs the source tree: ", err)
	}
	program, err := self()
	must(t, err)
	folder := inFolder(t, launchers[0]).Dir
	script := regexp.MustCompile("(?s)#!/bin/bash\n#SBATCH.*?\n```").FindString(string(manual))
	write(t, filepath.Join(folder, "job.sbatch"), strings.NewReplacer("```", "", "/path/to/openmpi/lib/", "").Replace(script))
	must(t, os.Symlink(program, filepath.Join(folder, "fanfold")))
	must(t, os.Symlink("/bin/true", filepath.Join(folder, "module")))

	got := mpitest.InSlurm(t, folder, []string{asCommand + "=1", "PATH=" + folder + ":" + os.Getenv("PATH")}, "sh", "-c", slurmSession)
	for _, words := range []string{"the first ended with 130", "continue with --resume", "in earlier runs", "rank 3 cpu", `"ranks": 2`, "one task loads no MPI"} {
		if got.Code != 0 || !strings.Contains(got.Output, words) {
			t.Fatalf("want %q; got exit %d and:\n%s", words, got.Code, got.Output)
		}
	}
	wantEveryItemOnce(t, folder)
}
