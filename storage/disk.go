package storage

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"

	iceio "github.com/apache/iceberg-go/io"
)

// LocalPath turns file:///a, Hadoop's file:/a and /a into the same path.
func LocalPath(location string) string {
	if rest, ok := strings.CutPrefix(location, "file://"); ok {
		return rest
	}
	if rest, ok := strings.CutPrefix(location, "file:/"); ok {
		return "/" + rest
	}
	return location
}

type disk struct{}

func (disk) open(name string) (iceio.File, error) {
	file, err := os.Open(LocalPath(name))
	if err != nil {
		return nil, err
	}
	return file, nil
}

func (disk) remove(name string) error { return os.Remove(LocalPath(name)) }

func (disk) walk(root string, fn fs.WalkDirFunc) error { return filepath.WalkDir(LocalPath(root), fn) }

func (disk) create(name string) (FileWriter, error) {
	path := LocalPath(name)
	if err := MakeDir(filepath.Dir(path)); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return nil, err
	}
	return &diskWriter{file: file}, nil
}

// making keeps a writer from using a folder that another has made but not yet synced.
var making sync.Mutex

// MakeDir is a durable os.MkdirAll.
func MakeDir(dir string) error {
	making.Lock()
	defer making.Unlock()
	var parents []string
	for missing := dir; missing != filepath.Dir(missing); missing = filepath.Dir(missing) {
		if _, err := os.Stat(missing); !errors.Is(err, fs.ErrNotExist) {
			break
		}
		parents = append(parents, filepath.Dir(missing))
	}
	err := os.MkdirAll(dir, 0o777)
	for i := 0; err == nil && i < len(parents); i++ {
		err = syncDir(parents[i])
	}
	return err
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

type diskWriter struct {
	file *os.File
	done bool
	err  error // the first failure: a file with a hole must not close cleanly
}

func (w *diskWriter) Write(p []byte) (n int, err error) {
	if w.err == nil {
		n, w.err = w.file.Write(p)
	}
	return n, w.err
}

func (w *diskWriter) ReadFrom(r io.Reader) (int64, error) { return io.Copy(struct{ io.Writer }{w}, r) }

func (w *diskWriter) Close() error {
	if w.done {
		return w.err
	}
	w.done = true
	if w.err = errors.Join(w.err, w.file.Sync(), w.file.Close(), syncDir(filepath.Dir(w.file.Name()))); w.err != nil {
		_ = os.Remove(w.file.Name())
	}
	return w.err
}

func (w *diskWriter) Abort() error {
	if w.done {
		return nil
	}
	w.done, w.err = true, fs.ErrClosed
	return errors.Join(w.file.Close(), os.Remove(w.file.Name()))
}
