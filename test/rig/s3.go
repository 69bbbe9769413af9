package rig

import (
	"bytes"
	"crypto/sha256"
	"io"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"

	"github.com/ingest-dev/ingest/storage"
)

// The bucket that every S3 has, and the dummy keys that every Command has.
const (
	Bucket    = "lake"
	AccessKey = "rig-access-key"
	SecretKey = "rig-secret-key"
)

// An S3 is an object store in memory, which records what was overwritten and deleted.
type S3 struct {
	URL string
	t   testing.TB

	mu                   sync.Mutex
	written              map[string][sha256.Size]byte
	overwritten, deleted []string
}

// NewS3 starts a store that has the Bucket.
func NewS3(t testing.TB) *S3 {
	t.Helper()
	s := &S3{t: t, written: map[string][sha256.Size]byte{}}
	objects := recorder{s3mem.New(), s}
	check(t, objects.CreateBucket(Bucket))
	server := httptest.NewServer(gofakes3.New(objects, gofakes3.WithTimeSkewLimit(0)).Server())
	t.Cleanup(server.Close)
	s.URL = server.URL
	return s
}

// S3Properties reach the store, or the proxy, at endpoint.
func S3Properties(endpoint string) map[string]string {
	return map[string]string{"s3.endpoint": endpoint, "s3.access-key-id": AccessKey, "s3.secret-access-key": SecretKey}
}

// FS reaches the store's objects directly.
func (s *S3) FS() storage.FS { return storage.NewStore(S3Properties(s.URL), nil).FS(s.t.Context()) }

// Put stores an object in the Bucket, and returns its location.
func (s *S3) Put(key, content string) string {
	s.t.Helper()
	location := "s3://" + Bucket + "/" + key
	check(s.t, s.FS().WriteFile(location, []byte(content)))
	return location
}

// Overwritten lists the locations that were written again with other bytes. A repeated upload is not one.
func (s *S3) Overwritten() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.overwritten)
}

// Deleted lists the locations for which a DELETE arrived.
func (s *S3) Deleted() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.deleted)
}

type recorder struct {
	gofakes3.Backend
	s *S3
}

func (r recorder) PutObject(bucket, key string, meta map[string]string, input io.Reader, size int64, conditions *gofakes3.PutConditions) (gofakes3.PutObjectResult, error) {
	content, err := gofakes3.ReadAll(input, size)
	if err != nil {
		return gofakes3.PutObjectResult{}, err
	}
	result, err := r.Backend.PutObject(bucket, key, meta, bytes.NewReader(content), size, conditions)
	if err != nil {
		return result, err
	}
	location, sum := "s3://"+bucket+"/"+key, sha256.Sum256(content)
	r.s.mu.Lock()
	defer r.s.mu.Unlock()
	if before, found := r.s.written[location]; found && before != sum {
		r.s.overwritten = append(r.s.overwritten, location)
	}
	r.s.written[location] = sum
	return result, nil
}

func (r recorder) DeleteObject(bucket, key string) (gofakes3.ObjectDeleteResult, error) {
	r.noteDeleted(bucket, key)
	return r.Backend.DeleteObject(bucket, key)
}

func (r recorder) DeleteMulti(bucket string, keys ...string) (gofakes3.MultiDeleteResult, error) {
	r.noteDeleted(bucket, keys...)
	return r.Backend.DeleteMulti(bucket, keys...)
}

func (r recorder) noteDeleted(bucket string, keys ...string) {
	r.s.mu.Lock()
	defer r.s.mu.Unlock()
	for _, key := range keys {
		r.s.deleted = append(r.s.deleted, "s3://"+bucket+"/"+key)
	}
}
