package main

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"

	"github.com/fanfold/fanfold/internal/npy"
)

// An answer is the figures by which two runs of a job are compared.
type answer []figure

// A figure has a slack, for rounding or sampling error. Those of two runs add in quadrature.
type figure struct {
	name         string
	value, slack float64
}

const (
	rounding = 1e-9 // relative, in float64
	sigmas   = 5    // standard errors
)

func (a answer) agree(want answer) error {
	if len(a) != len(want) {
		return fmt.Errorf("%w: %d figures, not %d", errWrong, len(a), len(want))
	}
	for i, got := range a {
		slack := math.Hypot(got.slack, want[i].slack)
		if !(math.Abs(got.value-want[i].value) <= slack) || math.IsInf(slack, 0) {
			return fmt.Errorf("%w: %s (figure %d) is %g, not %g ± %.2g", errWrong, got.name, i, got.value, want[i].value, slack)
		}
	}
	return nil
}

// results are the files that one run of a job left, and the errors in reading them.
type results struct {
	stagedJob
	err error
}

func (job stagedJob) collect() (answer, error) {
	r := &results{stagedJob: job}
	a := job.digest(r)
	return a, r.err
}

// take reads a result of n elements, or returns zeros. It removes the file, so that the next run
// cannot pass on this one's work.
func take[T npy.Element](r *results, name string, n int) []T {
	path := filepath.Join(r.dir, name+".npy")
	values, _, err := npy.Load[T](path)
	if err == nil && len(values) != n {
		err = fmt.Errorf("%w: %s has %d elements, not %d", errWrong, name, len(values), n)
	}
	if err == nil {
		err = os.Remove(path)
	}
	if r.err = errors.Join(r.err, err); err != nil {
		return make([]T, n)
	}
	return values
}

// exactly takes a float64 result that any run gives to within rounding.
func exactly(r *results, name string, n int) answer {
	a := make(answer, n)
	for i, v := range take[float64](r, name, n) {
		a[i] = figure{name, v, rounding * math.Abs(v)}
	}
	return a
}

// mean is the mean of n random samples, from their sum and the sum of their squares.
func mean(name string, n int, sum, squares float64) figure {
	m := sum / float64(n)
	variance := max(0, squares/float64(n)-m*m)
	return figure{name, m, sigmas*math.Sqrt(variance/float64(n)) + rounding*math.Abs(m)}
}

// count is a number of random events, with Poisson's error.
func count(name string, events int64) figure {
	return figure{name, float64(events), sigmas * math.Sqrt(float64(events)+1)}
}
