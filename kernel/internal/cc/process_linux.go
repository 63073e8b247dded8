package cc

import (
	"os/exec"
	"syscall"
)

// guardScript waits for the end of its input, which comes only if fanfold dies. It then ends its
// process group, and removes the folder that it is given.
const guardScript = `read _; trap '' TERM; kill -TERM 0; [ -z "$1" ] || rm -rf -- "$1"; kill -KILL 0`

// confine has cmd and all that it starts end with its context, or with this process however that dies.
// The signal of a parent's death would not do: it reaches gcc, and not the cc1 that does the work.
func confine(cmd *exec.Cmd, folder string) (release func()) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	guard := exec.Command("/bin/sh", "-c", guardScript, "fanfold-guard", folder)
	guard.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	_, err := guard.StdinPipe() // Wait closes it
	if err != nil || guard.Start() != nil {
		cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
		return func() {}
	}
	cmd.SysProcAttr.Pgid = guard.Process.Pid
	cmd.Cancel = func() error { return syscall.Kill(-guard.Process.Pid, syscall.SIGKILL) }
	return func() {
		_ = guard.Process.Kill()
		_ = guard.Wait()
	}
}
