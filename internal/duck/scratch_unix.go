//go:build unix

package duck

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// makeScratch makes a private folder in TMPDIR, and removes those of processes that were killed.
// A folder is in use for as long as it is locked, and gets its name only once it is.
func makeScratch() (folder string, remove func() error, err error) {
	const fresh = "ingest-new-"
	others, _ := os.ReadDir(os.TempDir())
	for _, other := range others {
		if path := filepath.Join(os.TempDir(), other.Name()); other.IsDir() && strings.HasPrefix(other.Name(), scratchPrefix) {
			if held, err := lock(path); err == nil {
				_, _ = os.RemoveAll(path), held.Close() // What is left is tried again next time.
			}
		}
	}
	made, err := os.MkdirTemp("", fresh)
	if err != nil {
		return "", nil, err
	}
	held, err := lock(made)
	if err != nil {
		// Some network disks lock no folders. Under this name, no other process removes it.
		return made, func() error { return os.RemoveAll(made) }, nil
	}
	folder = filepath.Join(filepath.Dir(made), scratchPrefix+strings.TrimPrefix(filepath.Base(made), fresh))
	if err := os.Rename(made, folder); err != nil {
		return "", nil, errors.Join(err, os.Remove(made), held.Close())
	}
	return folder, func() error { return errors.Join(os.RemoveAll(folder), held.Close()) }, nil
}

func lock(folder string) (*os.File, error) {
	f, err := os.OpenFile(folder, os.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}
