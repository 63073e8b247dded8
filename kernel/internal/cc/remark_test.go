package cc

import "testing"

func TestRemarksLeaveNothingInAnError(t *testing.T) {
	const failure = "k.c:3:9: error: implicit declaration of function 'f'\n    3 |   f();\n"
	const log = "k.c:2:5: missed: not vectorized: no vectype for stmt: x = *p;\n scalar_type: int64_t\n" + failure
	if got := remark.ReplaceAllString(log, ""); got != failure {
		t.Errorf("got %q", got)
	}
}
