//go:build !amd64

package writer

var vectorSpans = false

func (d *dictionary) guessSpans(r *spanRun) { d.guessSpansPortably(r) }
