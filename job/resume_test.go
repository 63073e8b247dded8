package job

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/fanfold/fanfold/internal/elem"
	"github.com/fanfold/fanfold/internal/npy"
	"github.com/fanfold/fanfold/internal/testenv/need"
)

const smallBatches = "batch: 30\nlanes: 2\n"

func TestResumeGivesTheResultsOfAnUnbrokenRun(t *testing.T) {
	inBothLanguages(t, func(t *testing.T, text string) {
		enterFolder(t, testItems)
		text += sweepBoth
		done := 0
		for i, settings := range []string{smallBatches, "batch: 70\ndevices: cpu@3\nlanes: 1\n# a comment", "batch: 11\nsync: true"} {
			report := interrupt(t, text+settings, int64(5+10*i))
			if _, err := os.Stat("y.npy"); err == nil || report.Resumed != done || report.Ran == 0 || report.Checkpoint == "" {
				t.Fatalf("after %d items: %+v, %v", done, report, err)
			}
			done += report.Ran
		}
		// Neither the order of names nor the place of the folder matters.
		dir, err := os.Getwd()
		must(t, err)
		t.Chdir("..")
		must(t, os.Rename(dir, "moved"))
		t.Chdir("moved")
		text = strings.NewReplacer("hist: {file: hist.npy, dtype: int64, shape: [16]}, ", "",
			"op: max}", "op: max}, hist: {file: hist.npy, dtype: int64, shape: [16]}").Replace(text)
		if report := mustRun(t, text, Options{Resume: true}); report.Resumed != done || report.Ran != 6*testItems-done {
			t.Fatalf("after %d items: %+v", done, report)
		}
		wantResults(t, testItems, true)
	})
}

func TestCheckpointIsNeverSilentlyLost(t *testing.T) {
	enterFolder(t, testItems)
	interrupt(t, inGo+smallBatches, 3)
	_, err := run(t, inGo, Options{})
	wantRefusal(t, err, "--resume continues from it")
	_, err = run(t, strings.Replace(inGo, "hist.npy", "other.npy", 1), Options{Resume: true})
	wantRefusal(t, err, "unfinished work in these files")
	if report := mustRun(t, inGo, Options{Restart: true}); report.Ran != testItems {
		t.Fatalf("%+v", report)
	}
	wantResults(t, testItems, false)
}

func TestStopWithCheckpointsOffLeavesNothing(t *testing.T) {
	enterFolder(t, testItems)
	if report := interrupt(t, inGo+smallBatches+"checkpoint: off", 3); report.Checkpoint != "" {
		t.Fatalf("%+v", report)
	}
	wantNoWorkFiles(t)
}

func TestChangesAreRefusedAndCostNoWork(t *testing.T) {
	need.Program(t, "cc")
	enterFolder(t, testItems)
	interrupt(t, inC+smallBatches, 3)
	for _, c := range [][3]string{
		{"rate: 0.5", "rate: 0.6", "param rate changed"},
		{"tables:", "seed: 1\ntables:", "seed changed"},
		{"tables:", "sweep: {rate: [0.5]}\ntables:", "sweep changed"},
		{"op: max", "op: min", "tally top changed"},
		{"y.npy", "z.npy", "output y changed"},
	} {
		_, err := run(t, strings.Replace(inC, c[0], c[1], 1), Options{Resume: true})
		wantRefusal(t, err, c[2])
	}
	for path, want := range map[string]string{
		"test.c": "kernel changed", "x.npy": "input x changed", "gain.npy": "table gain changed", "hist.npy.checkpoint": "damaged",
	} {
		original, err := os.ReadFile(path)
		must(t, err)
		write(t, path, string(original[:len(original)-1])+string([]byte{original[len(original)-1] ^ 3}))
		_, err = run(t, inC, Options{Resume: true})
		wantRefusal(t, err, want)
		write(t, path, string(original))
	}
	must(t, os.Rename("y.npy.partial", "aside"))
	_, err := run(t, inC, Options{Resume: true})
	wantRefusal(t, err, "y.npy.partial")
	must(t, os.Rename("aside", "y.npy.partial"))

	if report := mustRun(t, inC, Options{Resume: true}); report.Resumed == 0 {
		t.Fatalf("%+v", report)
	}
	wantResults(t, testItems, false)
}

func TestHugeInputIsKnownWithoutReadingIt(t *testing.T) {
	path := filepath.Join(t.TempDir(), "huge.npy")
	w, err := npy.Create(path, npy.Header{DType: elem.Uint8, Shape: []int{2 * wholeFileBytes}})
	must(t, err)
	defer w.Close()
	fingerprint := func(modified int64) string {
		must(t, os.Chtimes(path, time.Time{}, time.Unix(modified, 0)))
		f, err := watch(path)
		must(t, err)
		defer f.Close()
		sum, err := f.fingerprint()
		must(t, err)
		return sum
	}
	first := fingerprint(1e9)
	must(t, w.WriteElements([]byte{1}, 2*sampleBytes))
	if fingerprint(1e9) != first {
		t.Error("a byte between two samples was read")
	}
	if fingerprint(1e9+2) == first {
		t.Error("the modification time is ignored")
	}
	must(t, w.WriteElements([]byte{1}, 2*wholeFileBytes-1))
	if fingerprint(1e9) == first {
		t.Error("the last byte is ignored")
	}
}

func TestResumeCompletesAHalfDonePublication(t *testing.T) {
	enterFolder(t, testItems)
	// A folder in the way stops the renames after the first two.
	_, err := run(t, inGo, Options{Observers: afterBatches(1, func() { _ = os.MkdirAll("top.npy/inside", 0o777) })})
	if _, statErr := os.Stat("hist.npy"); err == nil || statErr != nil {
		t.Fatal(err, statErr)
	}
	must(t, os.RemoveAll("top.npy"))
	if report := mustRun(t, inGo, Options{Resume: true}); report.Ran != 0 || report.Resumed != testItems {
		t.Fatalf("%+v", report)
	}
	wantResults(t, testItems, false)
}

func TestResumeDoesNotTakeAnEarlierOutputForAPublishedOne(t *testing.T) {
	enterFolder(t, testItems)
	must(t, npy.Save("y.npy", ramp(3), []int{3}))
	if _, err := run(t, inGo, Options{Observers: afterBatches(1, func() { _ = os.MkdirAll("top.npy/inside", 0o777) })}); err == nil {
		t.Fatal("a folder did not stop the renames")
	}
	must(t, os.RemoveAll("top.npy"))
	must(t, os.Rename("y.npy.partial", "aside"))
	_, err := run(t, inGo, Options{Resume: true})
	wantRefusal(t, err, "y.npy.partial is gone")
	must(t, os.Rename("aside", "y.npy.partial"))
	mustRun(t, inGo, Options{Resume: true})
	wantResults(t, testItems, false)
}
