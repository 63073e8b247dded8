package dispatcher_test

import (
	"context"
	"runtime/pprof"
	"strings"
	"testing"

	"github.com/fanfold/fanfold/dispatcher"
	"github.com/fanfold/fanfold/generator"
	"github.com/fanfold/fanfold/pool"
	"github.com/fanfold/fanfold/scheduler"
)

func profile() string {
	var text strings.Builder
	_ = pprof.Lookup("goroutine").WriteTo(&text, 1)
	return text.String()
}

func TestALaneKeepsTheLabelsOfItsHook(t *testing.T) {
	d := build(t, scheduler.Simple(open(t, "cpu")[0], 1), func(_ context.Context, _ *batch, in span) (span, error) {
		if want := `{"lane":"mine"}`; !strings.Contains(profile(), want) {
			t.Errorf("no goroutine is labelled %s", want)
		}
		return in, nil
	}, withLanes(1), dispatcher.Pool(pool.Hooks(func(*pool.Lane) error {
		pprof.SetGoroutineLabels(pprof.WithLabels(t.Context(), pprof.Labels("lane", "mine")))
		return nil
	}, nil)))
	mustWork(t, d, 3)
}

func TestProfileLabelsNameTheDeviceAndStage(t *testing.T) {
	expect := func(stage string) dispatcher.Func[span, span] {
		return func(_ context.Context, _ *batch, in span) (span, error) {
			if want := `{"device":"cpu", "job":"mine", "stage":"` + stage + `"}`; !strings.Contains(profile(), want) {
				t.Errorf("no goroutine is labelled %s", want)
			}
			return in, nil
		}
	}
	for _, mode := range []dispatcher.Option{withLanes(1), dispatcher.Sync()} {
		d, err := dispatcher.NewStaged(scheduler.Simple(open(t, "cpu")[0], 1), expect("pre"), expect("work"), expect("post"),
			mode, dispatcher.ProfileLabels())
		must(t, err)
		pprof.Do(t.Context(), pprof.Labels("job", "mine"), func(ctx context.Context) {
			must(t, d.Each(ctx, generator.Range(0, 1)))
			if strings.Contains(profile(), `"stage":`) {
				t.Error("a label outlived its batch")
			}
		})
		must(t, d.Close())
	}
}
