package dispatcher

import (
	"context"
	"runtime/pprof"
	"time"

	"github.com/fanfold/fanfold/internal/lanes"
	"github.com/fanfold/fanfold/pool"
)

// A stopwatch times one lane's batch stage by stage for observers, and sets its profile labels.
type stopwatch struct {
	lane   *lanes.Lane
	public *pool.Lane // lane, as events name it
	event  Event
	stage  Stage
	labels *stageLabels // nil unless asked for
}

// stageLabels holds a labelled context for each stage on one device, and the one to go back to.
type stageLabels struct {
	stages [StagePost + 1]context.Context
	none   context.Context
}

func newStageLabels(ctx context.Context, device string) stageLabels {
	l := stageLabels{none: ctx}
	for s := StagePre; s <= StagePost; s++ {
		l.stages[s] = pprof.WithLabels(ctx, pprof.Labels("device", device, "stage", s.String()))
	}
	return l
}

func (w *stopwatch) start(b *Batch, run uint64, generate time.Duration, labels *stageLabels) {
	up, down := w.lane.Stream().Moved()
	w.event = Event{
		Kind: BatchEnded, Run: run, Start: time.Now(), Lane: w.public, Device: w.public.Device(),
		Offset: b.Offset, Len: b.Len, Attempt: b.Attempt, Stages: StageTimes{Generate: generate},
		BytesUploaded: -up, BytesDownloaded: -down,
	}
	w.stage, w.labels = b.stage, labels
	if labels != nil {
		w.setLabels(labels.stages[w.stage])
	}
}

func (w *stopwatch) enter(s Stage) {
	w.lap()
	w.stage = s
	if w.labels != nil {
		w.setLabels(w.labels.stages[s])
	}
}

func (w *stopwatch) setLabels(from context.Context) {
	pprof.SetGoroutineLabels(from)
	w.lane.KeepLabels()
}

func (w *stopwatch) lap() {
	elapsed := time.Since(w.event.Start)
	spent := elapsed - w.event.Elapsed
	w.event.Elapsed = elapsed
	switch w.stage {
	case StagePre:
		w.event.Stages.Pre = spent
	case StageWork:
		w.event.Stages.Work = spent
	default:
		w.event.Stages.Post = spent
	}
}

func (w *stopwatch) stop() Event {
	w.lap()
	if w.labels != nil {
		pprof.SetGoroutineLabels(w.labels.none)
		w.labels = nil
	}
	up, down := w.lane.Stream().Moved()
	w.event.BytesUploaded += up
	w.event.BytesDownloaded += down
	return w.event
}
