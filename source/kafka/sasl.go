package kafka

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
)

// security refuses settings that the protocol would leave unused: whoever names a certificate
// believes that the connection is encrypted.
func (p *properties) security() (opts []kgo.Opt) {
	protocol := p.choice([]string{"PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"}, "security.protocol")
	tls, login := p.tls(), p.login()
	if strings.HasSuffix(protocol, "SSL") {
		opts = append(opts, kgo.DialTLSConfig(tls))
	} else if tls.RootCAs != nil || tls.Certificates != nil {
		p.faultf("security.protocol", "must be SSL or SASL_SSL for the ssl.* properties to take effect")
	}
	switch wanted := strings.HasPrefix(protocol, "SASL"); {
	case wanted && login != nil:
		opts = append(opts, kgo.SASL(login))
	case login != nil:
		p.faultf("security.protocol", "must be SASL_SSL or SASL_PLAINTEXT for the sasl.* properties to take effect")
	case wanted:
		p.faultf("security.protocol", "%s needs sasl.mechanism, with sasl.jaas.config or with sasl.username and sasl.password", protocol)
	}
	return opts
}

// login gives nil if there are no credentials.
func (p *properties) login() sasl.Mechanism {
	module, jaas := p.jaas()
	mechanism := p.choice([]string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"}, "sasl.mechanism", "sasl.mechanisms")
	user := cmp.Or(p.text("sasl.username"), jaas["username"])
	password := cmp.Or(p.secret("sasl.password"), p.hide(jaas["password"]))
	bearer := p.bearer(jaas)
	switch {
	case mechanism == "" && user == "" && module == "" && bearer == nil:
		return nil
	case mechanism == "OAUTHBEARER":
		if bearer == nil {
			p.faultf("sasl.mechanism", "OAUTHBEARER needs sasl.oauthbearer.token.endpoint.url, with a client id and secret")
		}
		return bearer
	case mechanism == "":
		p.faultf("sasl.mechanism", "name the broker's: PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER")
	case user == "" || password == "":
		p.faultf("sasl.mechanism", "%s needs a user and a password, in sasl.jaas.config or in sasl.username and sasl.password", mechanism)
	}
	salted := scram.Auth{User: user, Pass: password, IsToken: strings.EqualFold(jaas["tokenauth"], "true")}
	switch mechanism {
	case "SCRAM-SHA-256":
		return salted.AsSha256Mechanism()
	case "SCRAM-SHA-512":
		return salted.AsSha512Mechanism()
	}
	return plain.Auth{User: user, Pass: password}.AsMechanism()
}

var (
	jaasHead   = regexp.MustCompile(`^\s*([\w.$]+)\s+(?i:required|requisite|sufficient|optional)\b`)
	jaasOption = regexp.MustCompile(`^\s*([\w.-]+)\s*=\s*("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[^\s;"']+)`)
	jaasEscape = regexp.MustCompile(`\\(.)`)
	// A value copied from a properties file may still have its line continuations.
	continuation = regexp.MustCompile(`\\\r?\n`)
)

// jaas reads `MODULE required NAME="VALUE" …;`. Its errors never quote the text.
func (p *properties) jaas() (module string, options map[string]string) {
	const name = "sasl.jaas.config"
	const form = `write it as: org.apache.kafka.common.security.plain.PlainLoginModule required username="USER" password="PASSWORD";`
	text := continuation.ReplaceAllString(p.secret(name), " ")
	if text == "" {
		return "", nil
	}
	head := jaasHead.FindStringSubmatch(text)
	if head == nil {
		p.faultf(name, form)
		return "", nil
	}
	options, text = map[string]string{}, text[len(head[0]):]
	for option := jaasOption.FindStringSubmatch(text); option != nil; option = jaasOption.FindStringSubmatch(text) {
		value := option[2]
		if value[0] == '"' || value[0] == '\'' {
			value = jaasEscape.ReplaceAllString(value[1:len(value)-1], "$1")
		}
		options[option[1]], text = value, text[len(option[0]):]
	}
	if strings.Trim(text, "; \t\r\n") != "" {
		p.faultf(name, form)
	}
	return head[1], options
}

// bearer gets tokens by OAuth's client credentials grant, and renews each before it expires.
// It is nil without a token endpoint.
func (p *properties) bearer(jaas map[string]string) sasl.Mechanism {
	const endpoint, handler = "sasl.oauthbearer.token.endpoint.url", "sasl.login.callback.handler.class"
	grant := clientcredentials.Config{
		TokenURL:     p.text(endpoint),
		ClientID:     cmp.Or(p.text("sasl.oauthbearer.client.credentials.client.id", "sasl.oauthbearer.client.id"), jaas["clientId"]),
		ClientSecret: cmp.Or(p.secret("sasl.oauthbearer.client.credentials.client.secret", "sasl.oauthbearer.client.secret"), p.hide(jaas["clientSecret"])),
		Scopes:       strings.Fields(cmp.Or(p.text("sasl.oauthbearer.scope"), jaas["scope"])),
	}
	p.choice([]string{"oidc"}, "sasl.oauthbearer.method")
	if class := p.text(handler); class != "" && !strings.HasSuffix(class, ".OAuthBearerLoginCallbackHandler") {
		p.faultf(handler, "Java classes cannot be loaded; only what Kafka's OAuthBearerLoginCallbackHandler does is built in")
	}
	extensions := map[string]string{}
	for _, pair := range list(p.text("sasl.oauthbearer.extensions")) {
		name, value, _ := strings.Cut(pair, "=")
		extensions[name] = value
	}
	for option, value := range jaas {
		if name, ok := strings.CutPrefix(option, "extension_"); ok {
			extensions[name] = value
		}
	}
	if grant.TokenURL == "" {
		return nil
	}
	if u, err := url.Parse(grant.TokenURL); err != nil || u.Scheme != "https" && u.Scheme != "http" || grant.ClientID == "" {
		p.faultf(endpoint, "needs an http or https address, and a client id and secret beside it")
	}
	tokens := grant.TokenSource(context.WithValue(context.Background(), oauth2.HTTPClient, &http.Client{Timeout: 10 * time.Second}))
	return oauth.Oauth(func(context.Context) (oauth.Auth, error) {
		token, err := tokens.Token()
		if err != nil {
			return oauth.Auth{}, fmt.Errorf("get a token from %s: %w", endpoint, err)
		}
		return oauth.Auth{Token: token.AccessToken, Extensions: extensions}, nil
	})
}
