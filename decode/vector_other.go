//go:build !amd64

package decode

func readDouble(b []byte, i int) (bits int64, size int) { return readDoublePortably(b, i) }

func unescapeRun(dst, b []byte, i int) ([]byte, int) { return copyPlainRun(dst, b, i) }
