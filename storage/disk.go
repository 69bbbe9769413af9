package storage

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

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
	if err := folders.make(filepath.Dir(path)); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return nil, err
	}
	return &diskWriter{file: file}, nil
}

// writebackSize is how much a file gathers before the device gets it, so that Close has little to wait for.
const writebackSize = 2 << 20

type diskWriter struct {
	file *os.File
	// written counts bytes, of which sent are on their way to the device.
	written, sent int64
	done          bool
	err           error // the first failure: a file with a hole must not close cleanly
}

func (w *diskWriter) Write(p []byte) (n int, err error) {
	if w.err == nil {
		n, w.err = w.file.Write(p)
	}
	if w.written += int64(n); w.written-w.sent >= writebackSize {
		startWriteback(w.file, w.sent, w.written-w.sent)
		w.sent = w.written
	}
	return n, w.err
}

func (w *diskWriter) ReadFrom(r io.Reader) (int64, error) { return io.Copy(struct{ io.Writer }{w}, r) }

func (w *diskWriter) Close() error {
	if w.done {
		return w.err
	}
	w.done = true
	if w.err = errors.Join(w.err, w.file.Sync(), w.file.Close(), syncDir(filepath.Dir(w.file.Name())), folders.sync()); w.err != nil {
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
