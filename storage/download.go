package storage

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"

	iceio "github.com/apache/iceberg-go/io"
	"github.com/minio/minio-go/v7"
)

// headSize is how much Open fetches. One request then gives an object's size, and all of most manifests.
const headSize = 128 << 10

// ErrChanged says that an object was replaced while it was being read.
var ErrChanged = errors.New("the object was replaced while it was being read")

var errCutShort = errors.New("the transfer broke off")

// A download reads one version of an object. ReadAt may be called from many goroutines.
type download struct {
	object
	info   objectInfo
	head   []byte
	offset int64
	body   io.ReadCloser // the rest of the object from offset, while reads are sequential
}

func (o objects) open(name string) (iceio.File, error) {
	d := &download{object: o.at(name)}
	err := d.do("open", func(c *client) error {
		body, info, err := d.get(c, 0, headSize)
		if response(err).StatusCode == http.StatusRequestedRangeNotSatisfiable { // an empty object
			body, info, err = d.get(c, 0, 0)
		}
		if err != nil {
			return err
		}
		defer func() { _ = body.Close() }()
		d.info, d.head = info, make([]byte, min(info.size, headSize))
		return fill(body, d.head)
	})
	if err != nil {
		return nil, failure(err)
	}
	return d, nil
}

// get asks for the bytes from start up to end, or for the whole object if end is 0.
func (o object) get(c *client, start, end int64) (io.ReadCloser, objectInfo, error) {
	var options minio.GetObjectOptions
	if end > 0 {
		options.Set("Range", fmt.Sprintf("bytes=%d-%d", start, end-1))
	}
	body, stat, header, err := c.GetObject(o.ctx, o.bucket, o.key, options)
	if err != nil {
		return nil, objectInfo{}, err
	}
	info := objectInfo{o.key, stat.ETag, stat.Size, stat.LastModified}
	var first, last int64
	if span := header.Get("Content-Range"); span != "" {
		_, err = fmt.Sscanf(span, "bytes %d-%d/%d", &first, &last, &info.size)
	}
	if err != nil || first != start || info.size < 0 {
		_ = body.Close()
		return nil, objectInfo{}, errors.New("the store did not answer with the range of bytes that was asked for")
	}
	return body, info, nil
}

func (d *download) span(c *client, start, end int64) (io.ReadCloser, error) {
	body, info, err := d.get(c, start, end)
	if response(err).StatusCode == http.StatusRequestedRangeNotSatisfiable {
		return nil, ErrChanged
	}
	if err == nil && (info.etag != d.info.etag || info.size != d.info.size) {
		_ = body.Close()
		return nil, ErrChanged
	}
	return body, err
}

// fill reads bytes that are known to exist, so that any failure is a broken transfer.
func fill(body io.Reader, p []byte) error {
	if _, err := io.ReadFull(body, p); err != nil {
		return fmt.Errorf("%w: %s", errCutShort, err.Error())
	}
	return nil
}

func (d *download) Read(p []byte) (int, error) {
	if d.offset >= d.info.size {
		return 0, io.EOF
	}
	if d.offset < int64(len(d.head)) {
		n := copy(p, d.head[d.offset:])
		d.offset += int64(n)
		return n, nil
	}
	p = p[:min(int64(len(p)), d.info.size-d.offset)]
	err := d.do("read", func(c *client) (err error) {
		if d.body == nil {
			if d.body, err = d.span(c, d.offset, d.info.size); err != nil {
				return err
			}
		}
		if err = fill(d.body, p); err != nil {
			d.hangUp()
		}
		return err
	})
	if err != nil {
		return 0, failure(err)
	}
	d.offset += int64(len(p))
	return len(p), nil
}

func (d *download) ReadAt(p []byte, offset int64) (int, error) {
	if offset < 0 {
		return 0, fs.ErrInvalid
	}
	n := max(0, min(int64(len(p)), d.info.size-offset))
	if offset+n <= int64(len(d.head)) {
		copy(p, d.head[offset:])
	} else if n > 0 {
		err := d.do("read", func(c *client) error {
			body, err := d.span(c, offset, offset+n)
			if err != nil {
				return err
			}
			defer func() { _ = body.Close() }()
			return fill(body, p[:n])
		})
		if err != nil {
			return 0, failure(err)
		}
	}
	if n < int64(len(p)) {
		return int(n), io.EOF
	}
	return int(n), nil
}

// failure hides any kind of EOF in the cause of a failed read, which callers would take for the object's end.
func failure(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New(err.Error())
	}
	return err
}

func (d *download) Seek(offset int64, whence int) (int64, error) {
	switch whence {
	case io.SeekCurrent:
		offset += d.offset
	case io.SeekEnd:
		offset += d.info.size
	}
	if offset < 0 {
		return 0, fs.ErrInvalid
	}
	if offset != d.offset {
		d.hangUp()
	}
	d.offset = offset
	return offset, nil
}

func (d *download) hangUp() {
	if d.body != nil {
		_ = d.body.Close()
		d.body = nil
	}
}

func (d *download) Stat() (fs.FileInfo, error) { return d.info, nil }

func (d *download) Close() error {
	d.hangUp()
	return nil
}
