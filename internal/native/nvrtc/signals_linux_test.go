package nvrtc_test

import (
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"testing"

	"github.com/fanfold/fanfold/internal/testenv/need"
	"github.com/fanfold/fanfold/internal/testenv/signaltest"
)

// NVRTC would exit on a signal during a compilation, and leave handlers that crash on a later one.
func TestSignalsReachGoDuringAndAfterACompilation(t *testing.T) {
	if os.Getenv("NVRTC_TEST_CHILD") == "" {
		t.Setenv("NVRTC_TEST_CHILD", "1")
		for _, release := range []int{12, 13} {
			t.Setenv("FANFOLD_NVRTC", need.Toolkit(t, release, fmt.Sprint("lib/libnvrtc.so.", release)))
			if out, err := exec.Command(os.Args[0], "-test.timeout=2m", "-test.run=^"+t.Name()+"$").CombinedOutput(); err != nil {
				t.Errorf("NVRTC %d: %v\n%s", release, err, out)
			}
		}
		return
	}
	heard := make(chan os.Signal, 1)
	signal.Notify(heard, syscall.SIGINT, syscall.SIGTERM)
	unchanged := signaltest.Watch(t)
	compiler, done := need.NVRTC(t), make(chan error, 1)
	go func() {
		_, _, err := compiler.Cubin(program, architecture)
		done <- err
	}()
	for after := 0; after < 10; after += len(done) {
		for _, s := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM} {
			if err := syscall.Kill(os.Getpid(), s); err != nil {
				t.Fatal(err)
			}
			<-heard
		}
		unchanged()
	}
	if err := <-done; err != nil {
		t.Fatal(err)
	}
}
