package collective

import (
	"errors"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/internal/dev/bridge"
	"github.com/fanfold/fanfold/internal/sentinel"
)

// ErrStale means that a failed collective left a source undefined. The mark goes from the elements
// that device.Upload, device.Fill, device.Copy or another collective then writes. After writing
// them in any other way, call [ClearStale].
var ErrStale = errors.New("left stale by an earlier failure; write it again, and call ClearStale if that was by a kernel or through Host")

func init() { sentinel.Register(ErrStale) }

// ClearStale tells later collectives that the caller has rewritten the buffers' elements, or has
// queued that, in a way that they cannot see: by a kernel, through Host, or in native code. It does
// nothing to elements that are not stale, so it can be called after every such write.
func ClearStale[T any](buffers ...device.Buffer[T]) {
	for _, b := range buffers {
		bridge.Region(b).SetStale(false)
	}
}
