package cluster_test

import (
	"testing"

	"github.com/fanfold/fanfold/cluster"
)

func TestTryProbeNeitherWaitsNorReceives(t *testing.T) {
	c := cluster.Self()
	if _, found, err := c.TryProbe(cluster.AnySource, cluster.AnyTag); found || err != nil {
		t.Fatalf("with no message: found %t, error %v", found, err)
	}
	if err := cluster.Send(t.Context(), c, []int32{1, 2}, 0, 7); err != nil {
		t.Fatal(err)
	}
	for range 2 {
		if got, found, err := c.TryProbe(0, 7); !found || err != nil || got != (cluster.Status{Tag: 7, Len: 8}) {
			t.Fatalf("got %+v, found %t, error %v", got, found, err)
		}
	}
	if _, _, err := c.TryProbe(1, 7); err == nil {
		t.Error("a source that is no rank was accepted")
	}
}
