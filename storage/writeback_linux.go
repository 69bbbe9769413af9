package storage

import (
	"os"

	"golang.org/x/sys/unix"
)

// startWriteback is only a hint. Without its flags for waiting, the call leaves any error for fsync to report.
func startWriteback(file *os.File, offset, size int64) {
	_ = unix.SyncFileRange(int(file.Fd()), offset, size, unix.SYNC_FILE_RANGE_WRITE)
}
