package team_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"runtime"
	"testing"
	"time"

	"github.com/fanfold/fanfold/collective"
	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/internal/guard"
	"github.com/fanfold/fanfold/pool"
	"github.com/fanfold/fanfold/team"
)

// A freer frees a reference while a call is being queued, as another goroutine might.
type freer struct{ ref team.Ref[int] }

func (f freer) MarshalBinary() ([]byte, error) { f.ref.Free(); return []byte{0}, nil }
func (*freer) UnmarshalBinary([]byte) error    { return nil }

var afterFreeing = team.Register2("afterFreeing", func(_ context.Context, _ *team.Worker, n int, _ freer) (int, error) { return n, nil })

func TestZeroRefPanicsWithItsCause(t *testing.T) {
	var zero team.Ref[ints]
	for name, use := range map[string]func(){
		"Set": func() { zero.Set(ints{}) }, "SetOn": func() { zero.SetOn(0, ints{}) }, "Free": zero.Free,
		"Replace": func() { zero.Replace(zero) }, "Upload": func() { team.Upload(zero, 0, nil) },
	} {
		err := guard.Here(func() error { use(); return nil })
		wantError(t, err, team.ErrForeign, "panic: team: "+name+": ")
		wantError(t, err, nil, "it is the zero Ref; get one from Call, Put or Alloc")
	}
}

func testBadReferences(t *testing.T, f form) {
	var old team.Ref[int]
	var oldTeam *team.Team
	f.run(t, func(ctx context.Context, tm *team.Team) {
		old, oldTeam = id.Call(tm), tm
		// A call that waits reports a mistake itself, and the team goes on.
		freed := id.Call(tm)
		freed.Free()
		_, err := freed.Fetch(ctx, 0)
		wantError(t, err, team.ErrFreed, "Fetch")
		_, err = team.Ref[int]{}.FetchAll(ctx)
		wantError(t, err, team.ErrForeign, "Fetch")
		_, err = old.Fetch(ctx, -1)
		wantError(t, err, nil, "there is no worker -1")
		wantError(t, tm.SyncWorker(ctx, f.workers), nil, "there is no worker")
	})
	if f.controls() {
		_, err := old.Fetch(t.Context(), 0)
		wantError(t, err, team.ErrEnded, "")
		id.Call(oldTeam).Free()
		wantError(t, oldTeam.Sync(t.Context()), team.ErrEnded, "")
	}
	for _, c := range []struct {
		cause error
		text  string
		use   func(tm *team.Team, live, freed team.Ref[int])
	}{
		{team.ErrFreed, "add: argument 2", func(tm *team.Team, live, freed team.Ref[int]) { add.Call(tm, live, freed) }},
		{team.ErrFreed, "Free", func(_ *team.Team, _, freed team.Ref[int]) { freed.Free() }},
		{team.ErrFreed, "Set", func(_ *team.Team, _, freed team.Ref[int]) { freed.Set(1) }},
		{team.ErrFreed, "Replace", func(_ *team.Team, live, freed team.Ref[int]) { live.Replace(freed) }},
		{team.ErrForeign, "add: argument 1", func(tm *team.Team, live, _ team.Ref[int]) { add.Call(tm, old, live) }},
		{team.ErrForeign, "Broadcast", func(tm *team.Team, _, _ team.Ref[int]) { team.Broadcast(tm, team.Ref[ints]{}, 0) }},
		{team.ErrForeign, "Replace: the reference is not of this team: it is the zero Ref", func(_ *team.Team, live, _ team.Ref[int]) { team.Ref[int]{}.Replace(live) }},
		{team.ErrFreed, "afterFreeing: argument 1", func(tm *team.Team, live, _ team.Ref[int]) {
			afterFreeing.Call(tm, live, team.Value(freer{live}))
		}},
		{nil, "there is no worker 9", func(_ *team.Team, live, _ team.Ref[int]) { live.SetOn(9, 1) }},
		{nil, "argument 1: it is nil", func(tm *team.Team, live, _ team.Ref[int]) { add.Call(tm, nil, live) }},
		{nil, "not registered", func(tm *team.Team, _, _ team.Ref[int]) { team.Func0[int]{}.Call(tm) }},
	} {
		f.fails(t, c.cause, c.text, func(ctx context.Context, tm *team.Team) {
			live, freed := id.Call(tm), id.Call(tm)
			freed.Free()
			c.use(tm, live, freed)
			_ = tm.Sync(ctx) // a worker may be the one to fail
			_, err := live.Fetch(ctx, 0)
			wantError(t, err, c.cause, c.text)
		})
	}
}

type secretive struct {
	Open   string
	hidden int
}

type unregistered struct{ N int }

var takeAny = team.Register1("takeAny", func(context.Context, *team.Worker, any) (any, error) { return unregistered{}, nil })

func testCannotTravel(t *testing.T, f form) {
	for _, c := range []struct {
		text string
		use  func(*team.Team)
	}{
		{"field hidden of team_test.secretive", func(tm *team.Team) { team.Put(tm, map[int][]secretive{1: {{hidden: 1}}}) }},
		{"contains itself", func(tm *team.Team) {
			ring := &record{}
			ring.Next = ring
			team.Put(tm, ring)
		}},
		{"a chan int", func(tm *team.Team) { team.Put(tm, struct{ N, C chan int }{}) }},
		{"use Upload and Download", func(tm *team.Team) { team.Alloc[int32](tm, 1).SetOn(0, ints{}) }},
		{"takeAny: argument 1", func(tm *team.Team) { takeAny.Call(tm, team.Value[any](unregistered{})) }},
	} {
		f.fails(t, team.ErrCannotTravel, c.text, func(_ context.Context, tm *team.Team) { c.use(tm) })
	}
	f.run(t, func(ctx context.Context, tm *team.Team) {
		_, err := team.Alloc[int32](tm, 1).Fetch(ctx, 0)
		wantError(t, err, team.ErrCannotTravel, "Download")
	})
	if f.workers > 1 {
		f.fails(t, team.ErrCannotTravel, "worker 1 (", func(ctx context.Context, tm *team.Team) {
			_, err := takeAny.Call(tm, team.Value[any](1)).Fetch(ctx, 1)
			wantError(t, err, team.ErrCannotTravel, "unregistered")
		})
	}
}

var (
	// sabotage fails on one worker. The others return, or if told to linger wait for their context.
	sabotage = team.Register3("sabotage", func(ctx context.Context, w *team.Worker, worker int, how string, linger bool) (ints, error) {
		switch {
		case w.ID() != worker && linger:
			<-ctx.Done()
			return ints{}, ctx.Err()
		case w.ID() != worker:
			return ints{}, nil
		case how == "panic":
			panic("sabotaged")
		case how == "exit":
			runtime.Goexit()
		case how == "scratch":
			return pool.Scratch[int32](w.Lane(), 1)
		}
		return ints{}, fmt.Errorf("sabotaged: %w", device.ErrOutOfMemory)
	})
	symptoms = map[string]struct {
		cause error
		text  string
	}{
		"error": {device.ErrOutOfMemory, "sabotage: sabotaged"}, "panic": {nil, "sabotage: panic: sabotaged"},
		"exit": {guard.ErrGoexit, "sabotage: runtime.Goexit"}, "scratch": {nil, "cannot hold scratch"},
	}

	ownTeam  *team.Team
	mutinous = team.Register1("mutinous", func(ctx context.Context, w *team.Worker, aside bool) (nothing, error) {
		switch {
		case w.ID() != 0:
			return nothing{}, nil
		case aside:
			return nothing{}, guard.Aside(func() error { return ownTeam.Sync(ctx) })
		}
		return nothing{}, ownTeam.Sync(context.Background())
	})

	// returnNilPointer returns an error whose methods panic.
	returnNilPointer = team.Register1("returnNilPointer", func(_ context.Context, w *team.Worker, worker int) (nothing, error) {
		if w.ID() == worker {
			return nothing{}, (*fs.PathError)(nil)
		}
		return nothing{}, nil
	})
)

func failWhileOthersWait(t *testing.T, f form, worker int, how string) {
	want := symptoms[how]
	err := f.failure(t, want.cause, want.text, func(ctx context.Context, tm *team.Team) {
		a, b := team.Alloc[int32](tm, 20_000), team.Alloc[int32](tm, 20_000)
		team.AllReduce(tm, collective.Sum, a, a)
		sabotage.Call(tm, team.Value(worker), team.Value(how), team.Value(false))
		for range 200 { // past the end of the queue
			team.SendNext(tm, a, b)
			team.AllReduce(tm.InGroups(), collective.Sum, a, a)
			team.AllReduce(tm, collective.Sum, a, a)
		}
		_, err := team.Download(ctx, a, 0)
		wantError(t, err, want.cause, want.text)
		wantError(t, context.Cause(ctx), want.cause, want.text)
	}, team.Groups(f.groups()))
	if e, ok := errors.AsType[*team.WorkerError](err); f.controls() && (!ok || e.Worker != worker || e.Step != "sabotage" || e.Device == "") {
		t.Errorf("the error does not name worker %d: %v", worker, err)
	}
}

func testWorkerFailures(t *testing.T, f form) {
	for _, how := range []string{"error", "panic", "exit", "scratch"} {
		failWhileOthersWait(t, f, 0, how)
		failWhileOthersWait(t, f, f.last(), how)
	}
	// The root cause is reported, and not the cancellation of the others.
	f.fails(t, device.ErrOutOfMemory, "sabotaged", func(_ context.Context, tm *team.Team) {
		sabotage.Call(tm, team.Value(f.last()), team.Value("error"), team.Value(true))
	})
	for _, aside := range []bool{false, true} {
		f.fails(t, nil, "cannot command its own team", func(_ context.Context, tm *team.Team) {
			ownTeam = tm
			mutinous.Call(tm, team.Value(aside))
		})
	}
	f.fails(t, nil, "returnNilPointer: its error is a nil *fs.PathError", func(_ context.Context, tm *team.Team) {
		returnNilPointer.Call(tm, team.Value(f.last()))
	})
	f.fails(t, device.ErrLength, "Alloc", func(_ context.Context, tm *team.Team) { team.Alloc[int32](tm, -1) })
	f.fails(t, device.ErrInvalid, `"tpu"`, nil, team.Devices("tpu"))
}

// occupy leaves every worker in a function that ends only with its context, and more in the queue.
func occupy(tm *team.Team) {
	b := team.Alloc[int32](tm, 1)
	sabotage.Call(tm, team.Value(-1), team.Value(""), team.Value(true))
	team.Broadcast(tm, b, 0)
}

func testControllerEnds(t *testing.T, f form) {
	quit := errors.New("the controller quits")
	for _, c := range []struct {
		end       func() error
		cause     error
		elsewhere string
	}{
		{func() error { return quit }, quit, "quits"},
		{func() error { panic(quit) }, quit, "did not return"},
		{func() error { runtime.Goexit(); return nil }, guard.ErrGoexit, "did not return"},
	} {
		err := guard.Aside(func() error {
			return f.try(t.Context(), func(_ context.Context, tm *team.Team) error { occupy(tm); return c.end() })
		})
		if f.controls() {
			wantError(t, err, c.cause, "")
		} else {
			wantError(t, err, nil, c.elsewhere)
		}
	}
}

func testContexts(t *testing.T, f form) {
	f.run(t, func(ctx context.Context, tm *team.Team) {
		gate = make(chan struct{})
		atGate.Call(tm)
		ids := id.Call(tm)
		short, cancel := context.WithTimeout(ctx, time.Millisecond)
		defer cancel()
		_, err := ids.FetchAll(short)
		wantError(t, err, context.DeadlineExceeded, "")
		wantError(t, tm.Sync(short), context.DeadlineExceeded, "")
		if f.workers > 1 { // only worker 0 is held up
			must(0, tm.SyncWorker(ctx, 1))
		}
		close(gate)
		equal(t, "after waits were given up", must(ids.FetchAll(ctx)), each(f.workers, func(i int) int { return i }))
	})

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	wantError(t, f.try(ctx, func(_ context.Context, tm *team.Team) error {
		occupy(tm)
		time.AfterFunc(time.Millisecond, cancel)
		for range 1000 { // blocks on the full queue
			idle.Call(tm)
		}
		return nil
	}), nil, "context canceled")
	cancel()
	wantError(t, f.try(ctx, func(context.Context, *team.Team) error {
		t.Error("the controller ran under a context that had ended")
		return nil
	}), nil, "context canceled")
}
