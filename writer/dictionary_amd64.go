package writer

import "golang.org/x/sys/cpu"

var vectorSpans = cpu.X86.HasAVX512BW && cpu.X86.HasAVX512VL && cpu.X86.HasAVX512VAES && cpu.X86.HasBMI2

func (d *dictionary) guessSpans(r *spanRun) {
	if vectorSpans {
		guessSpansAVX512(d, r)
	} else {
		d.guessSpansPortably(r)
	}
}

// guessSpansAVX512 is guessSpansPortably with another hash. Masked loads take any value of up to
// 64 bytes in the same steps, and touch nothing beyond it.
//
//go:noescape
func guessSpansAVX512(d *dictionary, r *spanRun)
