package cli

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fanfold/fanfold/bench"
)

type benchFlags struct {
	command                     *cobra.Command
	options                     bench.Options
	limits                      bool
	sets                        []string
	items                       int
	sizes                       []int
	format, save, html, compare string
	threshold                   float64 // in percent
}

// jobOnlyFlags mean nothing with --limits.
var jobOnlyFlags = []string{"scheduler", "batch", "lanes", "mode", "set", "items", "warmups", "budget",
	"tolerance", "abs-tolerance", "no-check", "compare", "threshold"}

func addBenchFlags(c *cobra.Command) *benchFlags {
	f := &benchFlags{command: c, options: bench.Options{Tolerance: new(bench.Tolerance)}}
	flags, o := c.Flags(), &f.options
	flags.SortFlags = false
	flags.StringArrayVar(&o.Devices, "devices", nil, "`devices` to try, such as cpu, cuda or cpu,cuda:0; repeat the flag for each")
	flags.StringSliceVar(&o.Schedulers, "scheduler", nil, "`list` of adaptive, first-idle, round-robin, simple")
	flags.Func("batch", "`list` of batch sizes, or auto", appendList(&o.Batches, parseCountOrAuto))
	flags.Func("lanes", "`list` of lanes on each device, or auto", appendList(&o.Lanes, parseCountOrAuto))
	flags.Func("mode", "`list` of async, sync", appendList(&o.Sync, parseMode))
	flags.StringArrayVar(&f.sets, "set", nil, "`name=value` for a param, or for a key such as seed; repeatable")
	flags.Func("items", "run only the first `N` items", setPositive(&f.items))
	flags.Func("repeats", "take `N` samples of each (default 7; 5 with --limits)", setPositive(&o.Repeats))
	flags.Func("warmups", "make `N` untimed runs before each sample (default 1)", setPositive(&o.Warmups))
	flags.DurationVar(&o.MinTime, "min-time", 0, "least `time` that a sample covers (default 50ms; 20ms with --limits)")
	flags.DurationVar(&o.Budget, "budget", 0, "refuse a sweep that would take longer than this `time` (default 30m)")
	flags.Float64Var(&o.Tolerance.Relative, "tolerance", 1e-5, "relative `difference` allowed between floating-point answers")
	flags.Float64Var(&o.Tolerance.Absolute, "abs-tolerance", 0, "absolute `difference` allowed on top of that")
	flags.BoolVar(&o.SkipCheck, "no-check", false, "do not compare answers")
	flags.StringVar(&f.format, "format", "table", "`format` to print: table, json, or go for benchstat")
	flags.Func("save", "save the result as JSON in `file`", setPath(&f.save))
	flags.Func("html", "write a page with plots to `file`", setPath(&f.html))
	flags.Func("compare", "fail on a regression from the result saved in `file`", setPath(&f.compare))
	flags.Float64Var(&f.threshold, "threshold", 5, "least fall in throughput, in `percent`, that is a regression")
	flags.BoolVar(&f.limits, "limits", false, "measure the machine's copies, launches and collectives")
	flags.Func("sizes", "with --limits, a `list` of sizes in bytes, such as 4K,1M,1G", appendList(&f.sizes, parseSize))
	return f
}

// check refuses flags that do not go together.
func (f *benchFlags) check() error {
	changed := f.command.Flags().Changed
	switch i := slices.IndexFunc(jobOnlyFlags, changed); {
	case f.limits && i >= 0:
		return fmt.Errorf("--%s is for a job, and does not go with --limits", jobOnlyFlags[i])
	case f.limits && len(f.options.Devices) > 1:
		return errors.New("--limits takes --devices once")
	case !f.limits && changed("sizes"):
		return errors.New("--sizes goes with --limits; a job's sizes are --batch")
	case benchFormats[f.format] == nil:
		return fmt.Errorf("--format: %q is not table, json or go", f.format)
	case !(f.threshold >= 0 && f.threshold < 100):
		return errors.New("--threshold must be a percentage, from 0 to under 100")
	}
	return nil
}

func appendList[T any](list *[]T, parse func(string) (T, error)) func(string) error {
	return func(text string) error {
		for item := range strings.SplitSeq(text, ",") {
			value, err := parse(strings.TrimSpace(item))
			if err != nil {
				return err
			}
			*list = append(*list, value)
		}
		return nil
	}
}

func setPositive(n *int) func(string) error {
	return func(text string) (err error) {
		*n, err = parsePositive(text)
		return err
	}
}

// parsePositive reads a count, which as in a job file may be written like 1e6 or 1_000_000.
func parsePositive(text string) (int, error) {
	x, err := strconv.ParseFloat(strings.ReplaceAll(text, "_", ""), 64)
	if err != nil || x < 1 || x > 1<<53 || x != math.Trunc(x) {
		return 0, fmt.Errorf("%q is not a whole number from 1 to 2^53", text)
	}
	return int(x), nil
}

func parseCountOrAuto(text string) (int, error) {
	if text == "auto" {
		return 0, nil
	}
	return parsePositive(text)
}

func parseMode(text string) (sync bool, err error) {
	if text != "sync" && text != "async" {
		return false, fmt.Errorf("%q is neither sync nor async", text)
	}
	return text == "sync", nil
}

func parseSize(text string) (int, error) {
	digits, shift := strings.TrimSuffix(strings.TrimSuffix(strings.ToUpper(text), "IB"), "B"), 0
	for i, unit := range []string{"K", "M", "G"} {
		if number, ok := strings.CutSuffix(digits, unit); ok {
			digits, shift = number, 10*(i+1)
			break
		}
	}
	n, err := parsePositive(digits)
	if err != nil || n > math.MaxInt>>shift {
		return 0, fmt.Errorf("%q is not a size such as 512, 4K, 16M or 1G", text)
	}
	return n << shift, nil
}
