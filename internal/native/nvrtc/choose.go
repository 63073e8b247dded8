package nvrtc

import (
	"fmt"
	"slices"
	"strings"
)

// A GPU is what compiled code must suit.
type GPU struct {
	// Capability is the compute capability: 90 is 9.0.
	Capability int
	// Driver is the newest CUDA release that the driver supports: 12040 is 12.4.
	Driver int
}

// A Choice is a compiler, and the architectures for which its code runs on a GPU. Zero is none.
type Choice struct {
	*Compiler
	CubinFor, PTXFor int
}

// Choose returns the first of [Installed] whose machine code runs on a GPU, or else the first whose PTX does.
func Choose(gpu GPU) (best Choice, err error) {
	var refusals []string
	err = each(func(c *Compiler) bool {
		choice, refusal := c.suit(gpu)
		if refusal != "" {
			refusals = append(refusals, c.String()+" "+refusal)
		} else if best.Compiler == nil || choice.CubinFor != 0 {
			best = choice
		}
		return best.CubinFor == 0
	})
	if err == nil && best.Compiler == nil {
		err = fmt.Errorf("no NVRTC suits compute capability %d.%d under a driver for CUDA %d.%d: %s",
			gpu.Capability/10, gpu.Capability%10, gpu.Driver/1000, gpu.Driver%1000/10, strings.Join(refusals, "; "))
	}
	return best, err
}

// tegra lists the architectures whose machine code runs on no other, and which run no other's.
var tegra = []int{53, 62, 72, 87, 101, 110}

// suit applies CUDA's rules. Machine code runs on later GPUs of its generation, under any driver of its
// major release. PTX runs on all later GPUs, but only under a driver as new as the compiler.
func (c *Compiler) suit(gpu GPU) (choice Choice, refusal string) {
	nearest := 0
	for _, a := range c.Architectures {
		if a == gpu.Capability || a < gpu.Capability && !slices.Contains(tegra, a) {
			nearest = a
		}
	}
	choice.Compiler = c
	related := nearest/10 == gpu.Capability/10 && !slices.Contains(tegra, gpu.Capability)
	if (nearest == gpu.Capability || related) && c.Major <= gpu.Driver/1000 {
		choice.CubinFor = nearest
	}
	if 1000*c.Major+10*c.Minor <= gpu.Driver {
		choice.PTXFor = nearest
	}
	switch oldest := c.Architectures[0]; {
	case nearest == 0:
		refusal = fmt.Sprintf("needs compute capability %d.%d, so install an older one", oldest/10, oldest%10)
	case choice.CubinFor == 0 && choice.PTXFor == 0:
		refusal = fmt.Sprintf("needs a newer driver, so update that or install NVRTC %d.%d", gpu.Driver/1000, gpu.Driver%1000/10)
	}
	return choice, refusal
}
