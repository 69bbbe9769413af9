package catalog

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/ingest-dev/ingest/storage"
	"github.com/ingest-dev/ingest/stream"
)

// auth proves who sends a request: with a fixed token, OAuth2's client credentials, SigV4, or not at all.
type auth struct {
	client   *http.Client
	oauth    *clientcredentials.Config
	aws      *aws.Config
	service  string
	accepted atomic.Bool // the catalog has taken these credentials before

	mu      sync.Mutex
	token   string
	renewAt time.Time // zero where the token names no expiry
}

func newAuth(ctx context.Context, base string, props map[string]string, client *http.Client) (*auth, error) {
	a := &auth{client: client, token: strings.TrimSpace(props["token"])}
	if credential := props["credential"]; credential != "" {
		id, secret, found := strings.Cut(credential, ":")
		if !found {
			id, secret = "", credential
		}
		a.oauth = &clientcredentials.Config{
			ClientID: id, ClientSecret: secret, AuthStyle: oauth2.AuthStyleInParams,
			TokenURL:       cmp.Or(props["oauth2-server-uri"], base+"/v1/oauth/tokens"),
			Scopes:         []string{cmp.Or(props["scope"], "catalog")},
			EndpointParams: url.Values{},
		}
		if _, err := url.Parse(a.oauth.TokenURL); err != nil { // whose text would repeat a password
			return nil, stream.Usagef("oauth2-server-uri must look like https://HOST/PATH; give a secret as credential=ID:SECRET")
		}
		for _, key := range []string{"audience", "resource"} {
			if props[key] != "" {
				a.oauth.EndpointParams.Set(key, props[key])
			}
		}
	}
	if !strings.EqualFold(props["rest.sigv4-enabled"], "true") && !strings.EqualFold(props["rest.auth.type"], "sigv4") {
		return a, nil
	}
	settings, err := config.LoadDefaultConfig(ctx, config.WithRegion(props["rest.signing-region"]))
	if err != nil {
		return nil, stream.Usagef("read the AWS configuration: %w", err)
	}
	if settings.Region == "" {
		return nil, stream.Usagef("SigV4 needs a region: add --catalog-property rest.signing-region=REGION")
	}
	if id := props["rest.access-key-id"]; id != "" {
		settings.Credentials = credentials.NewStaticCredentialsProvider(id, props["rest.secret-access-key"], props["rest.session-token"])
	}
	a.aws, a.service = &settings, cmp.Or(props["rest.signing-name"], "execute-api")
	return a, nil
}

// authorize adds the credentials, and returns the token among them, which is the given one if there is one.
func (a *auth) authorize(request *http.Request, body []byte, given string) (token string, err error) {
	ctx := request.Context()
	if token = given; token == "" {
		if token, err = a.currentToken(ctx); err != nil {
			return "", err
		}
	}
	header := "Authorization"
	if a.aws != nil {
		header = "Original-Authorization" // where Iceberg's Java client moves it to
	}
	if token != "" {
		request.Header.Set(header, "Bearer "+token)
	}
	if a.aws == nil {
		return token, nil
	}
	keys, err := a.aws.Credentials.Retrieve(ctx)
	if err != nil {
		if err = fmt.Errorf("find AWS credentials to sign with: %w", err); a.accepted.Load() {
			err = outage{err}
		}
		return "", err
	}
	sum := sha256.Sum256(body)
	hash := hex.EncodeToString(sum[:])
	request.Header.Set("X-Amz-Content-Sha256", hash)
	return token, v4.NewSigner().SignHTTP(ctx, keys, request, hash, a.service, a.aws.Region, time.Now())
}

func (a *auth) currentToken(ctx context.Context) (string, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.oauth == nil || a.token != "" && (a.renewAt.IsZero() || time.Now().Before(a.renewAt)) {
		return a.token, nil
	}
	fresh, err := a.oauth.Token(context.WithValue(ctx, oauth2.HTTPClient, a.client))
	if refused, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		// The reply's body is left out, as it may repeat the secret.
		err = fmt.Errorf("get a token: the server answered %s", strings.TrimSpace(refused.Response.Status+" "+a.redact(refused.ErrorCode, "")))
		if storage.IsPassingStatus(refused.Response.StatusCode) {
			return "", outage{err}
		}
		return "", fmt.Errorf("%w; check the catalog properties credential, scope and oauth2-server-uri", err)
	}
	if err != nil {
		if err = fmt.Errorf("get a token: %w", err); a.accepted.Load() && ctx.Err() == nil {
			return "", outage{err}
		}
		return "", transportError(ctx, err)
	}
	a.token, a.renewAt = fresh.AccessToken, time.Time{}
	if !fresh.Expiry.IsZero() {
		a.renewAt = time.Now().Add(time.Until(fresh.Expiry) * 4 / 5)
	}
	return a.token, nil
}

// discard drops a token that the catalog has refused, and reports whether a new one may fare better.
func (a *auth) discard(token string) bool {
	if a.oauth == nil {
		return false
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.token == token {
		a.token = ""
	}
	return a.accepted.Load()
}

// redact takes our secrets out of a server's words.
func (a *auth) redact(text, token string) string {
	secrets := []string{token}
	if a.oauth != nil {
		secrets = append(secrets, a.oauth.ClientSecret)
	}
	for _, secret := range secrets {
		if secret != "" {
			text = strings.ReplaceAll(text, secret, "***")
		}
	}
	return text
}
