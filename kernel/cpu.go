package kernel

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/fanfold/fanfold/internal/dev"
	"github.com/fanfold/fanfold/internal/dev/backend"
	"github.com/fanfold/fanfold/internal/lanes"
	"github.com/fanfold/fanfold/internal/native"
	"github.com/fanfold/fanfold/kernel/internal/cache"
	"github.com/fanfold/fanfold/kernel/internal/cc"
)

// C code cannot be interrupted, so a batch runs in pieces that should each take pieceTime.
const (
	pieceTime = 2 * time.Millisecond
	// Items may cost more than those before them, in a batch and even more between batches.
	maxGrowth, maxFirstPiece, maxPiece = 16, 256, 1 << 16
	// A piece is a multiple of vectorItems, so that it has no scalar remainder, unless that many
	// items take longer than longestPiece.
	vectorItems  = 32
	longestPiece = 100 * time.Millisecond
)

type cpuProgram struct {
	entry      uintptr
	measure    uintptr // ff_measure, if the code needs measures
	measures   atomic.Pointer[measures]
	flush      uintptr // C's fflush, if the kernel may print: a Go program exits without calling it
	firstPiece atomic.Int64
}

func findCC(ctx context.Context) (*cc.Compiler, error) {
	c, err := cc.Find(ctx)
	if err != nil && ctx.Err() == nil {
		err = fmt.Errorf("%w for the CPU: %w", ErrNoCompiler, err)
	}
	return c, err
}

func (k *Kernel) loadCPU(ctx context.Context, _ *dev.Device) (program, error) {
	compiler, err := findCC(ctx)
	if err != nil {
		return nil, err
	}
	p := new(cpuProgram)
	p.firstPiece.Store(1)
	build := func() ([]byte, error) {
		code, err := k.compileCPU(ctx, compiler)
		if err != nil {
			return nil, err
		}
		return k.link(ctx, compiler, code.Assembly)
	}
	err = cache.Load(k.cpuKey(compiler, "library"), build, func(_ []byte, path string) error {
		library, err := native.Open(path)
		if err == nil {
			p.measure, _ = library.Symbol("ff_measure")
			p.entry, err = library.Symbol("ff_run")
		}
		if err == nil && strings.Contains(k.source.Content, "<stdio.h>") {
			p.flush, _ = library.Symbol("fflush") // missing if nothing of libc is used
		}
		return err
	})
	return p, err
}

func (k *Kernel) compileError(target, log string) error {
	if strings.Contains(log, "undefined reference to `item'") || strings.Contains(log, `"item" was referenced but not defined`) {
		log = k.path + ": the source must define FF_FN void item(ff_item it)"
	}
	return &CompileError{Path: k.path, Target: target, Log: log}
}

func (p *cpuProgram) run(ctx context.Context, l *lanes.Lane, c *call) error {
	for i := range c.fields {
		// The call holds the memory, which is therefore on the heap and does not move.
		if f, s := &c.fields[i], c.sum(i); s != nil {
			s.take = takeFromC()
			c.words[f.word] = uint64(uintptr(unsafe.Pointer(s)))
		} else if f.role != roleParam {
			c.words[f.word] = uint64(c.arrays[i].address)
		}
	}
	if p.flush != 0 {
		defer native.Call(p.flush, 0)
	}
	known := p.measuresFor(c)
	piece := int(p.firstPiece.Load())
	for lo, start := 0, time.Now(); lo < c.n; {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err := l.Device().Err(); err != nil {
			return err
		}
		n := min(piece, c.n-lo)
		var err error
		if p.measure != 0 && known == nil {
			n = 1
			known, err = p.measureItem(c, lo)
		} else {
			err = c.runPiece(p.entry, lo, n, known)
		}
		if err != nil {
			return err
		}
		now := time.Now()
		piece = nextPiece(n, now.Sub(start))
		if first := int64(min(piece, maxFirstPiece)); lo == 0 && first != p.firstPiece.Load() {
			p.firstPiece.Store(first)
		}
		lo, start = lo+n, now
	}
	return nil
}

// runPiece calls an entry point of c/cpu.tmpl for n items.
func (c *call) runPiece(entry uintptr, lo, n int, measured []int64) error {
	c.words[wordLo], c.words[wordHi] = uint64(lo), uint64(lo+n)
	c.words[c.layout.words] = uint64(uintptr(unsafe.Pointer(unsafe.SliceData(measured))))
	failure := int64(native.Call(entry, c.wordsAddress...))
	runtime.KeepAlive(measured)
	for i := range c.sums {
		if err := c.sums[i].err; err != nil {
			return fmt.Errorf("tally %s: %w", c.tallies()[i].name, err)
		}
	}
	switch failure {
	case noFailure:
		return nil
	case noMemory:
		return fmt.Errorf("%w for the kernel's random numbers and tallies", backend.ErrOutOfMemory)
	}
	return c.itemError(lo, failure)
}

// nextPiece returns the size of the piece that follows one of n items.
func nextPiece(n int, took time.Duration) int {
	perItem := max(took/time.Duration(n), 1)
	if perItem > longestPiece/vectorItems {
		return 1
	}
	return max(min(int(pieceTime/perItem), n*maxGrowth, maxPiece)/vectorItems, 1) * vectorItems
}

func (*cpuProgram) plainSums() bool { return false }

// A library stays loaded: another Kernel with the same code shares it.
func (*cpuProgram) close() error { return nil }
