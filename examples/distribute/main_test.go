package main

import (
	"strings"
	"testing"

	"github.com/fanfold/fanfold/internal/testenv/mpitest"
)

func Example() {
	main()
	// Output: 10007 left and 9993 right, after 0.558771 on average
}

func TestRanksGiveTheResultOfOneProcess(t *testing.T) {
	mpitest.Program(main)
	mpitest.Each(t, func(t *testing.T, l mpitest.Launcher) {
		const want = "10007 left and 9993 right, after 0.558771 on average"
		if got := l.Launch(t, 3); got.Code != 0 || strings.Count(got.Output, want) != 1 {
			t.Errorf("want %q once; got code %d and:\n%s", want, got.Code, got.Output)
		}
	})
}
