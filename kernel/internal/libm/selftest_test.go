package libm

import (
	"os"
	"regexp"
	"testing"
)

// The command cannot import this package, so it has a list of its own.
func TestSelftestCallsEveryFunction(t *testing.T) {
	source, err := os.ReadFile("../../../cli/internal/selftest/math.go")
	check(t, err)
	lists := regexp.MustCompile(`(?s)unary += .*?columns`).Find(source)
	for i := 0; i < len(Functions); i += 2 { // it adds the float ones itself
		if !regexp.MustCompile(`\b` + Functions[i].Name + `\b`).Match(lists) {
			t.Errorf("fanfold selftest does not check %s", Functions[i].Name)
		}
	}
}
