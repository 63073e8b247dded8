//go:build !linux

package standin

import "os"

func lockUntilClosed(*os.File) error { return errCannotBuild }
