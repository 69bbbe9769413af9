package catalog

import (
	"context"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	icecat "github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"

	"github.com/ingest-dev/ingest/internal/loopback"
	"github.com/ingest-dev/ingest/internal/retry"
	"github.com/ingest-dev/ingest/storage"
	"github.com/ingest-dev/ingest/stream"
)

const (
	maxRequestSize = 16 << 20
	// storePatience is how long a request waits for S3, so that its client gets an answer.
	storePatience = 20 * time.Second
)

// Serve answers Iceberg's REST protocol from the embedded catalog until ctx ends, and then returns nil.
// With a token every request must bear it. Without one, l must listen on loopback.
func Serve(ctx context.Context, c *Catalog, l net.Listener, token string) error {
	defer func() { _ = l.Close() }()
	e, ok := c.backend.(*embedded)
	if !ok || c.readOnly {
		return stream.Usagef("only the embedded catalog can be served; leave --uri out")
	}
	if token == "" && !loopback.Names(l.Addr().String()) {
		return stream.Usagef("serving on %s needs a token, as other machines can reach it; give one, or listen on localhost", l.Addr())
	}
	web := &http.Server{
		Handler:           (&server{embedded: e, token: token}).routes(),
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: time.Minute, IdleTimeout: 10 * time.Minute,
	}
	failed := make(chan error, 1)
	go func() { failed <- web.Serve(l) }()
	select {
	case err := <-failed:
		return fmt.Errorf("serve on %s: %w", l.Addr(), err)
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	if web.Shutdown(grace) != nil {
		_ = web.Close()
	}
	return nil
}

type server struct {
	*embedded
	token     string
	endpoints []string
}

// A request is an HTTP request with the names in its path.
type request struct {
	*http.Request
	ctx           context.Context
	reply         http.Header
	namespace, id table.Identifier
}

// A handler returns the reply's body, or nil for none.
type handler func(request) (any, error)

func (s *server) routes() http.Handler {
	const namespace, tbl = "/namespaces/{namespace}", "/namespaces/{namespace}/tables/{table}"
	mux := http.NewServeMux()
	mux.Handle("GET /v1/config", s.handle(s.getConfig))
	mux.Handle("/", s.handle(func(request) (any, error) { return nil, errNoEndpoint }))
	for _, route := range []struct {
		method, path string
		handler      handler
	}{
		{"GET", "/namespaces", s.getNamespaces},
		{"POST", "/namespaces", s.postNamespace},
		{"GET", namespace, s.getNamespace},
		{"HEAD", namespace, s.headNamespace},
		{"DELETE", namespace, s.deleteNamespace},
		{"POST", namespace + "/properties", s.postNamespaceProperties},
		{"GET", namespace + "/tables", s.getTables},
		{"POST", namespace + "/tables", s.postTable},
		{"POST", namespace + "/register", s.postRegister},
		{"GET", tbl, s.getTable},
		{"HEAD", tbl, s.headTable},
		{"POST", tbl, s.postCommit},
		{"DELETE", tbl, s.deleteTable},
		{"POST", tbl + "/metrics", func(request) (any, error) { return nil, nil }},
		{"POST", "/tables/rename", s.postRename},
		{"POST", "/transactions/commit", s.postTransaction},
	} {
		mux.Handle(route.method+" /v1"+route.path, s.handle(route.handler))
		s.endpoints = append(s.endpoints, route.method+" /v1/{prefix}"+route.path)
	}
	return mux
}

func (s *server) handle(h handler) http.HandlerFunc {
	return func(w http.ResponseWriter, raw *http.Request) {
		raw.Body = http.MaxBytesReader(w, raw.Body, maxRequestSize)
		w.Header().Set("Content-Type", "application/json")
		// A commit that has begun is finished, even if its client has gone.
		r := request{Request: raw, reply: w.Header(), ctx: retry.WithPatience(context.WithoutCancel(raw.Context()), storePatience)}
		var body any
		err := s.admit(raw)
		if err == nil {
			err = r.readPath()
		}
		if err == nil {
			body, err = h(r)
		}
		switch {
		case errors.Is(err, errNotModified):
			w.WriteHeader(http.StatusNotModified)
		case err != nil:
			reply := explain(err)
			if reply.Error.Code >= http.StatusInternalServerError {
				slog.Error("a request failed", "method", raw.Method, "path", raw.URL.Path, "error", err)
			}
			w.WriteHeader(reply.Error.Code)
			_ = json.NewEncoder(w).Encode(reply)
		case body == nil:
			w.WriteHeader(http.StatusNoContent)
		default:
			_ = json.NewEncoder(w).Encode(body)
		}
	}
}

// admit checks the token. Without one it keeps out web pages, which can reach loopback too: their
// requests name an Origin, or a Host of their own that was made to resolve here.
func (s *server) admit(r *http.Request) error {
	if s.token != "" {
		scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		if !strings.EqualFold(scheme, "Bearer") || subtle.ConstantTimeCompare([]byte(given), []byte(s.token)) != 1 {
			return errNoToken
		}
		return nil
	}
	site := r.Header.Get("Sec-Fetch-Site")
	if !loopback.Names(r.Host) || r.Header.Get("Origin") != "" || site != "" && site != "none" {
		return fmt.Errorf("%w: without a token, this catalog answers only programs that call it as localhost", errForbidden)
	}
	return nil
}

func (r *request) readPath() error {
	// Iceberg's Java client writes a space as +, and other clients write + as %2B.
	segments := strings.Split(r.URL.EscapedPath(), "/")
	if r.PathValue("namespace") == "" {
		return nil
	}
	namespace, _ := url.QueryUnescape(segments[3])
	r.namespace = strings.Split(namespace, separator)
	if r.PathValue("table") == "" {
		return checkNamespace(r.namespace)
	}
	name, _ := url.QueryUnescape(segments[5])
	r.id = tableName{r.namespace, name}.identifier()
	return checkServedName(r.id)
}

func checkNamespace(namespace table.Identifier) error {
	return checkServedName(tableName{namespace, "table"}.identifier())
}

// checkServedName also refuses dots within a namespace's level, since the database joins levels with them.
func checkServedName(id table.Identifier) error {
	if checkName(id) != nil || strings.Contains(strings.Join(icecat.NamespaceFromIdent(id), ""), ".") {
		return invalid{errors.New("a name must not be empty or hold a slash or control character, nor a namespace's level a dot")}
	}
	return nil
}

func (r request) decode(into any) error {
	content, err := io.ReadAll(r.Body)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return errTooLarge
	}
	if err == nil {
		err = json.Unmarshal(content, into)
	}
	if err != nil {
		return invalid{fmt.Errorf("read the request: %w", err)}
	}
	return nil
}

var (
	errNotModified = errors.New("not modified")
	errNoToken     = errors.New("this catalog needs its token, as a bearer token")
	errForbidden   = errors.New("forbidden")
	errNoEndpoint  = errors.New("this catalog has no such endpoint")
	errTooLarge    = fmt.Errorf("the request is over the limit of %d MiB", maxRequestSize>>20)
)

// explain gives an error the status and the Java type by which clients know it.
func explain(err error) (reply errorReply) {
	e := &reply.Error
	e.Message, e.Code, e.Type = err.Error(), http.StatusInternalServerError, "InternalServerError"
	if _, bad := errors.AsType[invalid](err); bad {
		e.Code, e.Type = http.StatusBadRequest, "BadRequestException"
	} else if IsOutage(err) || storage.IsOutage(err) {
		e.Code, e.Type = http.StatusServiceUnavailable, "ServiceUnavailableException"
	}
	for _, known := range []struct {
		err  error
		code int
		kind string
	}{
		{table.ErrCommitFailed, http.StatusConflict, "CommitFailedException"},
		{ErrNoSuchTable, http.StatusNotFound, "NoSuchTableException"},
		{icecat.ErrNoSuchNamespace, http.StatusNotFound, "NoSuchNamespaceException"},
		{icecat.ErrTableAlreadyExists, http.StatusConflict, "AlreadyExistsException"},
		{icecat.ErrNamespaceAlreadyExists, http.StatusConflict, "AlreadyExistsException"},
		{icecat.ErrNamespaceNotEmpty, http.StatusConflict, "NamespaceNotEmptyException"},
		{errNoToken, http.StatusUnauthorized, "NotAuthorizedException"},
		{errForbidden, http.StatusForbidden, "ForbiddenException"},
		{errNoEndpoint, http.StatusNotFound, "NotFoundException"},
		{errSetAndRemoved, http.StatusUnprocessableEntity, "UnprocessableEntityException"},
		{errTooLarge, http.StatusRequestEntityTooLarge, "BadRequestException"},
	} {
		if errors.Is(err, known.err) {
			e.Code, e.Type = known.code, known.kind
			break
		}
	}
	return reply
}

// getConfig tells clients where S3 is, but never how this server gets into it.
func (s *server) getConfig(request) (any, error) {
	defaults := map[string]string{}
	if endpoint := storage.Endpoint(s.props); endpoint != "" && storage.IsS3(s.warehouse) && !strings.Contains(endpoint, "@") {
		defaults["s3.endpoint"], defaults["s3.path-style-access"] = endpoint, "true"
	}
	for _, key := range []string{"s3.path-style-access", "s3.region", "client.region"} {
		if value := s.props[key]; value != "" {
			defaults[key] = value
		}
	}
	return configReply{defaults, map[string]string{}, s.endpoints}, nil
}
