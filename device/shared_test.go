package device_test

import (
	"testing"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/internal/testenv/gputest"
)

// tilePTX passes 7 to out through 16 KiB of static shared memory.
const tilePTX = `
.version 7.0
.target sm_70
.address_size 64
.visible .entry tile(.param .u64 out)
{
	.reg .b32 %r<3>;
	.reg .b64 %rd<2>;
	.shared .align 4 .b8 cells[16384];
	mov.u32 %r1, 7;
	st.volatile.shared.u32 [cells], %r1;
	ld.volatile.shared.u32 %r2, [cells];
	ld.param.u64 %rd1, [out];
	st.global.u32 [%rd1], %r2;
	ret;
}`

// A kernel's static shared memory comes out of the 48 KiB that it gets without asking.
func TestGPUSharedMemoryOfBothKindsMayExceedTheDefault(t *testing.T) {
	d := gputest.Devices(t, "cuda:0")[0]
	s, k := must(d.NewStream()), must(must(d.Load([]byte(tilePTX))).Kernel("tile"))
	for _, dynamic := range []int{1 << 10, 40 << 10, 2 << 10} {
		out, grid := must(device.Alloc[int32](d, 1)), device.Cover(1, 1)
		grid.SharedBytes = dynamic
		ok(t, s.Launch(k, grid, out.Arg()))
		holds(t, s, out, 7)
	}
}
