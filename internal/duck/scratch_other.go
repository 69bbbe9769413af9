//go:build !unix

package duck

import "os"

// makeScratch makes a private folder in the temporary one.
func makeScratch() (folder string, remove func() error, err error) {
	folder, err = os.MkdirTemp("", scratchPrefix)
	return folder, func() error { return os.RemoveAll(folder) }, err
}
