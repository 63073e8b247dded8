package hostpool

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.IgnoreCurrent()) }

func TestNestedCallsVisitEachIndexOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // which also fails if a helper is left
		Retain()
		defer Release()
		var visits [40][25]atomic.Int32
		ForOn(4, len(visits), func(i int) { For(len(visits[i]), func(j int) { visits[i][j].Add(1) }) })
		for i := range visits {
			for j := range visits[i] {
				if n := visits[i][j].Load(); n != 1 {
					t.Fatalf("%d, %d was visited %d times", i, j, n)
				}
			}
		}
	})
}

func TestHelpersRunAlongsideTheCaller(t *testing.T) {
	synctest.Test(t, func(*testing.T) { // which fails on a deadlock
		meet := make(chan struct{})
		ForOn(2, 2, func(i int) {
			if i == 0 {
				meet <- struct{}{}
			} else {
				<-meet
			}
		})
	})
}

func TestPanicReachesTheCaller(t *testing.T) {
	defer func() {
		if value := recover(); value != "boom" {
			t.Errorf("recovered %v", value)
		}
	}()
	ForOn(4, 100, func(int) { panic("boom") })
}

func TestCopy(t *testing.T) {
	src := make([]byte, 5*copyPiece+1)
	_, _ = rand.NewChaCha8([32]byte{}).Read(src)
	for _, n := range []int{0, 1, 2*copyPiece - 1, 2 * copyPiece, len(src)} {
		dst := make([]byte, n+1)
		if Copy(dst[:n], src[:n]); !bytes.Equal(dst[:n], src[:n]) || dst[n] != 0 {
			t.Errorf("a copy of %d bytes is wrong", n)
		}
	}
}

// BenchmarkCopy stages 256 MiB through one chunk, as an upload does.
func BenchmarkCopy(b *testing.B) {
	Retain()
	defer Release()
	src := bytes.Repeat([]byte{1}, 256<<20)
	for _, size := range []int{1 << 20, 4 << 20} {
		chunk := make([]byte, size)
		for i, move := range []func(dst, src []byte){func(dst, src []byte) { copy(dst, src) }, Copy} {
			b.Run(fmt.Sprintf("%dMiB/%s", size>>20, []string{"builtin", "pool"}[i]), func(b *testing.B) {
				b.SetBytes(int64(len(src)))
				b.ReportAllocs()
				for b.Loop() {
					for at := 0; at < len(src); at += size {
						move(chunk, src[at:at+size])
					}
				}
			})
		}
	}
}
