package catalog

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/ingest-dev/ingest/storage"
	"github.com/ingest-dev/ingest/stream"
)

const (
	maxReplySize = 512 << 20
	// statusTokenExpired is the protocol's own status for a token that has run out.
	statusTokenExpired = 419
)

// A session sends each request to a REST catalog once, with its credentials.
type session struct {
	client *http.Client
	header http.Header
	auth   *auth
}

func newSession(ctx context.Context, base string, props map[string]string) (*session, error) {
	text := cmp.Or(props["rest.request-timeout"], "60")
	seconds, err := strconv.ParseFloat(text, 64)
	if err != nil || !(seconds > 0) {
		return nil, stream.Usagef("rest.request-timeout=%s is not a positive number of seconds", text)
	}
	s := &session{
		client: &http.Client{
			Timeout:   time.Duration(seconds * float64(time.Second)),
			Transport: http.DefaultTransport.(*http.Transport).Clone(),
			// A redirect would turn a commit into a load, whose reply looks like success.
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
		header: http.Header{
			"Accept": {"application/json"}, "Content-Type": {"application/json"}, "User-Agent": {"ingest"},
			"X-Iceberg-Access-Delegation": {"vended-credentials"},
		},
	}
	for key, value := range props {
		if name, ok := strings.CutPrefix(key, "header."); ok {
			s.header.Set(name, value)
		}
	}
	s.auth, err = newAuth(ctx, base, props, s.client)
	return s, err
}

// A refusal is a reply that is not a success.
type refusal struct {
	status  int
	message string
}

func (r refusal) Error() string {
	text := strings.TrimSpace(fmt.Sprintf("the catalog answered %d %s", r.status, http.StatusText(r.status)))
	if r.message != "" {
		text += ": " + r.message
	}
	switch {
	case isExpiry(r.status):
		text += "; check --catalog-property token=TOKEN or credential=ID:SECRET"
	case r.status == http.StatusForbidden:
		text += "; check what these credentials may do"
	case r.status/100 == 3:
		text += "; give --uri the address that it redirects to"
	}
	return text
}

func isExpiry(status int) bool {
	return status == http.StatusUnauthorized || status == statusTokenExpired
}

func statusOf(err error) int {
	r, _ := errors.AsType[refusal](err)
	return r.status
}

// A call is one request. A reply, if wanted, is decoded into out.
type call struct {
	method, url string
	in, out     any
	// etag makes the request conditional, and receives the reply's own.
	etag *string
	// token, if set, is sent in place of the session's.
	token string
}

func (s *session) do(ctx context.Context, c call) error {
	var body []byte
	if c.in != nil {
		var err error
		if body, err = json.Marshal(c.in); err != nil {
			return err
		}
	}
	request, err := http.NewRequestWithContext(ctx, c.method, c.url, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header = s.header.Clone()
	if c.etag != nil && *c.etag != "" {
		request.Header.Set("If-None-Match", *c.etag)
	}
	token, err := s.auth.authorize(request, body, c.token)
	if err != nil {
		return err
	}
	response, err := s.client.Do(request)
	if err != nil {
		return transportError(ctx, err)
	}
	defer func() { _ = response.Body.Close() }()
	content, err := io.ReadAll(io.LimitReader(response.Body, maxReplySize+1))
	switch {
	case err != nil:
		return outage{fmt.Errorf("read the catalog's reply: %w", err)}
	case len(content) > maxReplySize:
		return fmt.Errorf("the catalog's reply is over the limit of %d MiB; expire some of the table's snapshots", maxReplySize>>20)
	case response.StatusCode/100 != 2:
		return s.refused(response.StatusCode, content, token, c.token == "")
	}
	s.auth.accepted.Store(true)
	if c.etag != nil {
		*c.etag = response.Header.Get("ETag")
	}
	if c.out != nil {
		if err := json.Unmarshal(content, c.out); err != nil {
			return garbled(err)
		}
	}
	return nil
}

func garbled(cause error) error {
	return outage{fmt.Errorf("the reply is not that of an Iceberg REST catalog: %w", cause)}
}

func transportError(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if !storage.IsOutage(err) {
		return err
	}
	if failure, ok := errors.AsType[*url.Error](err); ok && errors.Is(err, io.EOF) {
		err = fmt.Errorf("%s %s: the connection closed without a reply", failure.Op, failure.URL)
	}
	return outage{err}
}

func (s *session) refused(status int, content []byte, token string, renewable bool) error {
	var reply struct {
		errorReply
		Message string `json:"message"` // as AWS words it
	}
	_ = json.Unmarshal(content, &reply) // a proxy's page of HTML says no more than its status
	err := refusal{status, s.auth.redact(cmp.Or(reply.Error.Message, reply.Message), token)}
	if storage.IsPassingStatus(status) || renewable && isExpiry(status) && s.auth.discard(token) {
		return outage{err}
	}
	return err
}
