package cli

import (
	"bytes"
	"encoding/json"
	"math"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fanfold/fanfold/internal/npy"
	"github.com/fanfold/fanfold/internal/testenv/gputest"
	"github.com/fanfold/fanfold/internal/testenv/need"
	"github.com/fanfold/fanfold/job"
)

func TestInitWritesAJobThatRuns(t *testing.T) {
	need.Program(t, "cc")
	t.Chdir(t.TempDir())
	expect(t, "init demo", 0, "fanfold run demo")
	expect(t, "init demo", 2, "overwrites nothing")
	expect(t, "check demo/job.yaml --devices cpu", 0, "10,000 items, on cpu")
	expect(t, "run demo/job.yaml --devices cpu@2 --batch 1e3 --set rate=2", 0, "wrote demo/y.npy")
	y, _, err := npy.Load[float64]("demo/y.npy")
	must(t, err)
	if got, want := y[2*5000], math.Exp(-2); math.Abs(got-want) > 1e-15 {
		t.Errorf("y is %v, want %v", got, want)
	}
}

func TestExitCodes(t *testing.T) {
	enterFolder(t, squareJob)
	write(t, "bad.yaml", squareJob+"batch: 2.7\n")
	for _, c := range []struct {
		line  string
		code  int
		words string
	}{
		{"", 0, "Available Commands"},
		{"version", 0, "fanfold "},
		{"schema", 0, `"$schema"`},
		{"devices", 0, "NVRTC"},
		{"run job.yaml --set items=1", 0, "ran 1 item in"},
		{"rnu job.yaml", 2, "Did you mean this?"},
		{"run", 2, "takes one job file"},
		{"run job.yaml --fast", 2, "unknown flag"},
		{"run absent.yaml", 2, "absent.yaml"},
		{"run .", 2, "folder"},
		{"check bad.yaml", 2, "bad.yaml:5: batch: 2.7 is not a whole number"},
		{"run job.yaml --batch 2.7", 2, "--batch: 2.7 is not a whole number"},
		{"run job.yaml --set sead=1", 2, `did you mean "seed"?`},
		{"run job.yaml --set seed", 2, "name=value"},
		{"run job.yaml --devices tpu", 2, "tpu"},
		{"run job.yaml --resume --restart", 2, "both"},
		{"run job.yaml --trace ./y.npy", 2, "the job's own files"},
		{"run job.yaml --trace job.yaml", 2, "the job's own files"},
		{"run job.yaml --trace absent/t.json", 2, "--trace"},
		{"run job.yaml --metrics-addr 127.0.0.1", 2, "missing port"},
		{"run job.yaml --devices cuda:99", 1, "cuda"},
	} {
		expect(t, c.line, c.code, c.words)
	}
}

func TestGPUIsListed(t *testing.T) {
	gputest.Require(t, 1)
	expect(t, "devices", 0, "compute capability")
}

func TestJSONReport(t *testing.T) {
	enterFolder(t, squareJob)
	var got outcome
	must(t, json.Unmarshal([]byte(expect(t, "run job.yaml --json --batch 100", 0, "")), &got))
	if got.Status != "done" || got.Ran != 1000 || got.Devices[0].Batches != 10 || len(got.Outputs) != 2 {
		t.Errorf("%+v", got)
	}
	must(t, json.Unmarshal([]byte(expect(t, "run absent.yaml --json", 2, "")), &got))
	if got.Status != "refused" || !strings.Contains(got.Error, "absent.yaml") || len(got.Outputs) != 0 {
		t.Errorf("%+v", got)
	}
}

func TestTraceIsReplacedOnlyByARunThatStarts(t *testing.T) {
	enterFolder(t, squareJob)
	write(t, "t.json", strings.Repeat("old", 1e5))
	expect(t, "run job.yaml --batch 100 --trace t.json", 0, "")
	expect(t, "run job.yaml --devices tpu --trace t.json", 2, "")
	data, err := os.ReadFile("t.json")
	if err != nil || !json.Valid(data) || bytes.Count(data, []byte(`"ph"`)) < 10 {
		t.Fatalf("%v: %.200s", err, data)
	}
}

func TestPlainProgressSlowsDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		d := newDisplay(&out)
		for i := range 10 {
			d.show(job.Progress{Done: 1500 * i, Total: 15000, Rate: 1500, Left: time.Duration(10-i) * time.Second})
			time.Sleep(time.Second)
		}
		const want = "10%, 1,500 of 15,000 items, 1.5k items/s, 9s left\n" +
			"30%, 4,500 of 15,000 items, 1.5k items/s, 7s left\n" +
			"70%, 10,500 of 15,000 items, 1.5k items/s, 3s left\n"
		if out.String() != want {
			t.Errorf("got\n%s", out.String())
		}
	})
}
