package bench

import (
	"math"
	"math/rand/v2"
	"testing"
)

// noisy is a sweep of 12 configurations with the default 7 samples, of which one in 20 is disturbed.
// The first runs at a factor of its usual rate.
func noisy(random *rand.Rand, noise, factor float64) *Result {
	rates := make([][]float64, 12)
	for i := range rates {
		disturbed := random.IntN(20)
		for j := range 7 {
			rate := 1e6 * math.Exp(noise*random.NormFloat64())
			if j == disturbed {
				rate /= 2
			}
			if i == 0 {
				rate *= factor
			}
			rates[i] = append(rates[i], rate)
		}
	}
	return synthetic(rates...)
}

func TestCompareOnSyntheticSamples(t *testing.T) {
	const trials = 500
	for _, c := range []struct{ noise, factor, least, most float64 }{
		{0.01, 1, 0, 0}, {0.05, 1, 0, 0.02}, {0.2, 1, 0, 0.02}, // noise alone
		{0.001, 0.97, 0, 0}, // under the threshold
		{0.02, 1.5, 0, 0.01},
		{0.01, 0.9, 0.97, 1}, {0.02, 0.8, 0.97, 1}, {0.05, 0.6, 0.97, 1},
	} {
		random, fired := rand.New(rand.NewPCG(1, 2)), 0.0
		for range trials {
			if Compare(noisy(random, c.noise, 1), noisy(random, c.noise, c.factor), 0.05).Err() != nil {
				fired++
			}
		}
		t.Logf("noise %g, factor %g: fired in %.1f%%", c.noise, c.factor, 100*fired/trials)
		if share := fired / trials; share < c.least || share > c.most {
			t.Errorf("%+v fired in %g of the trials", c, share)
		}
	}
}

// With four values nothing is trimmed, so this is Welch's test: t = 2.447 at 6 degrees of freedom.
func TestChanceOfGapMatchesStudentsTable(t *testing.T) {
	gap := 2.447 * math.Sqrt(5.0/6)
	near(t, "p", yuenPValue([]float64{1, 2, 3, 4}, []float64{1 + gap, 2 + gap, 3 + gap, 4 + gap}), 0.025, 0.001)
}

func TestCompareOutcomes(t *testing.T) {
	steady := []float64{100, 100, 100}
	before := synthetic(steady, steady, steady, steady, steady, steady)
	after := synthetic(steady, []float64{50, 50, 50}, []float64{200, 200, 200}, []float64{50}, nil, steady)
	after.Measurements[4].Error = "out of memory"
	after.Measurements[5].Check = &Check{Differences: 1}
	c := Compare(before, after, 0.05)
	for i, want := range []Outcome{Unchanged, Slower, Faster, Unclear, Broken, Broken} {
		if c.Changes[i].Outcome != want {
			t.Errorf("change %d is %+v, want %s", i, c.Changes[i], want)
		}
	}
	contains(t, c.Err().Error(), "down by 50%", "no longer works")
	contains(t, c.String(), "-50.0%", "more repeats")
	if len(c.Caveats) > 0 || Compare(before, synthetic(), 0.05).Err() == nil {
		t.Errorf("caveats %q, or no error with nothing in common", c.Caveats)
	}
}

func TestCompareSaysWhatDiffers(t *testing.T) {
	before, after := synthetic([]float64{1}, []float64{1}), synthetic([]float64{1})
	before.Identity, after.Identity = map[string]string{"kernel": "a", "seed": "1"}, map[string]string{"kernel": "b", "seed": "1", "param x": "1"}
	after.Machine.CPU, after.Name, after.Items = "Model B", "other", 999
	contains(t, Compare(before, after, 0.05).String(), "the machine differs: it was Model A", "the name differs", "number of items differs",
		"the job differs in: kernel, param x.", "the sweeps differ: 1 configuration")
}
