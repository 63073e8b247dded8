package native_test

import (
	"os/signal"
	"syscall"
	"testing"
	"testing/fstest"

	"github.com/fanfold/fanfold/internal/native"
	"github.com/fanfold/fanfold/internal/testenv/signaltest"
	"github.com/fanfold/fanfold/internal/testenv/standin"
)

func TestLibrariesCannotKeepSignals(t *testing.T) {
	path := standin.Build(t, "greedy", fstest.MapFS{"greedy.cpp": {Data: []byte(`
		#include <signal.h>
		extern "C" __attribute__((constructor)) void take() {
			struct sigaction ignore = {};
			ignore.sa_handler = SIG_IGN;
			signal(SIGTERM, SIG_IGN), sigaction(SIGSEGV, &ignore, nullptr);
		}`)}})
	unchanged := signaltest.Watch(t)
	library, err := native.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	unchanged()
	take, err := library.Symbol("take")
	if err != nil {
		t.Fatal(err)
	}

	first := native.KeepSignals()
	native.Call(take)
	second := native.KeepSignals()
	first()
	second()
	unchanged()

	restore := native.KeepSignals()
	native.Call(take)
	native.InstallSignals(func() {
		unchanged() // so that ours chain to Go's
		signal.Ignore(syscall.SIGUSR2)
		unchanged = signaltest.Watch(t)
	})
	restore()
	unchanged()

	if err := library.DenySignals(); err != nil {
		t.Fatal(err)
	}
	native.Call(take)
	unchanged()
}
