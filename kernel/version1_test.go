package kernel

import (
	"errors"
	"os"
	"slices"
	"testing"

	"github.com/fanfold/fanfold/collective"
	"github.com/fanfold/fanfold/internal/testenv/gputest"
)

const version1Source = `FF_FN void item(ff_item it) {
  it.y[0] = it.index * it.p;
  ff_tally(it.wide, it.index % 2, 0.5);
  ff_tally(it.narrow, 0, 0.25);
}`

var version1Spec = Spec{Outputs: doubles("y"), Params: []Param{{"p", Float64}}, Tallies: []Tally{
	{"wide", Float64, []int{2}, collective.Sum}, {"narrow", Float32, nil, collective.Sum},
}}

// Commit d727512 wrote the PTX. Its plain sums and the CPU's exact ones go to the same reducers.
func TestGPURunsPTXOfLaunchVersion1(t *testing.T) {
	spec := version1Spec
	var err error
	spec.PTX, err = os.ReadFile("testdata/version1.ptx")
	check(t, err)
	k, y := newKernel(t, spec, version1Source), make([]float64, 4)
	wide, narrow := newReducer[float64](t, collective.Sum, 2), newReducer[float32](t, collective.Sum, 1)
	args := []Arg{Slice("y", y), Value("p", 2.0), Reducer("wide", wide), Reducer("narrow", narrow)}
	check(t, once(t, cpus(t, "cpu"), k, 0, 4, args...))
	check(t, once(t, gputest.Devices(t, "cuda:0"), k, 4, 4, args...))
	gotWide, gotNarrow := make([]float64, 2), make([]float32, 1)
	check(t, errors.Join(wide.Finish(t.Context(), gotWide), narrow.Finish(t.Context(), gotNarrow)))
	if !slices.Equal(y, []float64{8, 10, 12, 14}) || !slices.Equal(gotWide, []float64{2, 2}) || gotNarrow[0] != 2 {
		t.Errorf("got %v, %v and %v", y, gotWide, gotNarrow)
	}
}
