package fused

import (
	"embed"
	"maps"
	"sync"

	"github.com/fanfold/fanfold/internal/dev"
)

//go:generate go run github.com/fanfold/fanfold/internal/cmd/genptx -o ptx/copy.ptx fold.cu
//go:generate go run github.com/fanfold/fanfold/internal/cmd/genptx -o ptx/float16.ptx fold.cu -DELEMENT=Float16
//go:generate go run github.com/fanfold/fanfold/internal/cmd/genptx -o ptx/bfloat16.ptx fold.cu -DELEMENT=BFloat16
//go:generate go run github.com/fanfold/fanfold/internal/cmd/genptx -o ptx/float32.ptx fold.cu -DELEMENT=Float32
//go:generate go run github.com/fanfold/fanfold/internal/cmd/genptx -o ptx/float64.ptx fold.cu -DELEMENT=Float64
//go:generate go run github.com/fanfold/fanfold/internal/cmd/genptx -o ptx/int8.ptx fold.cu -DELEMENT=Int8
//go:generate go run github.com/fanfold/fanfold/internal/cmd/genptx -o ptx/uint8.ptx fold.cu -DELEMENT=Uint8
//go:generate go run github.com/fanfold/fanfold/internal/cmd/genptx -o ptx/int32.ptx fold.cu -DELEMENT=Int32
//go:generate go run github.com/fanfold/fanfold/internal/cmd/genptx -o ptx/uint32.ptx fold.cu -DELEMENT=Uint32
//go:generate go run github.com/fanfold/fanfold/internal/cmd/genptx -o ptx/int64.ptx fold.cu -DELEMENT=Int64
//go:generate go run github.com/fanfold/fanfold/internal/cmd/genptx -o ptx/uint64.ptx fold.cu -DELEMENT=Uint64

//go:embed ptx/*.ptx
var ptxFiles embed.FS

// modules holds a *loadedModules for each device that has launched a pass. Closing a device
// unloads its modules, and its entry goes when the next device comes.
var modules = struct {
	sync.Mutex
	of map[*dev.Device]*loadedModules
}{of: map[*dev.Device]*loadedModules{}}

type loadedModules struct {
	sync.Mutex
	byName map[string]*dev.Module
}

func modulesOf(d *dev.Device) *loadedModules {
	modules.Lock()
	defer modules.Unlock()
	if modules.of[d] == nil {
		maps.DeleteFunc(modules.of, func(d *dev.Device, _ *loadedModules) bool { return d.Err() != nil })
		modules.of[d] = &loadedModules{byName: map[string]*dev.Module{}}
	}
	return modules.of[d]
}

// kernel loads the module of the pass's type, unless d has it already.
func (p Pass) kernel(d *dev.Device) (*dev.Kernel, error) {
	module, entry := p.Type.String(), p.Op.String()
	if p.copies {
		module, entry = "copy", "copy"
	}
	loaded := modulesOf(d)
	loaded.Lock()
	defer loaded.Unlock()
	if loaded.byName[module] == nil {
		ptx, err := ptxFiles.ReadFile("ptx/" + module + ".ptx")
		if err != nil {
			return nil, err
		}
		if loaded.byName[module], err = d.Load(ptx); err != nil {
			return nil, err
		}
	}
	return loaded.byName[module].Kernel("fold_" + entry)
}
