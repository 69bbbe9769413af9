package storage

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
)

// objects is the S3 backend.
type objects struct {
	ctx   context.Context
	store *Store
}

// An object is one S3 location.
type object struct {
	objects
	location, bucket, key string
}

// at splits a location by hand: keys hold #, ? and % as they are.
func (o objects) at(location string) object {
	_, rest, _ := strings.Cut(location, "://")
	bucket, key, _ := strings.Cut(rest, "/")
	return object{o, location, bucket, key}
}

func (o object) do(verb string, request func(*client) error) error {
	return o.store.do(o.ctx, verb+" "+o.location, request)
}

func (o objects) remove(name string) error {
	target := o.at(name)
	return target.do("delete", func(c *client) error {
		return c.RemoveObject(o.ctx, target.bucket, target.key, minio.RemoveObjectOptions{})
	})
}

func (o objects) walk(root string, fn fs.WalkDirFunc) error {
	// The final slash keeps events_2 out of a listing of events.
	folder := o.at(strings.TrimSuffix(root, "/") + "/")
	base := strings.TrimSuffix(folder.location, folder.key)
	var last, skipped string
	var stop error
	err := folder.do("list", func(c *client) error {
		options := minio.ListObjectsOptions{Prefix: folder.key, Recursive: true, StartAfter: last}
		for entry := range c.ListObjectsIter(o.ctx, folder.bucket, options) {
			if entry.Err != nil {
				return entry.Err
			}
			last = entry.Key
			if strings.HasSuffix(last, "/") || skipped != "" && strings.HasPrefix(last, skipped) {
				continue
			}
			info := objectInfo{last, entry.ETag, entry.Size, entry.LastModified}
			stop = fn(base+last, fs.FileInfoToDirEntry(info), nil)
			if errors.Is(stop, fs.SkipDir) && strings.Contains(last, "/") {
				skipped, stop = last[:strings.LastIndex(last, "/")+1], nil
			}
			if stop != nil {
				return nil
			}
		}
		return o.ctx.Err() // the iterator ends in silence when its context does
	})
	if errors.Is(stop, fs.SkipAll) || errors.Is(stop, fs.SkipDir) {
		return nil
	}
	return errors.Join(err, stop)
}

type objectInfo struct {
	key, etag string
	size      int64
	modified  time.Time
}

func (i objectInfo) Name() string       { return path.Base(i.key) }
func (i objectInfo) Size() int64        { return i.size }
func (i objectInfo) Mode() fs.FileMode  { return 0o444 }
func (i objectInfo) ModTime() time.Time { return i.modified }
func (i objectInfo) IsDir() bool        { return false }
func (i objectInfo) Sys() any           { return nil }
func (i objectInfo) ETag() string       { return i.etag }
