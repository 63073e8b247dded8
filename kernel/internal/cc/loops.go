package cc

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"
)

// A Loop is the vectoriser's verdict on one loop.
type Loop struct {
	File       string
	Line       int
	Vectorised bool
	// Reason says why not, in the compiler's words unless reasons has better.
	Reason string
}

func (c *Compiler) remarkOptions() []string {
	if c.clang > 0 {
		return []string{"-Rpass=loop-vectorize", "-Rpass-missed=loop-vectorize", "-Rpass-analysis=loop-vectorize", "-fno-caret-diagnostics"}
	}
	return []string{"-fopt-info-vec-optimized-missed"}
}

// remark matches a line of the vectoriser's. Under #line, clang gives the true place in a note after it.
// gcc may go on in indented lines.
var remark = regexp.MustCompile(`(?m)^(.*):(\d+):\d+: (?:optimized|missed|remark): +(.*?)(?: \[-Rpass.*)?$\n?` +
	`(?:.*note: could not determine the original source location for (.*):(\d+):\d+$\n?)?(?: [a-z_]+: .*\n?)*`)

// parseLoops reads a compiler's remarks. gcc gives a reason after its verdict, and clang before.
func parseLoops(log string) (loops []Loop) {
	var clangReason string
	for _, m := range remark.FindAllStringSubmatch(log, -1) {
		line, _ := strconv.Atoi(cmp.Or(m[5], m[2]))
		loop, text := Loop{File: cmp.Or(m[4], m[1]), Line: line}, m[3]
		switch last := len(loops) - 1; {
		case strings.HasPrefix(text, "loop vectorized"), strings.HasPrefix(text, "vectorized loop"):
			loop.Vectorised = true
			loops, clangReason = append(loops, loop), ""
		case text == "couldn't vectorize loop":
			loops = append(loops, loop)
		case text == "loop not vectorized", strings.HasSuffix(text, "vectorization is not beneficial"):
			loop.Reason = explain(cmp.Or(clangReason, text))
			loops, clangReason = append(loops, loop), ""
		case strings.HasPrefix(text, "loop not vectorized: "):
			clangReason = cmp.Or(clangReason, text)
		case last >= 0 && !loops[last].Vectorised && loops[last].Reason == "":
			if loops[last].Vectorised = strings.HasPrefix(text, "outer-loop already vectorized"); !loops[last].Vectorised {
				loops[last].Reason = explain(text)
			}
		}
	}
	return loops
}

// Reasons for a loop with control flow, for one with a call, and for gcc's remark that fits many causes.
const (
	Branches = "it has a branch that cannot become a select: a break, a return, a call, " +
		"or draws or tallies whose number differs between items"
	Calls   = "it calls a function that is not inlined"
	Unclear = "the compiler found no vector form; the usual causes are a return, a store under an if, " +
		"and 32-bit values beside a sum or an inner loop in 64 bits"
)

// reasons puts the compilers' commonest remarks in the terms of the source.
var reasons = []struct {
	remark *regexp.Regexp
	reason string
}{
	{regexp.MustCompile(`clobbers memory|call instruction cannot|function calls`), Calls},
	{regexp.MustCompile(`two or more consecutive inner|multiple nested loops|unsupported outerloop form|Bad inner loop|inner-loop count`),
		"it holds several loops, a branch beside a loop, or a loop whose length varies"},
	{regexp.MustCompile(`control flow|multiple exits|latch block not empty`), Branches},
	{regexp.MustCompile(`number of (loop )?iterations`), "how often it runs is not known when it starts"},
	{regexp.MustCompile(`unsupported use in stmt|could not be identified as reduction|safe to reorder floating|reduction used in loop|nested cycle`),
		"an iteration needs a value from the one before"},
	{regexp.MustCompile(`possible dependence|unsafe dependent memory|alias|bad data dependence`), "an iteration may read what another writes"},
	{regexp.MustCompile(`scatter|gather|data ref analysis|complicated access|cannot identify array bounds|bad data references|evolution of`),
		"it reads or writes at indexes that it computes"},
	{regexp.MustCompile(`not profitable|not beneficial|cost`), "the compiler expects no gain"},
	{regexp.MustCompile(`not supported: \S+ = \((double|float|long int|int64_t|long unsigned int)\)`),
		"it converts between a 64-bit integer and a float, which this processor cannot do in vectors; go through an int"},
	{regexp.MustCompile(`no vectype for stmt|multiple types`), Unclear},
}

func explain(text string) string {
	for _, r := range reasons {
		if r.remark.MatchString(text) {
			return r.reason
		}
	}
	return "the compiler says: " + strings.TrimPrefix(strings.TrimPrefix(text, "loop "), "not vectorized: ")
}
