package nvrtc

import "testing"

func TestMachineCodeIsNotSharedWithTegra(t *testing.T) {
	c := &Compiler{Major: 12, Minor: 8, Architectures: []int{70, 80, 87, 100, 101}}
	for capability, want := range map[int][2]int{72: {0, 70}, 87: {87, 87}, 89: {80, 80}, 103: {100, 100}, 110: {0, 100}} {
		choice, refusal := c.suit(GPU{Capability: capability, Driver: 13000})
		if got := [2]int{choice.CubinFor, choice.PTXFor}; got != want || refusal != "" {
			t.Errorf("capability %d gets a cubin and PTX for %v (%s), want %v", capability, got, refusal, want)
		}
	}
}
