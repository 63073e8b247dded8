package libm

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"strings"
	"testing"
)

// usualArguments is the interval that a family is timed on, where (-4, 4) does not suit it.
var usualArguments = map[string][2]float64{
	"log": {0, 1}, "log2": {0, 1}, "log10": {0, 1}, "log1p": {-1, 4}, "pow": {0, 4},
	"asin": {-1, 1}, "acos": {-1, 1}, "normal0": {0, 1},
}

// BenchmarkOverSystem reports how many times faster each function is than the system's: in a vector
// loop, in a scalar loop, and in a chain of calls that each wait for the last.
func BenchmarkOverSystem(b *testing.B) {
	for _, c := range []struct {
		name string
		build
	}{{"gcc", native("gcc")}, {"gcc-branches", native("gcc", "-DFF__BRANCHES=2")}, {"clang", native("clang")}} {
		for _, s := range subjects() {
			switch s.name {
			case "normal0":
				s.name = "normals"
			case "normal1":
				continue
			}
			b.Run(c.name+"/"+s.name, func(b *testing.B) { compareSpeed(b, c.build, s) })
		}
	}
}

func compareSpeed(b *testing.B, with build, s subject) {
	program, _ := with.compile(b, fmt.Sprintf("%s#define SUBJECT SPEED(%s, %s, %s, %s)\n%s", forCPU(),
		s.argument, s.result, strings.TrimPrefix(s.call(), "ff__"), s.call(), testdata(b, "speed.c")), "-lm")
	interval, found := usualArguments[s.family]
	if !found {
		interval = [2]float64{-4, 4}
	}
	const points = 2048
	random, arguments := rand.New(rand.NewPCG(1, 2)), make([]float64, 2*points)
	for i := range arguments {
		arguments[i] = interval[0] + (interval[1]-interval[0])*random.Float64()
	}
	input, err := binary.Append(nil, binary.NativeEndian, arguments)
	check(b, err)

	var theirs, vector, scalar, theirChain, chain float64
	for b.Loop() {
		cmd := exec.CommandContext(b.Context(), program)
		cmd.Stdin = bytes.NewReader(input)
		out, err := cmd.Output()
		check(b, err)
		_, err = fmt.Sscan(string(out), &theirs, &vector, &scalar, &theirChain, &chain)
		check(b, err)
	}
	b.ReportMetric(vector, "ns/op")
	b.ReportMetric(theirs/vector, "vector-x")
	b.ReportMetric(theirs/scalar, "scalar-x")
	b.ReportMetric(theirChain/chain, "chain-x")
}
