package kernel

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/internal/native"
	"github.com/fanfold/fanfold/kernel/internal/cache"
	"github.com/fanfold/fanfold/kernel/internal/cc"
	"github.com/fanfold/fanfold/pool"
)

// C code cannot be interrupted, so a batch runs in pieces that should each take pieceTime.
const (
	pieceTime = 2 * time.Millisecond
	// Items may cost more than those before them, in a batch and even more between batches.
	maxGrowth, maxFirstPiece, maxPiece = 16, 256, 1 << 16
	// A piece is a multiple of vectorItems, so that it has no scalar remainder, unless that many
	// items take longer than patience.
	vectorItems = 32
	patience    = 100 * time.Millisecond
)

type cpuProgram struct {
	entry      uintptr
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

func (k *Kernel) loadCPU(ctx context.Context, _ device.Device) (program, error) {
	compiler, err := findCC(ctx)
	if err != nil {
		return nil, err
	}
	source, err := k.cpuSource()
	if err != nil {
		return nil, err
	}
	p := new(cpuProgram)
	p.firstPiece.Store(1)
	build := func() ([]byte, error) {
		library, err := compiler.Library(ctx, source)
		refusal, refused := errors.AsType[cc.Refusal](err)
		if !refused {
			return library, err
		}
		if _, err := compiler.Library(ctx, cpuPrelude); err != nil && ctx.Err() == nil {
			return nil, fmt.Errorf("%w for the CPU: %s cannot build even an empty kernel; "+
				"install the C library's headers (apt install libc6-dev, or dnf install glibc-devel), or correct CC: %w",
				ErrNoCompiler, compiler.Version, err)
		}
		return nil, k.compileError("the CPU", string(refusal))
	}
	err = cache.Load(cache.Key(compiler.Identity, source), build, func(_ []byte, path string) error {
		library, err := native.Open(path)
		if err == nil {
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

func (p *cpuProgram) run(ctx context.Context, l *pool.Lane, c *call) error {
	for i := range c.fields {
		if f := &c.fields[i]; f.role != param {
			// The call holds the memory, which is therefore on the heap and does not move.
			c.words[f.word] = uint64(c.arrays[i].address)
		}
	}
	if p.flush != 0 {
		defer native.Call(p.flush, 0)
	}
	piece := int(p.firstPiece.Load())
	for lo, start := 0, time.Now(); lo < c.n; {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err := l.Device().Err(); err != nil {
			return err
		}
		n := min(piece, c.n-lo)
		c.words[wordLo], c.words[wordHi] = uint64(lo), uint64(lo+n)
		if failure := int64(native.Call(p.entry, c.wordsAddress...)); failure != noFailure {
			return c.itemError(lo, failure)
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

// nextPiece returns the size of the piece that follows one of n items.
func nextPiece(n int, took time.Duration) int {
	perItem := max(took/time.Duration(n), 1)
	if perItem > patience/vectorItems {
		return 1
	}
	return max(min(int(pieceTime/perItem), n*maxGrowth, maxPiece)/vectorItems, 1) * vectorItems
}

// A library stays loaded: another Kernel with the same code shares it.
func (*cpuProgram) close() error { return nil }
