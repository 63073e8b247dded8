// Package mpitest runs tests as real MPI jobs on this machine, by launching the test binary again.
//
// A launched rank runs the same top-level test from its start, so [Ranks] or [Program] comes first
// in a test, once. Launches take about a second each: make many checks in one.
//
// Debian's Open MPI and MPICH are both used, or else the mpiexec on the path. FANFOLD_TEST_MPI
// lists the prefixes of further installations. With no launcher a test skips, or fails under
// FANFOLD_TOOLS=required.
package mpitest

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/fanfold/fanfold/cluster"
)

const (
	launchedVariable = "FANFOLD_MPITEST_RANK"
	passed           = "mpitest: rank passed"
)

// Launched reports whether this process is a rank that a test launched.
func Launched() bool { return os.Getenv(launchedVariable) != "" }

// Ranks runs body on every rank of a job of each size under each launcher, and fails if any rank
// does. It initialises and finalizes MPI around body. Call it from a top-level test.
func Ranks(t *testing.T, sizes []int, body func(t *testing.T, world *cluster.Comm)) {
	t.Helper()
	Program(func() {
		cluster.Main(context.Background(), func(_ context.Context, world *cluster.Comm) error {
			if !t.Run(fmt.Sprintf("rank%d", world.Rank()), func(t *testing.T) { body(t, world) }) {
				return fmt.Errorf("%s failed", t.Name())
			}
			return nil
		})
		fmt.Println(passed)
	})
	Each(t, func(t *testing.T, l Launcher) {
		for _, n := range sizes {
			t.Run(fmt.Sprint(n), func(t *testing.T) {
				// Counting is needed because a launcher can return 0 after a rank has left early.
				if r := l.Launch(t, n); r.Code != 0 || strings.Count(r.Output, passed) != n {
					t.Errorf("the job ended with code %d:\n%s", r.Code, r.Output)
				}
			})
		}
	})
}

// Program says what the ranks of [Launcher.Launch] do. In a launched rank it runs main and exits
// with code 0; in the test that launches them it just returns.
func Program(main func()) {
	if Launched() {
		main()
		os.Exit(0)
	}
}

// Each runs f as a subtest for each of [Launchers].
func Each(t *testing.T, f func(t *testing.T, l Launcher)) {
	t.Helper()
	for _, l := range Launchers(t) {
		t.Run(l.Name, func(t *testing.T) { f(t, l) })
	}
}

// AtOnce runs f as a subtest for each launcher and case, all at the same time. It is for launches that
// mostly wait for a timeout.
func AtOnce[Case any](t *testing.T, cases map[string]Case, f func(t *testing.T, l Launcher, name string, c Case)) {
	t.Helper()
	var all sync.WaitGroup
	defer all.Wait()
	for _, l := range Launchers(t) {
		for name, c := range cases {
			all.Go(func() { t.Run(l.Name+"/"+name, func(t *testing.T) { f(t, l, name, c) }) })
		}
	}
}

// Launch runs the current test's [Program] as n ranks, with env ("NAME=value") added to their
// environment. It fails the test only if the job does not end.
func (l Launcher) Launch(t testing.TB, n int, env ...string) Result {
	t.Helper()
	return l.Exec(t, n, env, l.Self(t)...)
}

// Self returns the command that runs the current test's or benchmark's [Program], for [Launcher.Exec].
func (l Launcher) Self(t testing.TB) []string {
	t.Helper()
	if Launched() {
		t.Fatal("mpitest: a launched rank reached a launch: call Program or Ranks first")
	}
	binary, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	name, _, _ := strings.Cut(t.Name(), "/")
	pattern := "^" + regexp.QuoteMeta(name) + "$"
	selection := []string{"-test.v", "-test.run=" + pattern}
	if _, isBenchmark := t.(*testing.B); isBenchmark {
		selection = []string{"-test.run=^$", "-test.bench=" + pattern}
	}
	// A rank's own timeout comes first, and shows where its goroutines were.
	return append([]string{"env", launchedVariable + "=1", binary, "-test.timeout=" + (l.Timeout * 3 / 4).String()}, selection...)
}
