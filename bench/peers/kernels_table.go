package main

import (
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
)

// A kernelRow has a cell for each tool, unless the whole workload is absent.
type kernelRow struct {
	workload string
	items    int
	cells    []cell
	absent   absence
}

func printKernelTimes(out io.Writer, tools []tool, rows []kernelRow, rounds int) {
	fmt.Fprintf(out, "Seconds (and as a multiple of fanfold's) on %d cores. Each is a median; rounds: %d.\n", runtime.NumCPU(), rounds)
	printSeconds(out, "CPU", tools, rows, func(c cost) float64 { return c.CPU })
	printSeconds(out, "wall", tools, rows, func(c cost) float64 { return c.Wall })
	var notes []string
	for _, row := range rows {
		for i, c := range row.cells {
			if note := tools[i].title() + " " + c.version; c.version != "" && !slices.Contains(notes, note) {
				notes = append(notes, note)
			}
		}
	}
	if notes != nil {
		fmt.Fprintf(out, "\nThe peers are %s.\n", strings.Join(notes, ", "))
	}
}

func printSeconds(out io.Writer, clock string, tools []tool, rows []kernelRow, seconds func(cost) float64) {
	fmt.Fprintf(out, "\n| %s seconds | items |", clock)
	for _, t := range tools {
		fmt.Fprintf(out, " %s |", t.title())
	}
	fmt.Fprintf(out, "\n%s|\n", strings.Repeat("| --- ", len(tools)+2))
	for _, row := range rows {
		if row.absent != "" {
			fmt.Fprintf(out, "| %s | %s |%s\n", row.workload, row.absent, strings.Repeat(" |", len(tools)))
			continue
		}
		fmt.Fprintf(out, "| %s | %d |", row.workload, row.items)
		for _, c := range row.cells {
			if c.absent != "" {
				fmt.Fprintf(out, " %s |", c.absent)
			} else {
				fmt.Fprintf(out, " %.3f (%.2f) |", seconds(c.cost), seconds(c.cost)/seconds(row.cells[0].cost))
			}
		}
		fmt.Fprintln(out)
	}
}
