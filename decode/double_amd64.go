package decode

import "golang.org/x/sys/cpu"

var vectorDoubles = cpu.X86.HasAVX512BW && cpu.X86.HasAVX512VL && cpu.X86.HasAVX512VBMI2 && cpu.X86.HasBMI2

// readDouble is readDoublePortably, which it calls if the processor lacks AVX-512, or the number has an exponent.
// Otherwise it takes the same steps for any count of digits, so that no branch is mispredicted.
//
//go:noescape
func readDouble(b []byte, i int) (bits int64, size int)
