package cli

import (
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/fanfold/fanfold/internal/npy"
	"github.com/fanfold/fanfold/internal/testenv/gputest"
)

// faultyKernel is right while its params are 0. Its spin is bounded, so that no test can keep a GPU for good.
const faultyKernel = `FF_FN void item(ff_item it) {
  uint64_t x = it.index;
  for (int64_t n = it.spin; n > 0; n--) x = (x ^ x >> 7) * 0x9e3779b97f4a7c15 + 1;
  it.y[it.wild] = x;
}`

// enterFaultyJob returns the environment and the flag that make the kernel spin for minutes. The stand-in
// runs kernels on the waiting thread, so there the GPU is stopped instead.
func enterFaultyJob(t *testing.T) (spinEnv, spinFlag string) {
	needCompilers(t)
	gputest.Require(t, 1)
	spinEnv, spinFlag = "SHIM_HANG=", "--set spin=30000000000"
	if !gputest.OnHardware() {
		t.Setenv("FANFOLD_LIBCUDA", strings.TrimPrefix(shim(t), "FANFOLD_LIBCUDA="))
		spinEnv, spinFlag = "SHIM_HANG=1", ""
	}
	enterFolder(t, "kernel: k.c\nitems: 100\ndevices: cuda:0\nparams: {spin: {value: 0, dtype: int64}, wild: {value: 0, dtype: int64}}\noutputs: {y: {file: y.npy, dtype: int64}}\n")
	write(t, "k.c", faultyKernel)
	return spinEnv, spinFlag
}

func wantProcess(t *testing.T, line, env string, code int, words ...string) {
	t.Helper()
	c := command(t, line, env)
	stop := time.AfterFunc(90*time.Second, func() { _ = c.Process.Signal(syscall.SIGQUIT) })
	defer stop.Stop()
	output, _ := c.CombinedOutput()
	t.Logf("fanfold %s:\n%s", line, output)
	if c.ProcessState.ExitCode() != code {
		t.Fatalf("exit %d, want %d", c.ProcessState.ExitCode(), code)
	}
	for _, w := range words {
		if !strings.Contains(string(output), w) {
			t.Errorf("it does not say %q", w)
		}
	}
}

// wantRecovery checks that the failed job published nothing, and that the next process has a working GPU.
func wantRecovery(t *testing.T) {
	t.Helper()
	if _, _, err := npy.Load[int64]("y.npy"); err == nil {
		t.Error("the failed job wrote its output")
	}
	wantProcess(t, "run job.yaml --restart", "SHIM_HANG=", 0)
	if y, _, err := npy.Load[int64]("y.npy"); err != nil || len(y) != 100 || y[99] != 99 {
		t.Errorf("afterwards: %v, %v", y, err)
	}
}

func TestGPUFaultFailsAJob(t *testing.T) {
	enterFaultyJob(t)
	wantProcess(t, "run job.yaml --set wild=1099511627776", "SHIM_HANG=", 1, "on cuda:0, items [", "CUDA_ERROR_ILLEGAL_ADDRESS")
	wantRecovery(t)
}

func TestGPUFaultThatSpinsMeetsAJobsTimeout(t *testing.T) {
	env, flag := enterFaultyJob(t)
	wantProcess(t, "run job.yaml --set timeout=100ms "+flag, env, 1, "on cuda:0, items [", "timeout")
	wantRecovery(t)
}
