package mpi

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
)

// MPICH's launcher, Hydra, ends a job when a rank is killed by a signal. When one merely exits, as a Go
// program does on a panic, a fatal signal or os.Exit, it ends only the ranks of the same host. No code of
// ours runs at such an exit, so a shell outlives the rank, and speaks PMI for it on the launcher's socket.
const exitGuardScript = `trap '' HUP INT QUIT TERM USR1 USR2 XCPU
read -r order
[ "$order" = dismiss ] && exit
read -r _ # until the rank has gone
if [ "$order" = finalize ]; then
	sleep 2 # this exit may let another rank reach MPI_Finalize's barrier, which Hydra fails if a host has left
	echo cmd=finalize >&3
	while read -r reply <&3 && [ "$reply" = cmd=barrier_out ]; do :; done
else
	sleep 0.2 # lets the launcher forward the rank's last words
	echo cmd=abort exitcode=1 >&3
fi`

// An exitGuard aborts the job when this process exits, unless it has other orders. A nil one does nothing.
type exitGuard struct {
	shell  *exec.Cmd
	orders io.WriteCloser
}

// guardExit returns nil where no guard is needed, or none can start: the rank's death then shows as silence.
var guardExit = sync.OnceValue(func() *exitGuard {
	if os.Getenv(hydraVariable) == os.Getenv("PMI_SIZE") {
		return nil
	}
	return startGuard()
})

func startGuard() *exitGuard {
	if !underHydra() {
		return nil
	}
	socket := launcherSocket()
	if socket == nil {
		return nil
	}
	defer socket.Close()
	g := &exitGuard{shell: exec.Command("/bin/sh", "-c", exitGuardScript)}
	g.shell.ExtraFiles, g.shell.Env = []*os.File{socket}, []string{"PATH=/usr/bin:/bin"}
	var err error
	if g.orders, err = g.shell.StdinPipe(); err != nil || g.shell.Start() != nil {
		return nil
	}
	return g
}

// dismiss ends the guard, once MPI has taken its own leave of the launcher.
func (g *exitGuard) dismiss() {
	if g != nil {
		fmt.Fprintln(g.orders, "dismiss")
		_ = g.shell.Wait() // it has no more to do, however it ended
	}
}

// finalizeAtExit has the guard tell the launcher that this rank has ended well.
func (g *exitGuard) finalizeAtExit() {
	if g != nil {
		fmt.Fprintln(g.orders, "finalize")
	}
}

// After an abort mpirun waits for each host to confirm, which one that is cut off does only when TCP
// gives up, a quarter of an hour later. Open MPI's can also deadlock when ranks end inside MPI_Finalize.
// The script runs in the launcher's folder in /proc, which is empty once that process has gone, even if
// another has its number by then.
const endLauncherScript = `trap '' HUP INT QUIT TERM
for signal in 0 0 0 0 0 TERM TERM 0 KILL; do
	[ -e stat ] && kill -s $signal "$0" || exit
	sleep 1
done`

// EndLauncherSoon sees to it that the mpirun which started this process ends within ten seconds, if it
// runs on this host. It is for the moment before an abort.
func EndLauncherSoon() {
	launch, _ := Detect() // it has succeeded before
	if launch == nil {
		return
	}
	if process := ownMpirun(launch.Variable); process != "" {
		shell := exec.Command("/bin/sh", "-c", endLauncherScript, filepath.Base(process))
		shell.Dir, shell.Env, shell.SysProcAttr = process, []string{"PATH=/usr/bin:/bin"}, ownSession()
		_ = shell.Start() // the launcher then ends in its own time
	}
}
