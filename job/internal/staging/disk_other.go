//go:build !linux

package staging

import "io/fs"

func mayWriteIn(string) error          { return nil }
func mayReplace(string) error          { return nil }
func diskOf(string) (Disk, bool)       { return Disk{}, false }
func allocated(info fs.FileInfo) int64 { return info.Size() }
