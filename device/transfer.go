package device

import (
	"fmt"

	"github.com/fanfold/fanfold/internal/dev"
	"github.com/fanfold/fanfold/internal/elem"
)

// Upload copies src to dst, which must be as long and on the stream's device.
//
// An ordinary slice may be reused as soon as Upload returns. A pinned one is read later, and
// must not change until [Stream.Sync] has returned.
func Upload[T any](s *Stream, dst Buffer[T], src []T) error {
	if err := checkLengths(s, "upload", dst.Len(), len(src), dst.region); err != nil {
		return err
	}
	return s.inner().Upload(dst.region, elem.Bytes(src))
}

// Download copies src, which must be on the stream's device, to dst, which must be as long.
// Leave dst alone until [Stream.Sync] has returned.
func Download[T any](s *Stream, dst []T, src Buffer[T]) error {
	if err := checkLengths(s, "download", len(dst), src.Len(), src.region); err != nil {
		return err
	}
	return s.inner().Download(elem.Bytes(dst), src.region)
}

// Copy copies between buffers of one length on any two devices, one of which is the stream's.
// They may be the same buffer, but may not partly overlap. Copy is ordered only with the work of s.
// It is done with a buffer on a CPU device when it returns.
func Copy[T any](s *Stream, dst, src Buffer[T]) error {
	if err := checkLengths(s, "copy", dst.Len(), src.Len(), dst.region, src.region); err != nil {
		return err
	}
	return s.inner().Copy(dst.region, src.region)
}

// Fill sets every element of dst, which must be on the stream's device, to v.
func Fill[T any](s *Stream, dst Buffer[T], v T) error {
	if s == nil {
		return errNoStream
	}
	return s.inner().Fill(dst.region, elem.BytesOf(&v))
}

// Keep tells the stream that work queued before the next Sync uses b through [Buffer.Ptr], so that
// freeing b cannot pull the memory from under it.
func Keep[T any](s *Stream, b Buffer[T]) error {
	if s == nil {
		return errNoStream
	}
	return s.inner().Keep(b.region)
}

func checkLengths(s *Stream, action string, dst, src int, regions ...dev.Region) error {
	if s == nil {
		return errNoStream
	}
	if dst == src {
		return nil
	}
	for _, r := range regions {
		if err := r.Live(); err != nil { // the likelier cause
			return fmt.Errorf("%s: %s: %w", s.Device(), action, err)
		}
	}
	return fmt.Errorf("%s: %s: %w: the source has %d elements and the destination %d", s.Device(), action, ErrLength, src, dst)
}
