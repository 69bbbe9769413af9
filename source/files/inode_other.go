//go:build !unix

package files

import "io/fs"

func inodeOf(fs.FileInfo) uint64 { return 0 }
