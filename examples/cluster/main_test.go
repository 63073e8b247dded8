package main

import (
	"strings"
	"testing"

	"github.com/fanfold/fanfold/internal/testenv/mpitest"
)

func Example() {
	main()
	// Output:
	// absorbed by layer: [127952 576768 143665]
	// transmitted: 0.3372
}

func TestRanksGiveTheResultOfOneProcess(t *testing.T) {
	mpitest.Program(main)
	mpitest.Each(t, func(t *testing.T, l mpitest.Launcher) {
		const want = "absorbed by layer: [127952 576768 143665]"
		if got := l.Launch(t, 3); got.Code != 0 || strings.Count(got.Output, want) != 1 {
			t.Errorf("want %q once; got code %d and:\n%s", want, got.Code, got.Output)
		}
	})
}
