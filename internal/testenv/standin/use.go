package standin

import (
	"os"
	"sync"
	"testing"
)

const driverVariable = "FANFOLD_LIBCUDA"

// users counts the running tests that use the stand-in. Unlike t.Setenv, this lets them be parallel.
var users struct {
	sync.Mutex
	count    int
	previous string
}

// Use points FANFOLD_LIBCUDA at the stand-in until the test ends, for this process and its children.
func Use(t testing.TB) {
	t.Helper()
	path := Path(t)
	users.Lock()
	defer users.Unlock()
	if users.count++; users.count == 1 {
		users.previous = os.Getenv(driverVariable)
		setDriver(t, path)
	}
	t.Cleanup(func() {
		users.Lock()
		defer users.Unlock()
		if users.count--; users.count == 0 {
			setDriver(t, users.previous)
		}
	})
}

func setDriver(t testing.TB, path string) {
	if err := os.Setenv(driverVariable, path); err != nil { //nolint:usetesting // see users
		t.Error(err)
	}
}
