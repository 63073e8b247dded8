package guard

import (
	"context"
	"runtime/pprof"
	"strings"
	"testing"
)

// child starts a goroutine, and returns a function that asks it about its mark.
func child(t *testing.T) func() (*Marker, bool) {
	calls := make(chan func())
	t.Cleanup(func() { close(calls) })
	go func() {
		for f := range calls {
			f()
		}
	}()
	return func() (m *Marker, inProgress bool) {
		done := make(chan struct{})
		calls <- func() { m, inProgress = Marked(); close(done) }
		<-done
		return m, inProgress
	}
}

func TestAMarkIsInProgressDuringItsOwnCallOnly(t *testing.T) {
	if m, _ := child(t)(); m != nil {
		t.Fatal("a goroutine has a mark before any was made")
	}
	var marker Marker
	marker.Adopt()
	var children []func() (*Marker, bool)
	const gap = 3*maxMarks + 1 // long enough for marks to be reused in between
	for call := range 4 * gap {
		marker.Mark()
		if call%gap == 0 {
			children = append(children, child(t))
		}
		for i, ask := range children {
			if m, inProgress := ask(); m != &marker || inProgress != (call == i*gap) {
				t.Fatalf("in call %d, the child of call %d has marker %p, in progress: %v", call, i*gap, m, inProgress)
			}
		}
		marker.Expire()
	}
}

func TestMarksKeepTheGoroutinesLabels(t *testing.T) {
	var marker Marker
	for _, job := range []string{"first", "second"} {
		pprof.Do(t.Context(), pprof.Labels("job", job), func(context.Context) {
			if m, _ := Marked(); m != nil {
				t.Error("ordinary labels were taken for a mark")
			}
			marker.Adopt()
			marker.Mark()
			var profile strings.Builder
			if err := pprof.Lookup("goroutine").WriteTo(&profile, 1); err != nil {
				t.Fatal(err)
			}
			if want := `{"job":"` + job + `"}`; !strings.Contains(profile.String(), want) {
				t.Errorf("no goroutine is labelled %s", want)
			}
		})
	}
}

func TestMarksAreReusedWhileNoGoroutineStarts(t *testing.T) {
	var marker Marker
	marker.Adopt()
	if allocs := testing.AllocsPerRun(100, func() {
		for range maxMarks {
			marker.Mark()
			marker.Expire()
		}
	}); allocs > 0 {
		t.Errorf("%v allocations for each %d calls", allocs, maxMarks)
	}
}
