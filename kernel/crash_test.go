package kernel

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fanfold/fanfold/collective"
	"github.com/fanfold/fanfold/internal/testenv/need"
	"github.com/fanfold/fanfold/pool"
)

// runDeed runs 100 items, with the deed on line 7.
func runDeed(t *testing.T, debug bool, deed string) ([]float64, error) {
	k := newKernel(t, Spec{
		Path: "k.c", Debug: debug, Inputs: doubles("x", 3), Outputs: doubles("y", 2), Tables: []Table{TableOf("w", []float32{1, 2})},
		Tallies: []Tally{{"sum", Float64, nil, collective.Sum}},
	}, `#include <assert.h>
#include <string.h>
__attribute__((noinline)) static int deep(volatile int n) { return n ? deep(n - 1) * n + n : 0; }
FF_FN void item(ff_item it) {
  int bad = it.index == 77;
  it.y[0] = exp(it.x[2]) + it.w[1] + ff_normal(&it), ff_tally(it.sum, 0, it.y[0]);
  `+deed+`;
}`)
	x, y := make([]float64, 300), make([]float64, 200)
	for i := range x {
		x[i] = float64(i % 7)
	}
	return y, once(t, cpus(t, "cpu"), k, 0, 100, Slice("x", x), Slice("y", y), Reducer("sum", newReducer[float64](t, collective.Sum, 1)))
}

func wantCrash(t *testing.T, deed string, err error, want string) {
	t.Helper()
	if !errors.Is(err, ErrCrashed) || !strings.Contains(err.Error(), want) {
		t.Errorf("%s: got %v, want %q", deed, err, want)
	}
}

func TestCrashesAreErrors(t *testing.T) {
	for deed, want := range map[string]string{
		"if (bad) *(volatile int *)8 = 1":                        "segmentation fault at address 0x8",
		"it.y[1] = it.w[(int64_t)bad << 40]":                     "segmentation fault", // in a vector of items
		"if (bad) exit(0)":                                       "it called exit(0)",
		"void errx(int, const char *, ...); if (bad) errx(0, 0)": "a function that it called ended the program",
		"assert(!bad)":                                           "k.c:7: assert(!bad) failed",
		"if (bad) it.y[1] = deep(1 << 30)":                       "it overflowed its stack of ",
		"volatile char big[bad << 29 | 9]; big[it.w_len] = 1":    "it overflowed its stack of ",
	} {
		_, err := runDeed(t, false, deed)
		wantCrash(t, deed, err, "k.c: item 77 crashed: "+want)
	}
	var missing *int
	defer func() {
		if recover() == nil {
			t.Error("Go's own faults no longer panic")
		}
	}()
	*missing++
}

func TestTheStackHolds15MiB(t *testing.T) {
	_, err := runDeed(t, false, "volatile char big[15 << 20]; big[it.w_len] = 1; it.y[1] = big[it.w_len]")
	check(t, err)
}

func TestDebugNamesTheLine(t *testing.T) {
	for _, compiler := range []string{"gcc", "clang"} {
		t.Run(compiler, func(t *testing.T) {
			t.Setenv("CC", need.Program(t, compiler))
			for deed, want := range map[string]string{
				"it.y[1] = it.x[2 + bad]":                           "it.x[3] is out of bounds: it.x_len is 3",
				"it.y[-bad] = 1":                                    "it.y[-1] is out of bounds: it.y_len is 2",
				"it.y[1] = it.w[1000 * bad]":                        "it.w[1000] is out of bounds: it.w_len is 2",
				"memcpy(it.y, it.x, 16 + bad)":                      "it.y[2] is out of bounds",
				"double a[4] = {0}; a[3 + bad] = 1; it.y[1] = a[0]": "index 4 is outside its array",
				"if (bad) it.y[1] = *(volatile int *)8":             "segmentation fault",
			} {
				_, err := runDeed(t, true, deed)
				wantCrash(t, deed, err, "k.c:7: item 77 crashed: "+want)
			}
			const sound = "it.y[1] = sin(it.x[0])"
			got, debugErr := runDeed(t, true, sound)
			if want, err := runDeed(t, false, sound); err != nil || debugErr != nil || !slices.Equal(got, want) {
				t.Errorf("debugging changes the results (%v, %v)", debugErr, err)
			}
		})
	}
}

func TestAMonitorStopsACallBetweenItems(t *testing.T) {
	for name, wait := range map[string]string{
		"scalar":     "for (volatile int i = 0; i < 100000; i++);",
		"vectorised": "double x = it.index; for (int i = 0; i < 100000; i++) x = sin(x); it.z[0] = x;",
	} {
		k := newKernel(t, Spec{Outputs: append(doubles("y"), doubles("z")...), Tallies: []Tally{{"sum", Float64, nil, collective.Sum}}},
			"FF_FN void item(ff_item it) { "+wait+" it.y[0] = it.index; ff_tally(it.sum, 0, it.index); }")
		const first, n = 1000, 1 << 20
		stop, sum, y, got := make(chan struct{}), newReducer[float64](t, collective.Sum, 1), make([]float64, n), []float64{0}
		close(stop)
		m := Monitor{Stop: stop}
		check(t, once(t, cpus(t, "cpu"), k, first, n, Slice("y", y), Slice("z", make([]float64, n)), Reducer("sum", sum), Watch(&m)))
		check(t, sum.Finish(t.Context(), got))
		done, want := m.Item()-first, 0.0
		for i := range done {
			if want += y[i]; y[i] != float64(first+i) {
				t.Fatalf("%s: item %d of %d gave %v", name, i, done, y[i])
			}
		}
		if done < 1 || done == n || got[0] != want {
			t.Errorf("%s: %d items tallied %v, want %v", name, done, got[0], want)
		}
	}
}

func TestAnItemThatNeverEndsIsGivenUp(t *testing.T) {
	for name, wait := range map[string]string{"loop": "for (volatile int i = 1; i;)", "system call": "for (;;) pause()"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			k := newKernel(t, Spec{Path: "k.c"}, "#include <unistd.h>\nFF_FN void item(ff_item it) { if (it.index == 77) "+wait+"; }")
			enough := errors.New("enough")
			err := inBatches(t, cpus(t, "cpu"), 1, 1, func(ctx context.Context, l *pool.Lane, _, _ int) error {
				ctx, cancel := context.WithCancelCause(ctx)
				defer cancel(nil)
				var m Monitor
				go func() {
					for m.Item() != 77 && ctx.Err() == nil {
						time.Sleep(time.Millisecond)
					}
					cancel(enough)
				}()
				return k.Run(ctx, l, 0, 100, Watch(&m))
			})
			if !errors.Is(err, enough) || !strings.Contains(err.Error(), "item 77 was given up in k.c") {
				t.Errorf("got %v", err)
			}
		})
	}
}
