package job

import (
	"context"
	"errors"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/fanfold/fanfold/internal/testenv/need"
)

// enterWithDeed is enterFolder for a test kernel whose items end with a deed, while the file "armed" exists.
func enterWithDeed(t *testing.T, items int, deed string) {
	need.Program(t, "cc")
	enterFolder(t, items)
	write(t, "armed", "")
	write(t, "test.c", "#include <threads.h>\n#include <unistd.h>\n"+strings.TrimSuffix(testKernel, "}\n")+
		"  if (!access(\"armed\", F_OK)) { "+deed+"; }\n}\n")
}

func wantResumed(t *testing.T, text string, items, least int) {
	t.Helper()
	must(t, os.Remove("armed"))
	if report := mustRun(t, text, Options{Resume: true}); report.Resumed < least || report.Resumed+report.Ran != items {
		t.Errorf("resumed after %d items and ran %d, want at least %d of %d", report.Resumed, report.Ran, least, items)
	}
	wantResults(t, items, false)
}

// The one batch would take twenty minutes.
func TestAStopAndACheckpointCutALongBatchShort(t *testing.T) {
	const items, text = 120_000, inC + "batch: 1e6\ncheckpoint: 1ms"
	enterWithDeed(t, items, "thrd_sleep(&(struct timespec){0, 10000000}, 0)")
	stop := make(chan struct{})
	stopOnceSaved := sync.OnceFunc(func() { close(stop) })
	report, err := run(t, text, Options{Stop: stop, OnProgress: func(Progress) {
		if _, err := os.Stat("hist.npy.checkpoint"); err == nil {
			stopOnceSaved()
		}
	}})
	if !errors.Is(err, ErrStopped) || report.Ran == 0 || report.Ran == items {
		t.Fatalf("%v after %d items", err, report.Ran)
	}
	wantResumed(t, text, items, report.Ran)
}

func TestAStopGivesUpAnItemThatNeverEnds(t *testing.T) {
	defer func(usual time.Duration) { giveUpAfter = usual }(giveUpAfter)
	giveUpAfter = 0
	const text = inC + "batch: 50\nlanes: 1"
	enterWithDeed(t, testItems, `if (it.index == 777) for (link("armed", "stuck"); !access("armed", F_OK););`)
	stop := make(chan struct{})
	stopOnceStuck := sync.OnceFunc(func() { close(stop) })
	if _, err := run(t, text, Options{Stop: stop, OnProgress: func(Progress) {
		if _, err := os.Lstat("stuck"); err == nil {
			stopOnceStuck()
		}
	}}); !errors.Is(err, ErrStopped) {
		t.Fatal(err)
	}
	_, err := run(t, text, Options{})
	wantRefusal(t, err, "an unfinished run left the checkpoint")
	wantResumed(t, text, testItems, 750)
}

func TestARoundOfOneBatchNoticesASave(t *testing.T) {
	save := make(chan struct{}, 1)
	save <- struct{}{}
	if !newRound(Options{Save: save}, time.Time{}).result().Save {
		t.Error("the request was not seen")
	}
}

func TestAFailedRunSavesItsFinishedWork(t *testing.T) {
	for deed, want := range map[string]string{
		"if (it.index == 777) ff_fail(&it, 3)":            "item 777 failed with code 3",
		"if (it.index == 777) abort()":                    "item 777 crashed",
		"while (it.index == 777) access(\"armed\", F_OK)": "item 777 ran for longer than the timeout of 500ms",
	} {
		const text = inC + "batch: 50\nlanes: 1\ntimeout: 500ms"
		enterWithDeed(t, testItems, deed)
		report, err := run(t, text, Options{})
		if err == nil || !strings.Contains(err.Error(), want) || errors.Is(err, context.Canceled) || report.Checkpoint == "" {
			t.Fatalf("got %v and the checkpoint %q, want %q", err, report.Checkpoint, want)
		}
		wantResumed(t, text, testItems, 750)
	}
}

func TestAFailureEndsTheRunWhileAnotherLaneLoops(t *testing.T) {
	enterWithDeed(t, testItems, `static volatile bool looping;
  if (it.index == 0) for (looping = true; looping;);
  if (it.index == 777) { while (!looping); ff_fail(&it, 3); }`)
	if _, err := run(t, inC+"batch: 50\nlanes: 2", Options{}); err == nil || !strings.Contains(err.Error(), "item 777 failed") {
		t.Fatal(err)
	}
}

// Such a tally is not copied for each batch, so the failed one has left its terms in it.
func TestAFailedRunDoesNotSaveASpoiledTally(t *testing.T) {
	text := strings.Replace(inC, "shape: [16]", "shape: [1000]", 1) + "batch: 50\nlanes: 1\nsweep: {seed: [1]}"
	enterWithDeed(t, testItems, "if (it.index == 777) ff_fail(&it, 3)")
	if report, err := run(t, text, Options{}); err == nil || report.Checkpoint != "" {
		t.Fatalf("got %v and the checkpoint %q", err, report.Checkpoint)
	}
	wantNoWorkFiles(t)
}

func TestAnEarlyFailuresCheckpointIsInNobodysWay(t *testing.T) {
	const text = inC + "batch: 50\nlanes: 1"
	for _, o := range []Options{{}, {Resume: true}} {
		enterWithDeed(t, testItems, "if (it.index == 777) ff_fail(&it, 3)")
		if report, err := run(t, text, Options{}); err == nil || report.Checkpoint == "" {
			t.Fatalf("got %v and the checkpoint %q", err, report.Checkpoint)
		}
		write(t, "test.c", testKernel)
		if report := mustRun(t, text, o); report.Resumed != 0 {
			t.Errorf("%d items of another kernel were kept", report.Resumed)
		}
		wantResults(t, testItems, false)
	}

	enterWithDeed(t, testItems, "if (it.index == 777) ff_fail(&it, 3)")
	interrupt(t, text, 3)
	if _, err := run(t, text, Options{Resume: true}); err == nil {
		t.Fatal("the run did not fail")
	}
	_, err := run(t, text, Options{})
	wantRefusal(t, err, "an unfinished run left the checkpoint")
}

func TestProgressNamesASlowItem(t *testing.T) {
	enterWithDeed(t, testItems, `while (it.index == 777 && !access("armed", F_OK)) thrd_sleep(&(struct timespec){0, 1000000}, 0)`)
	mustRun(t, inC, Options{OnProgress: func(p Progress) {
		if strings.HasPrefix(p.Notice, "item 777 has run for ") {
			_ = os.Remove("armed")
		}
	}})
	wantResults(t, testItems, false)
}
