package team_test

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/fanfold/fanfold/cluster"
	"github.com/fanfold/fanfold/collective"
	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/internal/testenv/mpitest"
	"github.com/fanfold/fanfold/team"
)

const benchElements = 1 << 20

// benchData is written, because untouched memory is one page of zeros that stays in the cache.
func benchData() []float64 { return each(benchElements, func(i int) float64 { return float64(i) }) }

// costs times the commands of a team of two, and its all-reduce beside the one that it is built on.
// plain is called on every rank.
func costs(f form, plain func() error) (figures map[string]float64) {
	figures = map[string]float64{}
	best := func(n int, step, end func()) float64 {
		fastest := time.Hour
		for range 5 {
			start := time.Now()
			for range n {
				step()
			}
			end()
			fastest = min(fastest, time.Since(start))
		}
		return float64(fastest.Nanoseconds()) / float64(n)
	}
	base := best(20, func() { must(0, plain()) }, func() {})
	must(0, f.try(context.Background(), func(ctx context.Context, tm *team.Team) error {
		sync := func() { must(0, tm.Sync(ctx)) }
		x, small := team.Put(tm, 0), team.Alloc[float64](tm, 1)
		dst, src := team.Alloc[float64](tm, benchElements), team.Alloc[float64](tm, benchElements)
		for worker := range tm.Workers() {
			team.Upload(src, worker, benchData())
		}
		figures["ns/call"] = best(20_000, func() { idle.Call(tm) }, sync)
		figures["ns/call+replace"] = best(20_000, func() { x.Replace(add.Call(tm, x, team.Value(1))) }, sync)
		figures["ns/sync"] = best(1000, sync, func() {})
		figures["ns/allreduce-1"] = best(1000, func() { team.AllReduce(tm, collective.Sum, small, small) }, sync)
		figures["allreduce-1M/plain-rate"] = base / best(20, func() { team.AllReduce(tm, collective.Sum, dst, src) }, sync)
		return nil
	}))
	return figures
}

func BenchmarkLanes(b *testing.B) {
	devices := must(device.Open("cpu@2"))
	defer device.CloseAll(devices)
	group := must(collective.NewGroup(devices))
	defer group.Close()
	alloc := func(i int) device.Buffer[float64] { return must(device.Alloc[float64](devices[i], benchElements)) }
	dst, src := each(2, alloc), each(2, alloc)
	for _, b := range src {
		copy(must(b.Host()), benchData())
	}
	for unit, figure := range costs(form{devices: "cpu@2"}, func() error {
		return collective.AllReduce(b.Context(), group, collective.Sum, dst, src)
	}) {
		b.ReportMetric(figure, unit)
	}
	b.ReportMetric(0, "ns/op")
}

func BenchmarkRanks(b *testing.B) {
	mpitest.Program(func() {
		cluster.Main(context.Background(), func(ctx context.Context, world *cluster.Comm) error {
			dst, src := benchData(), benchData()
			for unit, figure := range costs(form{world: world, devices: "cpu"}, func() error {
				return cluster.AllReduce(ctx, world, cluster.Sum, dst, src)
			}) {
				fmt.Println("\nfigure", unit, figure)
			}
			return nil
		})
	})
	for _, l := range mpitest.Launchers(b) {
		b.Run(l.Name, func(b *testing.B) {
			r := l.Launch(b, 2)
			if r.Code != 0 {
				b.Fatal(r.Output)
			}
			for line := range strings.Lines(r.Output) {
				if words := strings.Fields(line); len(words) == 3 && words[0] == "figure" {
					b.ReportMetric(must(strconv.ParseFloat(words[2], 64)), words[1])
				}
			}
			b.ReportMetric(0, "ns/op")
		})
	}
}
