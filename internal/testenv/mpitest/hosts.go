package mpitest

import (
	_ "embed"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/fanfold/fanfold/internal/native/mpi"
)

//go:embed hosts.sh
var hostsScript string

// isolated returns a command line that runs in namespaces of its own. All its processes end with it.
func isolated(command ...string) []string {
	unshare := strings.Fields("unshare --net --mount --uts --ipc --pid --fork --mount-proc --kill-child")
	if os.Geteuid() != 0 {
		unshare = append(unshare, "--map-root-user")
	}
	return slices.Concat(unshare, command)
}

var hostsRefused = sync.OnceValue(func() error {
	scratch, err := os.MkdirTemp("", "hosts")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	line := isolated("sh", "-c", hostsScript, scratch, filepath.Join(scratch, "login"), "host2", "true")
	if output, err := exec.Command(line[0], line[1:]...).CombinedOutput(); err != nil {
		return errors.Join(err, errors.New(string(output)))
	}
	return nil
})

func needNamespaces(t testing.TB) {
	t.Helper()
	if !slices.ContainsFunc([]string{"ip", "/usr/sbin/ip", "/sbin/ip"}, func(ip string) bool { _, err := exec.LookPath(ip); return err == nil }) {
		unavailable(t, "ip is not installed (Debian: iproute2)")
	}
	if err := hostsRefused(); err != nil {
		t.Skip("cannot make hosts out of namespaces: ", err)
	}
}

// OnHosts returns a launcher that deals ranks out to host1, host2 and host3. Each launch makes these
// anew out of network namespaces: they talk over TCP, and share only the file system. Where namespaces
// are refused it skips the test.
func (l Launcher) OnHosts(t testing.TB) Launcher {
	t.Helper()
	needNamespaces(t)
	l.onHosts = true
	return l
}

// acrossHosts is like confined, for a launch on the three hosts.
func (l Launcher) acrossHosts(scratch string) (command, env []string) {
	login := filepath.Join(scratch, "login")
	command = isolated("sh", "-c", hostsScript, scratch, l.Path)
	env = strings.Fields(`
		OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader,tcp
		OMPI_MCA_btl_tcp_if_include=cable OMPI_MCA_oob_tcp_if_include=cable OMPI_MCA_odls_base_sigkill_timeout=0
		UCX_TLS=self,tcp UCX_NET_DEVICES=cable FI_PROVIDER=tcp FI_TCP_IFACE=cable GORACE=atexit_sleep_ms=0`)
	env = append(env, "TMPDIR="+filepath.Join(scratch, "host1"))
	if l.Family == mpi.OpenMPI {
		return append(command, "--oversubscribe", "--bind-to", "none", "--map-by", "node", "--host", "host1,host2,host3",
			"--mca", "plm_rsh_agent", login, "--mca", "plm_rsh_no_tree_spawn", "1"), env
	}
	return append(command, "-launcher", "ssh", "-launcher-exec", login, "-hosts", "host1,host2,host3", "-iface", "cable"), env
}

// CutLink takes the host of a rank that [Launcher.OnHosts] launched off the network.
func CutLink() error {
	if os.Getenv("FANFOLD_MPITEST_HOSTS") == "" {
		return errors.New("mpitest: this is not a host made of namespaces")
	}
	// Dropping the host's packets is as silent as a cut cable. A device that goes down tells its sockets.
	return exec.Command("tc", "qdisc", "add", "dev", "cable", "root", "pfifo", "limit", "0").Run()
}
