package dispatcher_test

import (
	"context"
	"runtime/pprof"
	"strings"
	"testing"

	"github.com/fanfold/fanfold/dispatcher"
	"github.com/fanfold/fanfold/generator"
	"github.com/fanfold/fanfold/scheduler"
)

func TestProfileLabelsNameTheDeviceAndStage(t *testing.T) {
	profile := func() string {
		var text strings.Builder
		_ = pprof.Lookup("goroutine").WriteTo(&text, 1)
		return text.String()
	}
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
