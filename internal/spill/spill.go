// Package spill makes the temporary files that hold what does not fit in memory.
package spill

import "os"

// A File is a temporary file that ends when it is discarded or, except on Windows, when the process dies.
type File struct {
	*os.File
	named bool
}

// Create makes a File in TMPDIR. The pattern is that of os.CreateTemp.
func Create(pattern string) (*File, error) {
	file, err := os.CreateTemp("", pattern)
	if err != nil {
		return nil, err
	}
	// Without a name, the file goes even if the process is killed. Windows refuses that.
	return &File{File: file, named: os.Remove(file.Name()) != nil}, nil
}

// Discard closes the file and frees its room.
func (f *File) Discard() {
	_ = f.Close()
	if f.named {
		_ = os.Remove(f.Name())
	}
}
