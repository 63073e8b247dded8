// Package nodeshare divides the GPUs and cores of a machine among the ranks that run on it.
package nodeshare

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/fanfold/fanfold/cluster"
	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/internal/dev"
	"github.com/fanfold/fanfold/internal/dev/backend/cuda"
	"github.com/fanfold/fanfold/internal/ranges"
)

// Spec is a collective that narrows a spec of device.Open to this rank's share: the CPU if the spec
// names it, and its part of the GPUs, which are divided among the ranks of its node that ask for the
// same ones. So ranks that a batch system has given GPUs of their own keep them all. No GPU is opened,
// and whatever is wrong with the spec is left in it for device.Open to report.
func Spec(ctx context.Context, world *cluster.Comm, spec string) (string, error) {
	node, err := world.Node(ctx)
	if err != nil {
		return "", err
	}
	others, gpus := split(dev.ExpandAuto(ctx, spec))
	var wanted string
	for _, g := range gpus {
		wanted += Identity(g.ordinal) + ","
	}
	all, err := cluster.AllGatherValues(ctx, node, wanted)
	if err != nil {
		return "", err
	}
	before, sharers := 0, 0
	for rank, theirs := range all {
		if rank == node.Rank() {
			before = sharers
		}
		if theirs == wanted {
			sharers++
		}
	}
	own := assign(len(gpus), before, sharers)
	for _, g := range gpus[own.Lo:own.Hi] {
		others = append(others, fmt.Sprintf("cuda:%d%s", g.ordinal, g.count))
	}
	return strings.Join(others, ","), nil
}

// assign returns the indices, among n GPUs, of those that go to one of several ranks. Every GPU has a
// rank and, unless n is 0, every rank has a GPU: neighbours share one when there are too few.
func assign(n, rank, ranks int) ranges.Range {
	lo := rank * n / ranks
	return ranges.Range{Lo: lo, Hi: min(max((rank+1)*n/ranks, lo+1), n)}
}

// A gpu is an item of a spec that names one GPU.
type gpu struct {
	ordinal int
	count   string // "@4", or empty
}

var gpuItem = regexp.MustCompile(`^cuda(?::(\d+))?(@\d+)?$`)

// split divides a spec into the GPUs that exist, one by one, and its other items.
func split(spec string) (others []string, gpus []gpu) {
	found, _ := cuda.Count()
	items := strings.ToLower(strings.TrimSpace(spec))
	for item := range strings.SplitSeq(items, ",") {
		before := len(gpus)
		if match := gpuItem.FindStringSubmatch(strings.TrimSpace(item)); match != nil {
			for ordinal := range found {
				if match[1] != "" && match[1] != strconv.Itoa(ordinal) {
					continue
				}
				if slices.ContainsFunc(gpus, func(g gpu) bool { return g.ordinal == ordinal }) {
					return []string{spec}, nil
				}
				gpus = append(gpus, gpu{ordinal, match[2]})
			}
		}
		if len(gpus) == before {
			others = append(others, item)
		}
	}
	return others, gpus
}

// Open is a collective that opens the devices of [Spec]. If any rank fails, all do.
func Open(ctx context.Context, world *cluster.Comm, spec string) ([]device.Device, error) {
	spec, err := Spec(ctx, world, spec)
	if err != nil {
		return nil, err
	}
	devices, err := device.Open(spec)
	if err = world.Agree(ctx, err); err != nil {
		_ = device.CloseAll(devices) // err is the cause
		return nil, err
	}
	return devices, nil
}
