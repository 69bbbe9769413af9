package decode

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/ingest-dev/ingest/internal/retry"
	"github.com/ingest-dev/ingest/stream"
)

const (
	// An id that the registry does not know is asked for again after forgetUnknown. Up to
	// maxUnknown are remembered, as any binary message may look like one.
	forgetUnknown = time.Minute
	maxUnknown    = 1 << 12
	maxReferences = 1000
	// A schema that was just registered gets spreadTime to reach the registry's other nodes.
	spreadTime = time.Second
)

// A Registry fetches writer schemas from a Confluent-compatible schema registry, each one once.
//
// Only the registry's own word that a schema does not exist makes rejects. An outage is waited
// out, and any other answer, such as a refused password, ends the run.
type Registry struct {
	client *sr.Client
	// address has no credentials in it.
	address string

	// fetching is held during a request, so that an outage is waited out, and logged, once.
	fetching chan struct{}
	known    sync.Map // id to *writerSchema
	unknown  map[uint32]time.Time
	// waitedInVain is when spreadTime last did not help. It is then not given for a while.
	waitedInVain time.Time
}

// NewRegistry takes one URL, or several with commas between them. userInfo is USER:PASSWORD for
// basic authentication; if it is empty, that of the URL is used. It makes no request.
func NewRegistry(address, userInfo string) (*Registry, error) {
	var urls []string
	for part := range strings.SplitSeq(address, ",") {
		u, err := url.Parse(strings.TrimSpace(part))
		// An unescaped password can end up in any part of the URL, so none of it is shown.
		if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" ||
			strings.Contains(u.EscapedPath(), "@") || u.RawQuery != "" || u.Fragment != "" {
			return nil, stream.Usagef("--schema-registry is not a URL such as https://USER:PASSWORD@HOST:8081; " +
				"percent-encode any / ? # or , in the password")
		}
		if password, _ := u.User.Password(); u.User != nil && userInfo == "" {
			userInfo = u.User.Username() + ":" + password
		}
		u.User = nil
		urls = append(urls, strings.TrimRight(u.String(), "/"))
	}
	opts := []sr.ClientOpt{sr.URLs(urls...), sr.UserAgent("ingest"), sr.HTTPClient(&http.Client{Timeout: 30 * time.Second})}
	if userInfo != "" {
		user, password, ok := strings.Cut(userInfo, ":")
		if !ok {
			return nil, stream.Usagef("the schema registry's user info has no colon; give it as USER:PASSWORD")
		}
		opts = append(opts, sr.BasicAuth(user, password))
	}
	client, err := sr.NewClient(opts...)
	if err != nil {
		return nil, fmt.Errorf("prepare the schema registry's client: %w", err)
	}
	return &Registry{
		client: client, address: strings.Join(urls, ","),
		fetching: make(chan struct{}, 1), unknown: map[uint32]time.Time{},
	}, nil
}

// A writerSchema is a schema of the registry.
type writerSchema struct {
	typ  *writerType
	avro bool
	// bad, if set, is the reason to reject the messages that name this schema.
	bad error
}

// schema finds the schema of an id. An error ends the run.
func (r *Registry) schema(ctx context.Context, id uint32) (*writerSchema, error) {
	if s, ok := r.known.Load(id); ok {
		return s.(*writerSchema), nil
	}
	select {
	case r.fetching <- struct{}{}:
		defer func() { <-r.fetching }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if s, ok := r.known.Load(id); ok {
		return s.(*writerSchema), nil
	}
	if time.Since(r.unknown[id]) > forgetUnknown {
		s, err := r.fetch(ctx, id)
		if isUnknownSchema(err) && time.Since(r.waitedInVain) > forgetUnknown {
			if err := retry.Sleep(ctx, spreadTime); err != nil {
				return nil, err
			}
			if s, err = r.fetch(ctx, id); err != nil {
				r.waitedInVain = time.Now()
			}
		}
		if err == nil {
			r.known.Store(id, s)
		}
		if !isUnknownSchema(err) {
			return s, err
		}
		if len(r.unknown) >= maxUnknown {
			clear(r.unknown)
		}
		r.unknown[id] = time.Now()
	}
	return &writerSchema{bad: fmt.Errorf("the message names schema %d, but the registry at %s does not have it, "+
		"or one that it refers to; check --schema-registry", id, r.address)}, nil
}

func (r *Registry) fetch(ctx context.Context, id uint32) (*writerSchema, error) {
	var main sr.Schema
	var referred []namedSchema
	what := fmt.Sprintf("fetch schema %d from the registry at %s", id, r.address)
	err := retry.Do(ctx, what, isOutage, func() (err error) {
		if main, err = r.client.SchemaByID(ctx, int(id)); err == nil && main.Type != sr.TypeProtobuf {
			referred, err = r.references(ctx, nil, main, map[sr.SchemaReference]bool{})
		}
		if err == nil && main.Schema == "" {
			return errors.New("the answer holds no schema; check --schema-registry")
		}
		return explainAnswer(err)
	})
	if err != nil {
		return nil, err
	}
	s := &writerSchema{avro: main.Type == sr.TypeAvro}
	switch main.Type {
	case sr.TypeAvro:
		s.typ, err = parseAvroSchema(main.Schema, referred)
	case sr.TypeJSON:
		s.typ, err = parseJSONSchema(main.Schema, referred)
	default:
		err = errors.New("it is Protobuf, which is not supported; produce Avro, JSON Schema or plain JSON")
	}
	if err != nil {
		s.bad = fmt.Errorf("cannot read messages of schema %d: %w", id, err)
	}
	return s, nil
}

// A namedSchema is a schema that another refers to by that name.
type namedSchema struct{ name, text string }

// references appends the schemas that s refers to, each after those that it refers to itself.
func (r *Registry) references(ctx context.Context, found []namedSchema, s sr.Schema, seen map[sr.SchemaReference]bool) ([]namedSchema, error) {
	for _, ref := range s.References {
		if seen[ref] {
			continue
		}
		if seen[ref] = true; len(seen) > maxReferences {
			return nil, fmt.Errorf("it refers to more than the limit of %d schemas", maxReferences)
		}
		// Old messages outlive a soft delete of their schema's parts.
		next, err := r.client.SchemaByVersion(sr.WithParams(ctx, sr.ShowDeleted), ref.Subject, ref.Version)
		if err == nil {
			found, err = r.references(ctx, found, next.Schema, seen)
		}
		if err != nil {
			return nil, err
		}
		found = append(found, namedSchema{ref.Name, next.Schema.Schema})
	}
	return found, nil
}

// A registryAnswer is a failed response without its body, in which a proxy may echo the request.
type registryAnswer struct{ status, code int }

func explainAnswer(err error) error {
	if response, ok := errors.AsType[*sr.ResponseError](err); ok {
		return registryAnswer{response.StatusCode, response.ErrorCode}
	}
	return err
}

func (a registryAnswer) Error() string {
	text := fmt.Sprintf("it answered %d %s", a.status, http.StatusText(a.status))
	switch {
	case a.status == http.StatusUnauthorized || a.status == http.StatusForbidden:
		return text + "; check the user and password, given as https://USER:PASSWORD@HOST in --schema-registry"
	case !isOutage(a):
		return text + "; check that --schema-registry is the root of a Confluent-compatible API"
	}
	return text
}

// isUnknownSchema tells the registry's own 404 from that of a wrong address.
func isUnknownSchema(err error) bool {
	const noSubject, noVersion, noSchema = 40401, 40402, 40403
	a, ok := errors.AsType[registryAnswer](err)
	return ok && (a.code == noSubject || a.code == noVersion || a.code == noSchema)
}

func isOutage(err error) bool {
	if a, ok := errors.AsType[registryAnswer](err); ok {
		return a.status >= 500 || a.status == http.StatusTooManyRequests || a.status == http.StatusRequestTimeout
	}
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted || errors.Is(err, http.ErrSchemeMismatch) {
		return false
	}
	_, broken := errors.AsType[net.Error](err)
	return broken || errors.Is(err, io.ErrUnexpectedEOF)
}
