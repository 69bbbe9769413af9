package storage

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/minio/minio-go/v7"
	"golang.org/x/sync/errgroup"
)

const (
	blockSize = 64 << 10
	// firstPartSize is S3's least. It doubles every 1,000 parts, since S3 takes only 10,000.
	firstPartSize = 5 << 20
	abortTimeout  = 5 * time.Second
)

var blocks = sync.Pool{New: func() any { return new([blockSize]byte) }}

// A part is the body of one request, in pooled blocks.
type part struct {
	blocks net.Buffers
	size   int64
	sends  int
}

func (p *part) append(data []byte) int {
	if p.size%blockSize == 0 {
		p.blocks = append(p.blocks, blocks.Get().(*[blockSize]byte)[:0])
	}
	last := &p.blocks[len(p.blocks)-1]
	n := min(len(data), blockSize-len(*last))
	*last = append(*last, data[:n]...)
	p.size += int64(n)
	return n
}

func (p *part) reader() io.Reader {
	p.sends++
	unread := slices.Clone(p.blocks)
	return &unread
}

// release recycles the blocks, unless net/http may still be reading them for a request that failed.
func (p *part) release(outcome error) {
	if outcome == nil && p.sends <= 1 {
		for _, block := range p.blocks {
			blocks.Put((*[blockSize]byte)(block[:blockSize]))
		}
	}
	*p = part{}
}

// An upload is an object being written: one PUT if it is small, or else parts, each sent while the next fills.
type upload struct {
	object
	cancel  context.CancelFunc
	filling *part
	size    int64
	parts   int
	done    bool
	err     error

	sending errgroup.Group // its goroutine owns the fields below
	id      string
	sent    []minio.CompletePart
}

func (o objects) create(name string) (FileWriter, error) {
	u := &upload{object: o.at(name), filling: &part{}}
	u.ctx, u.cancel = context.WithCancel(o.ctx)
	return u, nil
}

func (u *upload) Write(p []byte) (n int, err error) {
	if u.done {
		return 0, fs.ErrClosed
	}
	for n < len(p) && u.err == nil {
		if u.filling.size == firstPartSize<<(u.parts/1000) {
			u.sendPart()
		}
		n += u.filling.append(p[n:])
	}
	u.size += int64(n)
	return n, u.err
}

func (u *upload) ReadFrom(r io.Reader) (int64, error) { return io.Copy(struct{ io.Writer }{u}, r) }

// putOptions leaves the payload unsigned, which spares a SHA-256 of every byte.
func (c *client) putOptions() minio.PutObjectOptions {
	return minio.PutObjectOptions{DisableContentSha256: true, ServerSideEncryption: c.encryption}
}

func (u *upload) sendPart() {
	if u.err = u.sending.Wait(); u.err != nil {
		return
	}
	full := u.filling
	u.filling = &part{}
	u.parts++
	u.sending.Go(func() error {
		err := u.do("upload", func(c *client) (err error) {
			if u.id == "" {
				if u.id, err = c.NewMultipartUpload(u.ctx, u.bucket, u.key, c.putOptions()); err != nil {
					return err
				}
			}
			number := len(u.sent) + 1
			stored, err := c.PutObjectPart(u.ctx, u.bucket, u.key, u.id, number, full.reader(), full.size,
				minio.PutObjectPartOptions{DisableContentSha256: true})
			if err == nil {
				u.sent = append(u.sent, minio.CompletePart{PartNumber: number, ETag: stored.ETag})
			}
			return err
		})
		full.release(err)
		return err
	})
}

func (u *upload) Close() error {
	if u.done {
		return u.err
	}
	if u.err == nil {
		u.err = u.finish()
	}
	if u.err != nil {
		_ = u.Abort()
	}
	u.done = true
	u.cancel()
	return u.err
}

func (u *upload) finish() error {
	if u.parts == 0 {
		err := u.do("upload", func(c *client) error {
			_, err := c.PutObject(u.ctx, u.bucket, u.key, u.filling.reader(), u.filling.size, "", "", c.putOptions())
			return err
		})
		u.filling.release(err)
		return err
	}
	u.sendPart()
	if err := u.sending.Wait(); err != nil {
		return err
	}
	return u.do("finish uploading", func(c *client) error {
		_, err := c.CompleteMultipartUpload(u.ctx, u.bucket, u.key, u.id, u.sent, minio.PutObjectOptions{})
		if response(err).Code != "NoSuchUpload" {
			return err
		}
		// An earlier attempt may have landed and lost its reply.
		body, info, checkErr := u.get(c, 0, 1)
		if checkErr != nil {
			return checkErr
		}
		_ = body.Close()
		if info.size != u.size {
			return err
		}
		return nil
	})
}

func (u *upload) Abort() error {
	if u.done {
		return nil
	}
	u.done = true
	if u.err == nil {
		u.err = fs.ErrClosed
	}
	u.cancel()
	_ = u.sending.Wait()
	u.filling.release(nil)
	if u.id == "" {
		return nil
	}
	ctx, cancel := context.WithTimeoutCause(context.WithoutCancel(u.ctx), abortTimeout, errors.New("the store does not answer"))
	defer cancel()
	return u.store.do(ctx, "abort the upload of "+u.location, func(c *client) error {
		err := c.AbortMultipartUpload(ctx, u.bucket, u.key, u.id)
		if response(err).Code == "NoSuchUpload" {
			return nil
		}
		return err
	})
}
