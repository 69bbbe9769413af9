package decode

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/ingest-dev/ingest/internal/retry"
)

// decodeThrough decodes two messages of the schema "long" with a registry that is the handler.
func decodeThrough(ctx context.Context, t *testing.T, user, userInfo string, handler http.HandlerFunc) (*harvest, error) {
	t.Helper()
	server := httptest.NewServer(handler)
	defer server.Close()
	registry, err := NewRegistry(strings.Replace(server.URL, "//", "//"+user, 1), userInfo)
	if err != nil {
		t.Fatal(err)
	}
	h := &harvest{}
	d := decoderFor(t, numbered(optionalField("value", prim.Int64)), Options{Registry: registry})
	return h, d.Decode(ctx, topicChunk(framed(1, []byte{2}), framed(1, []byte{4})), h.emit)
}

func serveLong(w http.ResponseWriter) { _, _ = fmt.Fprint(w, `{"schema":"\"long\""}`) }

func TestRegistryOutageIsWaitedOut(t *testing.T) {
	var requests atomic.Int32
	got, err := decodeThrough(t.Context(), t, "", "", func(w http.ResponseWriter, _ *http.Request) {
		switch requests.Add(1) {
		case 1:
			w.WriteHeader(http.StatusServiceUnavailable)
		case 2:
			panic(http.ErrAbortHandler)
		default:
			serveLong(w)
		}
	})
	if got.expect(t, []string{`{"value":1}`, `{"value":2}`}); err != nil || requests.Load() != 3 {
		t.Errorf("%d requests and the error %v, want 3 and none", requests.Load(), err)
	}
}

func TestASchemaThatIsStillSpreadingMakesNoRejects(t *testing.T) {
	var requests atomic.Int32
	got, err := decodeThrough(t.Context(), t, "", "", func(w http.ResponseWriter, _ *http.Request) {
		if requests.Add(1) == 1 {
			http.Error(w, `{"error_code":40403,"message":"Schema not found"}`, http.StatusNotFound)
			return
		}
		serveLong(w)
	})
	if got.expect(t, []string{`{"value":1}`, `{"value":2}`}); err != nil {
		t.Error(err)
	}
}

func TestAMessageOfBytesHasNoLength(t *testing.T) {
	consume(t, numbered(optionalField("value", prim.String)), knowing(t, `"bytes"`), topicChunk(framed(1, []byte("raw")))).
		expect(t, []string{`{"value":"raw"}`})
}

func TestOnlyTheRegistrysOwnWordMakesRejects(t *testing.T) {
	var requests atomic.Int32
	got, err := decodeThrough(t.Context(), t, "", "", func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		http.Error(w, `{"error_code":40403,"message":"Schema not found"}`, http.StatusNotFound)
	})
	if got.expect(t, nil, "does not have it", "does not have it"); err != nil || requests.Load() != 2 {
		t.Errorf("%d requests and the error %v, want 2 and none", requests.Load(), err)
	}
	for status, phrase := range map[int]string{404: "--schema-registry", 401: "password", 500: "gave up", 200: "fetch schema 1"} {
		got, err := decodeThrough(retry.WithPatience(t.Context(), time.Millisecond), t, "me:hunter2@", "", func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, "no entry for me:hunter2", status)
		})
		if got.expect(t, nil); err == nil || !strings.Contains(err.Error(), phrase) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("status %d gave %v, want %q and no password", status, err, phrase)
		}
	}
}

func TestRegistryTakesCredentialsFromEitherPlace(t *testing.T) {
	for user, userInfo := range map[string]string{"me:a%2Fb:c@": "", "": "me:a/b:c", "old:old@": "me:a/b:c"} {
		got, err := decodeThrough(t.Context(), t, user, userInfo, func(w http.ResponseWriter, r *http.Request) {
			if name, password, _ := r.BasicAuth(); name != "me" || password != "a/b:c" {
				w.WriteHeader(http.StatusUnauthorized)
			}
			serveLong(w)
		})
		if err != nil || len(got.rows) != 2 {
			t.Errorf("%q and %q gave %d rows and %v", user, userInfo, len(got.rows), err)
		}
	}
}

func TestBadRegistryAddressIsRefusedWithoutItsPassword(t *testing.T) {
	for _, address := range []string{"me:hunter2@localhost", "http://me:hunter2/x@localhost", "http://me:12/hunter2@localhost", "http://me:1,hunter2@localhost"} {
		if _, err := NewRegistry(address, ""); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s gave %v", address, err)
		}
	}
}

func TestRegistryFollowsReferences(t *testing.T) {
	refer := func(numbers ...int) (refs []sr.SchemaReference) {
		for _, n := range numbers {
			refs = append(refs, sr.SchemaReference{Name: fmt.Sprint("n", n), Subject: fmt.Sprint("s", n), Version: 1})
		}
		return refs
	}
	registry := registryOf(t,
		sr.Schema{Schema: `{"type":"enum","name":"a.Colour","symbols":["RED","BLUE"]}`},
		sr.Schema{Schema: `{"type":"record","name":"a.Car","fields":[{"name":"paint","type":"Colour"}]}`, References: refer(1)},
		sr.Schema{Schema: `{"type":"record","name":"b.Sale","fields":[{"name":"car","type":"a.Car"},{"name":"bow","type":"a.Colour"}]}`, References: refer(2, 1)},
		sr.Schema{Schema: `["a.Car","b.Sale"]`, References: refer(2, 3)},
		sr.Schema{Schema: `syntax = "proto3";`, Type: sr.TypeProtobuf})
	consume(t, nil, Options{Registry: registry}, topicChunk(framed(3, []byte{2, 0}), framed(5, []byte{0}))).
		expect(t, []string{`{"car":{"paint":"BLUE"},"bow":"RED"}`}, "Protobuf, which is not supported")
	consume(t, nil, Options{Registry: registry}, topicChunk(framed(4, []byte{0, 2}), framed(4, []byte{2, 0, 2}))).
		expect(t, []string{`{"Car":{"paint":"BLUE"},"Sale":null}`, `{"Car":null,"Sale":{"car":{"paint":"RED"},"bow":"BLUE"}}`})
}
