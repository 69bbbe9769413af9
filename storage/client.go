package storage

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/encrypt"

	"github.com/ingest-dev/ingest/stream"
)

// A client talks to S3 with one fixed set of credentials.
type client struct {
	*minio.Core
	props      map[string]string
	encryption encrypt.ServerSide
	anonymous  error     // why requests go unsigned, as public buckets allow
	renewAt    time.Time // zero where the credentials name no expiry
}

func (c *client) stale() bool { return !c.renewAt.IsZero() && time.Now().After(c.renewAt) }

func newClient(ctx context.Context, props map[string]string) (*client, error) {
	c := &client{props: props}
	options := &minio.Options{MaxRetries: 1} // Store.do retries, aloud
	endpoint, custom, err := endpointOf(props)
	if err != nil {
		return nil, err
	}
	options.Secure = endpoint.Scheme == "https"
	if options.Transport, err = transportFor(props); err != nil {
		return nil, err
	}
	if c.encryption, err = encryptionOf(props); err != nil {
		return nil, err
	}
	switch style := strings.ToLower(props["s3.path-style-access"]); {
	case style == "false" || strings.EqualFold(props["s3.force-virtual-addressing"], "true"):
		options.BucketLookup = minio.BucketLookupDNS
	case style == "true" || custom:
		options.BucketLookup = minio.BucketLookupPath
	}

	options.Region = cmp.Or(props["s3.region"], props["client.region"])
	keys := aws.Credentials{
		AccessKeyID:     props["s3.access-key-id"],
		SecretAccessKey: props["s3.secret-access-key"],
		SessionToken:    props["s3.session-token"],
	}
	region := cmp.Or(os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION"))
	if keys.AccessKeyID == "" && !strings.EqualFold(props["s3.anonymous"], "true") {
		settings, err := config.LoadDefaultConfig(ctx, config.WithSharedConfigProfile(props["s3.profile-name"]))
		if err != nil {
			return nil, stream.Usagef("read the AWS configuration: %w", err)
		}
		region = settings.Region
		if keys, c.anonymous = settings.Credentials.Retrieve(ctx); keys.CanExpire {
			c.renewAt = time.Now().Add(time.Until(keys.Expires) * 4 / 5)
		}
	}
	if custom {
		options.Region = cmp.Or(options.Region, region, "us-east-1")
	} else {
		options.Region = cmp.Or(options.Region, region) // if empty, minio-go asks for each bucket's own
	}
	options.Creds = credentials.NewStaticV4(keys.AccessKeyID, keys.SecretAccessKey, keys.SessionToken)
	if c.Core, err = minio.NewCore(endpoint.Host, options); err != nil {
		return nil, stream.Usagef("use the S3 endpoint %s: %w", endpoint.Host, err)
	}
	return c, nil
}

// Endpoint is the S3 endpoint that properties or the environment name, or "" for Amazon's own.
func Endpoint(props map[string]string) string {
	endpoint := cmp.Or(props["s3.endpoint"], os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL"))
	if endpoint != "" && !strings.Contains(endpoint, "://") {
		return "https://" + endpoint
	}
	return endpoint
}

func endpointOf(props map[string]string) (endpoint *url.URL, custom bool, err error) {
	text := Endpoint(props)
	endpoint, err = url.Parse(cmp.Or(text, "https://s3.amazonaws.com"))
	if err != nil || endpoint.Host == "" || endpoint.User != nil || strings.Trim(endpoint.Path, "/") != "" ||
		endpoint.Scheme != "http" && endpoint.Scheme != "https" {
		return nil, false, stream.Usagef("the S3 endpoint must look like http://HOST:PORT or https://HOST, with no bucket or password")
	}
	return endpoint, text != "", nil
}

func encryptionOf(props map[string]string) (encrypt.ServerSide, error) {
	switch kind := strings.ToLower(props["s3.sse.type"]); kind {
	case "", "none":
		return nil, nil
	case "s3":
		return encrypt.NewSSE(), nil
	case "kms":
		return encrypt.NewSSEKMS(props["s3.sse.key"], nil)
	default:
		return nil, stream.Usagef("s3.sse.type=%s is not supported; use s3 or kms", kind)
	}
}

// transports holds an *http.Transport for each time-out, so that new credentials keep their connections.
var transports sync.Map

func transportFor(props map[string]string) (*http.Transport, error) {
	text := cmp.Or(props["s3.request-timeout"], "60")
	seconds, err := strconv.ParseFloat(text, 64)
	if err != nil || !(seconds > 0) {
		return nil, stream.Usagef("s3.request-timeout=%s is not a positive number of seconds", text)
	}
	limit := time.Duration(seconds * float64(time.Second))
	if transport, ok := transports.Load(limit); ok {
		return transport.(*http.Transport), nil
	}
	transport, err := minio.DefaultTransport(true)
	if err != nil {
		return nil, fmt.Errorf("set up TLS for S3: %w", err)
	}
	transport.ResponseHeaderTimeout, transport.IdleConnTimeout = 0, limit/2
	transport.MaxIdleConnsPerHost, transport.WriteBufferSize = 64, blockSize
	transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := (&net.Dialer{Timeout: limit}).DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return watchedConn{conn, limit}, nil
	}
	transports.Store(limit, transport)
	return transport, nil
}

// A watchedConn fails when nothing has moved for a while, however long the whole transfer takes.
type watchedConn struct {
	net.Conn
	limit time.Duration
}

func (c watchedConn) Read(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(c.limit))
	return c.Conn.Read(p)
}

func (c watchedConn) Write(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(c.limit))
	return c.Conn.Write(p)
}
