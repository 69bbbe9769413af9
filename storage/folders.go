package storage

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"syscall"
)

// folders is shared by all writers, since one may use a folder that another has made.
var folders = newFolders{parents: map[string]bool{}}

// newFolders makes folders at once and durable later, so that one sync of a parent serves many.
type newFolders struct {
	mu sync.Mutex
	// parents have gained a folder since they were last synced.
	parents map[string]bool
}

// MakeDir is a durable os.MkdirAll.
func MakeDir(dir string) error {
	if err := folders.make(dir); err != nil {
		return err
	}
	return folders.sync()
}

func (f *newFolders) make(dir string) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	for missing := dir; missing != filepath.Dir(missing); missing = filepath.Dir(missing) {
		if _, err := os.Stat(missing); !errors.Is(err, fs.ErrNotExist) {
			break
		}
		f.parents[filepath.Dir(missing)] = true
	}
	return os.MkdirAll(dir, 0o777)
}

// sync makes every folder that was made so far durable.
func (f *newFolders) sync() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	for parent := range f.parents {
		if err := syncDir(parent); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		delete(f.parents, parent)
	}
	return nil
}

func syncDir(dir string) error {
	if runtime.GOOS == "windows" { // which cannot sync a folder
		return nil
	}
	file, err := os.Open(dir)
	if err != nil {
		return err
	}
	// Some network and virtual file systems cannot sync a folder either.
	if err = file.Sync(); errors.Is(err, syscall.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
		err = nil
	}
	return errors.Join(err, file.Close())
}
