package files

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/ingest-dev/ingest/decode"
	"github.com/ingest-dev/ingest/stream"
)

// magicSize is how many of its first bytes tell what a file is.
const magicSize = 8

// maxWindow is the most memory that a zstd stream may ask for: that of zstd --long.
const maxWindow = 128 << 20

func isGzip(magic []byte) bool { return bytes.HasPrefix(magic, []byte{0x1f, 0x8b}) }

func isZstd(magic []byte) bool {
	const frame, skippable = "\x28\xb5\x2f\xfd", "\x50\x2a\x4d\x18"
	return bytes.HasPrefix(magic, []byte(frame)) || bytes.HasPrefix(magic, []byte(skippable))
}

func isUTF16(magic []byte) bool {
	return bytes.HasPrefix(magic, []byte{0xff, 0xfe}) || bytes.HasPrefix(magic, []byte{0xfe, 0xff})
}

// checkMagic refuses the containers that are not read, which would otherwise pass for bad text.
func checkMagic(magic []byte) error {
	for prefix, advice := range map[string]string{
		"PK\x03\x04":       "it is a zip archive or an Excel workbook; unpack it, or save it as CSV",
		"\xd0\xcf\x11\xe0": "it is an Excel workbook; save it as CSV",
		"\xfd7zXZ":         "xz is not read; pipe it in: xz -dc FILE | ingest --from -",
		"BZh91AY":          "bzip2 is not read; pipe it in: bzip2 -dc FILE | ingest --from -",
	} {
		if bytes.HasPrefix(magic, []byte(prefix)) {
			return stream.Usagef("%s", advice)
		}
	}
	return nil
}

// An inflater holds the decompressors, which cost more to make than a small file does to read.
type inflater struct {
	in   *bufio.Reader
	out  *bufio.Reader
	gzip gzip.Reader
	zstd *zstd.Decoder
}

var inflaters = sync.Pool{New: func() any {
	return &inflater{in: bufio.NewReaderSize(nil, 64<<10), out: bufio.NewReaderSize(nil, 16)}
}}

// isPlain reports whether a file's bytes are its text.
func (s *Source) isPlain(magic []byte) bool {
	return s.encoding == nil && !isGzip(magic) && !isZstd(magic) && !isUTF16(magic)
}

// text inflates raw, and turns it into UTF-8.
func (s *Source) text(raw io.Reader, z *inflater) (io.Reader, error) {
	z.in.Reset(raw)
	var inflated io.Reader = z.in
	magic := peek(z.in)
	err := checkMagic(magic)
	switch {
	case isGzip(magic):
		inflated, err = &z.gzip, z.gzip.Reset(z.in)
	case isZstd(magic):
		if z.zstd == nil {
			if z.zstd, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow)); err != nil {
				return nil, err
			}
		}
		inflated, err = z.zstd, z.zstd.Reset(z.in)
	}
	if err != nil {
		return nil, explain(err)
	}
	z.out.Reset(&explained{r: inflated})
	switch {
	case isUTF16(peek(z.out)):
		return transform.NewReader(z.out, unicode.UTF16(unicode.LittleEndian, unicode.ExpectBOM).NewDecoder()), nil
	case s.encoding != nil:
		return transform.NewReader(z.out, unicode.BOMOverride(s.encoding.NewDecoder())), nil
	}
	return z.out, nil
}

// peek waits for two bytes only, since a pipe may be slow to bring more. A failure comes again with
// the next read.
func peek(r *bufio.Reader) []byte {
	_, _ = r.Peek(2)
	magic, _ := r.Peek(min(r.Buffered(), magicSize))
	return magic
}

// explained repeats its reader's first error, in words that name the next step.
type explained struct {
	r   io.Reader
	err error
}

func (e *explained) Read(p []byte) (n int, err error) {
	if e.err == nil {
		n, err = e.r.Read(p)
		e.err = explain(err)
	}
	return n, e.err
}

func explain(err error) error {
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return decode.ErrCutOff
	case errors.Is(err, zstd.ErrWindowSizeExceeded), errors.Is(err, zstd.ErrDecoderSizeExceeded):
		return fmt.Errorf("its zstd window is past the limit of %d MiB; pipe it in: zstd -dc --long=31 FILE | ingest --from -", maxWindow>>20)
	case errors.Is(err, gzip.ErrChecksum), errors.Is(err, gzip.ErrHeader), errors.Is(err, zstd.ErrCRCMismatch):
		return fmt.Errorf("the file is damaged (%w); fetch it again", err)
	}
	return err
}
