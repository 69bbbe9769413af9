package storage_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	iceio "github.com/apache/iceberg-go/io"

	"github.com/ingest-dev/ingest/internal/retry"
	"github.com/ingest-dev/ingest/storage"
	"github.com/ingest-dev/ingest/stream"
	"github.com/ingest-dev/ingest/test/must"
	"github.com/ingest-dev/ingest/test/rig"
)

func TestMain(m *testing.M) {
	if err := os.Setenv("AWS_EC2_METADATA_DISABLED", "true"); err != nil {
		panic(err)
	}
	slog.SetDefault(slog.New(slog.DiscardHandler))
	m.Run()
}

const object = "s3://" + rig.Bucket + "/object"

func noise(size int) []byte {
	content := make([]byte, size)
	must.Get(rand.NewChaCha8([32]byte{}).Read(content))
	return content
}

// proxied returns a store's files as seen through a proxy.
func proxied(t *testing.T, ctx context.Context) (*rig.S3, *rig.Proxy, storage.FS) {
	s3 := rig.NewS3(t)
	proxy := rig.NewProxy(t, s3.URL)
	props := rig.S3Properties(proxy.URL)
	props["s3.request-timeout"] = "2"
	return s3, proxy, must.Get(storage.Open(ctx, object, props))
}

func onBoth(t *testing.T, test func(t *testing.T, files storage.FS, root string)) {
	t.Run("disk", func(t *testing.T) { test(t, must.Get(storage.Open(t.Context(), "", nil)), "file://"+t.TempDir()) })
	t.Run("s3", func(t *testing.T) { test(t, rig.NewS3(t).FS(), "s3://"+rig.Bucket) })
}

func TestFilesOfEverySizeReadBack(t *testing.T) {
	onBoth(t, func(t *testing.T, files storage.FS, root string) {
		for _, size := range []int{0, 1, 128 << 10, 128<<10 + 1, 5 << 20, 5<<20 + 1, 10 << 20} {
			name, content := fmt.Sprintf("%s/a b/x=%%2F#?+é/%d", root, size), noise(size)
			must.Equal(t, files.WriteFile(name, content), nil)
			must.Equal(t, bytes.Equal(must.Get(files.ReadFile(name)), content), true)
			file := must.Get(files.Open(name))
			tail := make([]byte, 10)
			n, err := file.ReadAt(tail, int64(max(0, size-4)))
			must.Equal(t, bytes.Equal(tail[:n], content[max(0, size-4):]) && err == io.EOF, true)
			_, err = file.ReadAt(tail, int64(size+5))
			must.Equal(t, err, io.EOF)
			must.Get(file.Seek(int64(-size/2), io.SeekEnd))
			must.Equal(t, bytes.Equal(must.Get(io.ReadAll(file)), content[size-size/2:]), true)
			must.Equal(t, errors.Join(file.Close(), files.Remove(name)), nil)
			_, err = files.Open(name)
			must.Equal(t, errors.Is(err, fs.ErrNotExist), true)
		}
	})
}

func TestAFileKeepsTheContractOfAReader(t *testing.T) {
	onBoth(t, func(t *testing.T, files storage.FS, root string) {
		must.Equal(t, files.WriteFile(root+"/a", noise(1000)), nil)
		file := must.Get(files.Open(root + "/a"))
		must.Equal(t, errors.Join(iotest.TestReader(file, noise(1000)), file.Close()), nil)
	})
}

func TestAnAbortedFileLeavesNothing(t *testing.T) {
	onBoth(t, func(t *testing.T, files storage.FS, root string) {
		w := must.Get(files.Create(root + "/a")).(storage.FileWriter)
		must.Get(w.Write(noise(11 << 20)))
		must.Equal(t, w.Abort(), nil)
		must.Equal(t, errors.Is(w.Close(), fs.ErrClosed), true)
		_, err := files.Open(root + "/a")
		must.Equal(t, errors.Is(err, fs.ErrNotExist), true)
	})
}

func TestAFileOnDiskIsNeverReplaced(t *testing.T) {
	name := filepath.Join(t.TempDir(), "a")
	files := must.Get(iceio.LoadFS(t.Context(), nil, "file:"+name)).(storage.FS)
	must.Equal(t, files.WriteFile("file:"+name, []byte("first")), nil)
	must.Equal(t, errors.Is(files.WriteFile("file://"+name, []byte("second")), fs.ErrExist), true)
	must.Equal(t, string(must.Get(files.ReadFile(name))), "first")
}

func walk(files storage.FS, root string) (names []string, err error) {
	err = files.WalkDir(root, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			names = append(names, filepath.Base(name))
		}
		return err
	})
	return names, err
}

func TestAWalkStaysInItsFolder(t *testing.T) {
	onBoth(t, func(t *testing.T, files storage.FS, root string) {
		for _, name := range []string{"events/a b+c", "events/deep/d", "events_2/e"} {
			must.Equal(t, files.WriteFile(root+"/"+name, []byte("x")), nil)
		}
		must.Equal(t, fmt.Sprint(must.Get(walk(files, root+"/events"))), "[a b+c d]")
	})
}

func TestABrokenListingGoesOnWhereItStopped(t *testing.T) {
	s3, proxy, files := proxied(t, t.Context())
	for i := range 1100 {
		s3.Put(fmt.Sprintf("many/%04d", i), "x")
	}
	cut := proxy.Add(rig.Rule{Skip: 1, Times: 1, Fault: rig.CutHalf})
	empty := proxy.Add(rig.Rule{Skip: 1, Times: 1, Fault: rig.CutAt(func([]byte) int { return 0 })})
	names := must.Get(walk(files, "s3://"+rig.Bucket+"/many"))
	must.Equal(t, fmt.Sprint(len(names), cut.Fired(), empty.Fired(), names[1099]), fmt.Sprint(1100, 1, 1, "1099"))
}

var atANewline = rig.CutAt(func(body []byte) int { return bytes.IndexByte(body, '\n') + 1 })

func TestACutDownloadIsResumed(t *testing.T) {
	s3, proxy, files := proxied(t, t.Context())
	lines := rig.Lines(0, 10_000)
	s3.Put("object", lines)
	requests := 0
	cuts := proxy.Add(rig.Rule{Fault: atANewline, Match: func(*rig.Exchange) bool { requests++; return requests%2 == 1 }})
	file := must.Get(files.Open(object))
	must.Equal(t, string(must.Get(io.ReadAll(file))) == lines, true)
	middle := make([]byte, 1000)
	must.Get(file.ReadAt(middle, 300_000))
	must.Equal(t, string(middle), lines[300_000:301_000])
	must.Equal(t, cuts.Fired(), 3)
}

func TestACutDownloadNeverLooksLikeTheEnd(t *testing.T) {
	shortened := rig.Falsify(func(r *rig.Reply) { r.Body = r.Body[:bytes.IndexByte(r.Body, '\n')+1] })
	for _, fault := range []rig.Fault{atANewline, shortened, rig.Drop} {
		for skip := range 2 {
			s3, proxy, files := proxied(t, retry.WithPatience(t.Context(), 0))
			s3.Put("object", rig.Lines(0, 10_000))
			proxy.Add(rig.Rule{Skip: skip, Fault: fault})
			file, err := files.Open(object)
			if err == nil {
				_, err = io.ReadAll(file)
			}
			if err == nil || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
				t.Errorf("after %d good replies: %v", skip, err)
			}
		}
	}
}

func TestAnObjectReplacedDuringAReadIsNotMixed(t *testing.T) {
	s3 := rig.NewS3(t)
	file := must.Get(s3.FS().Open(s3.Put("object", strings.Repeat("a", 1<<20))))
	s3.Put("object", strings.Repeat("b", 1<<20))
	_, err := io.ReadAll(file)
	must.Equal(t, errors.Is(err, storage.ErrChanged), true)
}

func TestAnUploadSurvivesAFaultAtEachRequest(t *testing.T) {
	content := noise(5<<20 + 1) // begin, two parts, complete
	for name, fault := range map[string]rig.Fault{"dropped": rig.Drop, "reply lost": rig.LoseReply, "slow down": rig.FailS3(503, "SlowDown"), "cut": rig.CutHalf} {
		for skip := range 4 {
			t.Run(fmt.Sprint(name, " ", skip), func(t *testing.T) {
				s3, proxy, files := proxied(t, t.Context())
				proxy.Add(rig.Rule{Skip: skip, Times: 1, Fault: fault})
				must.Equal(t, files.WriteFile(object, content), nil)
				must.Equal(t, bytes.Equal(must.Get(s3.FS().ReadFile(object)), content), true)
				must.Equal(t, fmt.Sprint(proxy.Fired(), s3.Overwritten()), "1 []")
			})
		}
	}
}

func TestAnUploadThatFailsUnderStatus200IsFinishedAgain(t *testing.T) {
	s3, proxy, files := proxied(t, t.Context())
	for _, fault := range []rig.Fault{rig.FailS3(200, "InternalError"), rig.FailS3(200, "ServiceUnavailable"), rig.Answer(200, " \n")} {
		proxy.Add(rig.Rule{Match: rig.Requests("POST", "uploadId"), Times: 1, Fault: fault})
	}
	content := noise(5<<20 + 1)
	must.Equal(t, files.WriteFile(object, content), nil)
	must.Equal(t, bytes.Equal(must.Get(s3.FS().ReadFile(object)), content), true)
	must.Equal(t, proxy.Fired(), 3)
}

func TestASilentStoreIsAskedAgain(t *testing.T) {
	t.Parallel()
	_, proxy, files := proxied(t, t.Context())
	proxy.Add(rig.Rule{Times: 1, Fault: rig.Silence})
	must.Equal(t, files.WriteFile(object, []byte("x")), nil)
	must.Equal(t, proxy.Fired(), 1)
}

func TestARotatedCredentialsFileIsReadAgain(t *testing.T) {
	folder := t.TempDir()
	for _, name := range []string{"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_PROFILE"} {
		t.Setenv(name, "")
	}
	t.Setenv("AWS_CONFIG_FILE", folder+"/config")
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", folder+"/credentials")
	proxy := rig.NewProxy(t, rig.NewS3(t).URL)
	files := must.Get(storage.Open(t.Context(), object, map[string]string{"s3.endpoint": proxy.URL}))
	for _, key := range []string{"first", "second"} {
		must.Equal(t, os.WriteFile(folder+"/credentials", []byte("[default]\naws_access_key_id="+key+"\naws_secret_access_key=x\n"), 0o600), nil)
		proxy.Heal()
		proxy.Add(rig.Rule{Fault: rig.FailS3(403, "InvalidAccessKeyId"), Match: func(x *rig.Exchange) bool {
			return !strings.Contains(x.Header.Get("Authorization"), "Credential="+key)
		}})
		must.Equal(t, files.WriteFile(object+key, []byte("x")), nil)
	}
	must.Equal(t, proxy.Fired(), 1)

	must.Equal(t, os.Remove(folder+"/credentials"), nil)
	proxy.Add(rig.Rule{Fault: rig.FailS3(403, "InvalidAccessKeyId")})
	hasty := must.Get(storage.Open(retry.WithPatience(t.Context(), 0), object, map[string]string{"s3.endpoint": proxy.URL}))
	must.Equal(t, storage.IsOutage(hasty.Remove(object)), true)
}

func TestExpiredCredentialsAreRenewedForADownload(t *testing.T) {
	s3 := rig.NewS3(t)
	proxy := rig.NewProxy(t, s3.URL)
	fresh := rig.S3Properties(proxy.URL)
	fresh["s3.session-token"] = "fresh"
	store := storage.NewStore(rig.S3Properties(proxy.URL), func(context.Context) (map[string]string, error) { return fresh, nil })
	file := must.Get(store.FS(retry.WithPatience(t.Context(), time.Second)).Open(s3.Put("object", string(noise(1<<20)))))
	proxy.Add(rig.Rule{Fault: rig.FailS3(400, "ExpiredToken"), Match: func(x *rig.Exchange) bool { return x.Header.Get("X-Amz-Security-Token") != "fresh" }})
	must.Equal(t, bytes.Equal(must.Get(io.ReadAll(file)), noise(1<<20)), true)
	must.Equal(t, proxy.Fired(), 1)
}

func TestMistakesNameTheNextStep(t *testing.T) {
	_, proxy, files := proxied(t, t.Context())
	must.Say(t, files.WriteFile("s3://absent/a", nil), "create the bucket")
	proxy.Add(rig.Rule{Times: 1, Fault: rig.Answer(400, "<Error><Code>AuthorizationHeaderMalformed</Code><Region>eu-west-1</Region></Error>")})
	must.Say(t, files.WriteFile(object, nil), "s3.region=eu-west-1")
	proxy.Add(rig.Rule{Fault: rig.FailS3(403, "AccessDenied")})
	must.Say(t, files.WriteFile(object, nil), "check the credentials")

	_, unsupported := storage.Open(t.Context(), "gs://bucket", nil)
	withBucket := must.Get(storage.Open(t.Context(), object, rig.S3Properties(proxy.URL+"/bucket"))).Remove(object)
	for _, err := range []error{unsupported, withBucket} {
		_, usage := errors.AsType[stream.UsageError](err)
		must.Equal(t, usage, true)
	}
}
