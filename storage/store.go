package storage

import (
	"context"
	"crypto/tls"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"github.com/minio/minio-go/v7"

	"github.com/ingest-dev/ingest/internal/retry"
)

// A Store holds the S3 client for one set of properties, and replaces it when its credentials run out.
// It connects at the first request.
type Store struct {
	renew func(context.Context) (map[string]string, error)

	mu     sync.Mutex
	props  map[string]string
	client *client
	signed bool // credentials have been found before
}

// NewStore makes a Store. renew, which may be nil, fetches properties with fresh credentials.
func NewStore(props map[string]string, renew func(context.Context) (map[string]string, error)) *Store {
	return &Store{props: s3Properties(props), renew: renew}
}

// FS returns the store's files. Their requests end with ctx.
func (s *Store) FS(ctx context.Context) FS { return files{objects{ctx, s}} }

// Update replaces the properties, for uploads that are under way too.
func (s *Store) Update(props map[string]string) {
	props = s3Properties(props)
	s.mu.Lock()
	defer s.mu.Unlock()
	if !maps.Equal(props, s.props) {
		s.props, s.client = props, nil
	}
}

func s3Properties(props map[string]string) map[string]string {
	kept := map[string]string{}
	for key, value := range props {
		if strings.HasPrefix(key, "s3.") || strings.HasPrefix(key, "client.") {
			kept[key] = value
		}
	}
	return kept
}

func (s *Store) connect(ctx context.Context) (*client, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.client != nil && !s.client.stale() {
		return s.client, nil
	}
	c, err := newClient(ctx, s.props)
	if err != nil {
		return nil, err
	}
	if c.anonymous != nil && s.signed {
		return nil, fmt.Errorf("%w: %s", errNoRenewal, c.anonymous.Error())
	}
	s.client, s.signed = c, c.anonymous == nil
	return c, nil
}

// errNoRenewal passes: a credentials file is being rewritten, or the service that issues them is down.
var errNoRenewal = errors.New("the credentials could not be renewed")

// reconnect finds credentials anew after refused was turned away, unless another request already has.
func (s *Store) reconnect(ctx context.Context, refused *client) (*client, error) {
	s.mu.Lock()
	first := s.client == refused
	if first {
		s.client = nil
	}
	props := s.props
	s.mu.Unlock()
	if s.renew != nil && maps.Equal(props, refused.props) {
		fresh, err := s.renew(ctx)
		if err != nil {
			return nil, fmt.Errorf("renew credentials: %w", err)
		}
		s.Update(fresh)
	}
	return s.connect(ctx)
}

// do makes one request, through outages and changes of credentials.
func (s *Store) do(ctx context.Context, what string, request func(*client) error) error {
	return retry.Do(ctx, what, IsOutage, func() error {
		c, err := s.connect(ctx)
		if err != nil {
			return err
		}
		if err = request(c); isRefusal(err) {
			if c, err = s.reconnect(ctx, c); err != nil {
				return err
			}
			err = request(c)
		}
		return c.explain(err)
	})
}

func response(err error) minio.ErrorResponse {
	answer, _ := errors.AsType[minio.ErrorResponse](err)
	return answer
}

func isExpiry(err error) bool {
	code := response(err).Code
	return code == "ExpiredToken" || code == "TokenRefreshRequired"
}

func isRefusal(err error) bool {
	answer := response(err)
	return isExpiry(err) || answer.Code == "InvalidToken" ||
		answer.StatusCode == http.StatusForbidden || answer.StatusCode == http.StatusUnauthorized
}

// IsDenied reports whether S3 denied a request. It does so for a missing key too, unless the whole bucket may be listed.
func IsDenied(err error) bool { return response(err).Code == "AccessDenied" }

// explain adds the next step to an error.
func (c *client) explain(err error) error {
	switch code := response(err).Code; {
	case code == "NoSuchKey":
		return fs.ErrNotExist
	case code == "NoSuchBucket":
		return fmt.Errorf("%w; create the bucket at %s, or check --s3-endpoint", err, c.EndpointURL())
	case (code == "PermanentRedirect" || code == "AuthorizationHeaderMalformed") && response(err).Region != "":
		return fmt.Errorf("%w; the bucket is in another region: give s3.region=%s as a --catalog-property or, for --from, a --source-property",
			err, response(err).Region)
	case code == "InvalidObjectState":
		return fmt.Errorf("%w; restore it from the archive first", err)
	case isRefusal(err) && c.anonymous != nil:
		return fmt.Errorf("%w; no credentials were found (%s): set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY", err, c.anonymous.Error())
	case isRefusal(err):
		return fmt.Errorf("%w; check the credentials for %s and what they may do", err, c.EndpointURL())
	}
	return err
}

// IsOutage reports whether a request over the network failed in a way that may pass.
func IsOutage(err error) bool {
	if err == nil || errors.Is(err, context.Canceled) || errors.Is(err, http.ErrSchemeMismatch) ||
		is[*tls.CertificateVerificationError](err) {
		return false
	}
	switch answer := response(err); answer.Code {
	// The end of an upload is answered 200 before its outcome is known. An error follows, or nothing.
	case "RequestTimeout", "IncompleteBody", "InternalError", "SlowDown", "OperationAborted", "ServiceUnavailable", "200 OK":
		return true
	case "":
	default:
		return isExpiry(err) || IsPassingStatus(answer.StatusCode)
	}
	return IsPassingStatus(response(err).StatusCode) || errors.Is(err, io.ErrUnexpectedEOF) ||
		errors.Is(err, errCutShort) || errors.Is(err, errNoRenewal) ||
		is[*url.Error](err) || is[*net.OpError](err) || is[*xml.SyntaxError](err)
}

// IsPassingStatus reports whether an HTTP status invites another try.
func IsPassingStatus(status int) bool {
	return status == http.StatusRequestTimeout || status == http.StatusTooManyRequests ||
		status >= 500 && status != http.StatusNotImplemented
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}
