package lanes

import (
	"fmt"
	"runtime"
)

// Enter makes the calling goroutine the lane: its device's context becomes current, and the
// thread is locked and pinned if the lane asks for that. Leave must follow, unless Enter fails.
func (l *Lane) Enter() error {
	if !l.locked {
		return nil
	}
	unbind, err := l.stream.Bind()
	if err != nil {
		return err
	}
	runtime.LockOSThread()
	unpin := func() error { return nil }
	if l.core >= 0 {
		if unpin, err = pinThread(l.core); err != nil {
			runtime.UnlockOSThread()
			_ = unbind() // a failure has lost the GPU, which its Err reports
			return fmt.Errorf("pinning to a core: %w", err)
		}
	}
	l.release = func() {
		// A thread that is still pinned stays locked, so that it ends with its goroutine.
		if unpin() == nil {
			runtime.UnlockOSThread()
		}
		_ = unbind() // a failure has lost the GPU, which its Err reports
	}
	return nil
}

// Leave undoes Enter.
func (l *Lane) Leave() {
	if l.release != nil {
		l.release()
		l.release = nil
	}
}
