package decode

import (
	"slices"

	"golang.org/x/sys/cpu"
)

var (
	vectorDoubles = cpu.X86.HasAVX2 && cpu.X86.HasBMI1 && cpu.X86.HasBMI2 //nolint:unused // The assembly reads it.
	vectorStrings = cpu.X86.HasAVX512BW && cpu.X86.HasAVX512VBMI && cpu.X86.HasAVX512VBMI2 && cpu.X86.HasBMI2
)

// readDouble is readDoublePortably, which it calls if the processor lacks AVX2, or the number has an exponent.
// Otherwise it takes the same steps for any count of digits, so that no branch is mispredicted.
//
//go:noescape
func readDouble(b []byte, i int) (bits int64, size int)

// unescapeRun appends some characters of a JSON string from i on. It leaves the closing quote, surrogates and all
// that is invalid to its caller.
func unescapeRun(dst, b []byte, i int) ([]byte, int) {
	if !vectorStrings {
		return copyPlainRun(dst, b, i)
	}
	dst = slices.Grow(dst, 256)
	written, read := unescapeAVX512(dst[len(dst):cap(dst)], b[i:])
	return dst[:len(dst)+written], i + read
}

//go:noescape
func unescapeAVX512(dst, src []byte) (written, read int)
