package staging

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	zfsMagic = 0x2fc12fc1
	// A file system that grows on demand, such as Amazon's EFS, claims 8 EiB, at which a count of bytes overflows.
	boundlessBytes = 1 << 62
)

func mayWriteIn(folder string) error {
	// Other errors say only that the question cannot be asked, as under a filter of system calls.
	if err := unix.Access(folder, unix.W_OK|unix.X_OK); err == unix.EROFS || err == unix.EACCES && os.Getuid() == os.Geteuid() {
		return err
	}
	return nil
}

func mayReplace(path string) error {
	var file, folder unix.Statx_t
	if unix.Statx(unix.AT_FDCWD, path, 0, unix.STATX_BASIC_STATS, &file) != nil ||
		unix.Statx(unix.AT_FDCWD, filepath.Dir(path), 0, unix.STATX_BASIC_STATS, &folder) != nil {
		return nil
	}
	switch user := uint32(os.Geteuid()); {
	case file.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0:
		return fmt.Errorf("%s is a mount point, which cannot be replaced; mount its folder instead", path)
	case folder.Mode&unix.S_ISVTX != 0 && user != 0 && user != file.Uid && user != folder.Uid:
		return fmt.Errorf("%s is another user's, and its folder lets only them replace it", path)
	}
	return nil
}

func diskOf(folder string) (Disk, bool) {
	var file unix.Stat_t
	var system unix.Statfs_t
	if unix.Stat(folder, &file) != nil || unix.Statfs(folder, &system) != nil || system.Blocks == 0 {
		return Disk{}, false
	}
	free := system.Bavail
	if os.Geteuid() == 0 {
		free = system.Bfree
	}
	if system.Frsize <= 0 || free > boundlessBytes/uint64(system.Frsize) {
		return Disk{}, false
	}
	compresses := system.Type == zfsMagic || uint32(system.Type) == unix.BTRFS_SUPER_MAGIC
	return Disk{ID: file.Dev, Free: int64(free) * system.Frsize}, !compresses
}

func allocated(info fs.FileInfo) int64 { return info.Sys().(*syscall.Stat_t).Blocks * 512 }
