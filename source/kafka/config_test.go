package kafka

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"math/big"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pavlo-v-chernykh/keystore-go/v4"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/youmark/pkcs8"
	"software.sslmate.com/src/go-pkcs12"

	"github.com/ingest-dev/ingest/stream"
	"github.com/ingest-dev/ingest/test/must"
)

func TestTopicsAreNamesOrAPattern(t *testing.T) {
	all := []string{"__consumer_offsets", "db.orders", "dbxorders", "orders", "orders-eu", "refunds"}
	for topics, want := range map[string]string{
		"orders":             "orders",
		"refunds, orders/":   "orders refunds",
		"db.orders":          "db.orders",
		"orders-*":           "orders-eu",
		"orders.*":           "orders orders-eu",
		"*-eu,ref*":          "orders-eu refunds",
		`db\..+|(ref){1,2}`:  "db.orders",
		"*":                  "db.orders dbxorders orders orders-eu refunds",
		"^orders(-[a-z]+)?$": "orders orders-eu",
	} {
		c := must.Get(Parse("KAFKA://one:1,two/"+topics, nil))
		got := slices.DeleteFunc(slices.Clone(all), func(topic string) bool { return !c.reads(topic) })
		if strings.Join(got, " ") != want {
			t.Errorf("%s reads %v, want %s", topics, got, want)
		}
	}
}

func TestMistakesAreUsageErrorsThatShowNoSecret(t *testing.T) {
	for _, c := range []struct{ url, props, says string }{
		{"kafka://b", "", "lacks a broker or a topic"},
		{"kafka:///a", "", "lacks a broker or a topic"},
		{"kafka://me:hunter2@b/a", "", "takes no user or password"},
		{"kafka://b/a(", "", "nor a pattern"},
		{"", "sasl.pasword=hunter2", "did you mean sasl.password?"},
		{"", "consumer.override.client.rack=a", "did you mean client.rack?"},
		{"", "group.id=old", "--start group:NAME"},
		{"", "isolation.level=read_uncommitted", "use read_committed"},
		{"", "session.timeout.ms=10s", "whole number"},
		{"", "basic.auth.user.info=hunter2", "USER:PASSWORD"},
		{"", "security.protocol=SASL_SSL", "needs sasl.mechanism"},
		{"", "sasl.mechanism=PLAIN|sasl.username=me|sasl.password=hunter2", "must be SASL_SSL or SASL_PLAINTEXT"},
		{"", "security.protocol=SASL_SSL|sasl.mechanism=GSSAPI", "is not supported"},
		{"", `security.protocol=SASL_SSL|sasl.mechanism=PLAIN|sasl.jaas.config=Plain required password="hunter2`, "write it as"},
		{"", "security.protocol=SSL|ssl.truststore.location=" + file(t, []byte{0xfe, 0xed, 0xfe, 0xed}), "read as JKS"},
	} {
		props := map[string]string{}
		for prop := range strings.FieldsFuncSeq(c.props, func(r rune) bool { return r == '|' }) {
			name, value, _ := strings.Cut(prop, "=")
			props[name] = value
		}
		if c.url == "" {
			c.url = "kafka://b/a"
		}
		_, err := Parse(c.url, props)
		if !errors.As(err, new(stream.UsageError)) || strings.Contains(err.Error(), "hunter2") {
			t.Fatalf("%s %s gave %v", c.url, c.props, err)
		}
		wantText(t, err, c.says)
	}
}

func file(t *testing.T, content []byte) string {
	path := filepath.Join(t.TempDir(), "store")
	check(t, os.WriteFile(path, content, 0o600))
	return path
}

func (b *broker) greet(props ...string) error {
	return WatchTopics(b.t.Context(), b.config("a", props...), true, func(string) {})
}

func TestPasswordsLogIn(t *testing.T) {
	const password = `a "b";\c`
	b := newBroker(t, kfake.SeedTopics(1, "a"), kfake.EnableSASL(),
		kfake.Superuser("PLAIN", "me", password), kfake.Superuser("SCRAM-SHA-256", "me", password), kfake.Superuser("SCRAM-SHA-512", "me", password))
	const jaas = "sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required \\\n  username='me' password = \"a \\\"b\\\";\\\\c\";"
	for _, mechanism := range []string{"plain", "SCRAM-SHA-256", "SCRAM-SHA-512"} {
		check(t, b.greet("security.protocol=sasl_plaintext", "sasl.mechanism="+mechanism, jaas))
		check(t, b.greet("security.protocol=SASL_PLAINTEXT", "sasl.mechanisms="+mechanism, "sasl.username=me", "sasl.password="+password))
	}
	wantText(t, b.greet("security.protocol=SASL_PLAINTEXT", "sasl.mechanism=PLAIN", "sasl.username=me", "sasl.password=wrong"), "sasl.* properties")
	wantText(t, b.greet(), "security.protocol")

	c := b.config("a", "security.protocol=SASL_PLAINTEXT", "sasl.mechanism=PLAIN", jaas, "basic.auth.user.info=reader:key")
	if !slices.Contains(c.Secrets(), password) || !slices.Contains(c.Secrets(), "key") || c.RegistryAuth != "reader:key" {
		t.Fatalf("secrets %q, registry %q", c.Secrets(), c.RegistryAuth)
	}
}

func TestBearerTokensAreFetchedAndRenewed(t *testing.T) {
	issued := 0
	issuer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if id, secret, _ := r.BasicAuth(); id != "app" || secret != "key" || r.FormValue("scope") != "kafka" {
			http.Error(w, "no", http.StatusUnauthorized)
			return
		}
		issued++
		w.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprintf(w, `{"access_token": "token-%d", "expires_in": 1}`, issued)
	}))
	defer issuer.Close()
	login := func(secret string) *properties {
		return &properties{given: map[string]string{
			"sasl.mechanism": "OAUTHBEARER", "sasl.oauthbearer.token.endpoint.url": issuer.URL,
			"sasl.jaas.config": `OAuthBearerLoginModule required clientId="app" clientSecret="` + secret + `" scope="kafka" extension_pool="p1";`,
		}}
	}
	mechanism := login("key").login()
	for _, token := range []string{"token-1", "token-2"} {
		_, greeting, err := mechanism.Authenticate(t.Context(), "broker")
		check(t, err)
		wantText(t, string(greeting), "auth=Bearer "+token, "pool=p1")
	}
	if _, _, err := login("wrong").login().Authenticate(t.Context(), "broker"); err == nil || passing(err) {
		t.Fatalf("a wrong secret gave %v, which would be retried", err)
	}
}

// selfSigned is a certificate that is its own authority.
func selfSigned(addresses ...net.IP) (*x509.Certificate, *ecdsa.PrivateKey) {
	key := must.Get(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), NotAfter: time.Now().Add(time.Hour), IPAddresses: addresses, IsCA: true, BasicConstraintsValid: true,
	}
	return must.Get(x509.ParseCertificate(must.Get(x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key)))), key
}

func TestClientCertificatesInEveryFormat(t *testing.T) {
	server, serverKey := selfSigned(net.IPv4(127, 0, 0, 1))
	client, key := selfSigned()
	b := newBroker(t, kfake.SeedTopics(1, "a"), kfake.TLS(&tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{server.Raw}, PrivateKey: serverKey}},
		ClientAuth:   tls.RequireAndVerifyClientCert, ClientCAs: poolOf([]*x509.Certificate{client}),
	}))
	authority, chain := pemOf("CERTIFICATE", server.Raw), pemOf("CERTIFICATE", client.Raw)
	plainKey := pemOf("PRIVATE KEY", must.Get(x509.MarshalPKCS8PrivateKey(key)))
	lockedKey := pemOf("ENCRYPTED PRIVATE KEY", must.Get(pkcs8.MarshalPrivateKey(key, []byte("open"), nil)))
	oneLine := func(text []byte) string { return strings.ReplaceAll(string(text), "\n", " ") }
	store, jks := keystore.New(), new(bytes.Buffer)
	check(t, errors.Join(
		store.SetTrustedCertificateEntry("authority", keystore.TrustedCertificateEntry{Certificate: keystore.Certificate{Type: "X509", Content: server.Raw}}),
		store.SetPrivateKeyEntry("own", keystore.PrivateKeyEntry{
			PrivateKey: must.Get(x509.MarshalPKCS8PrivateKey(key)), CertificateChain: []keystore.Certificate{{Type: "X509", Content: client.Raw}},
		}, []byte("for the key")),
		store.Store(jks, []byte("changeit"))))
	for _, props := range [][]string{
		{
			"ssl.truststore.location=" + file(t, jks.Bytes()), "ssl.truststore.password=changeit",
			"ssl.keystore.location=" + file(t, jks.Bytes()), "ssl.keystore.password=changeit", "ssl.key.password=for the key",
		},
		{"ssl.ca.location=" + file(t, authority), "ssl.certificate.location=" + file(t, chain), "ssl.key.location=" + file(t, plainKey)},
		{"ssl.truststore.location=" + file(t, authority), "ssl.keystore.type=PEM", "ssl.keystore.location=" + file(t, slices.Concat(lockedKey, chain)), "ssl.key.password=open"},
		{"ssl.truststore.certificates=" + oneLine(authority), "ssl.keystore.certificate.chain=" + oneLine(chain), "ssl.keystore.key=" + oneLine(plainKey)},
		{
			"ssl.truststore.location=" + file(t, must.Get(pkcs12.Modern.EncodeTrustStore([]*x509.Certificate{server}, "trust"))), "ssl.truststore.password=trust",
			"ssl.keystore.location=" + file(t, must.Get(pkcs12.Modern.Encode(key, client, nil, "own"))), "ssl.keystore.password=own",
		},
	} {
		check(t, b.greet(append(props, "security.protocol=SSL")...))
	}
	wantText(t, b.greet("security.protocol=SSL"), "certificate", "ssl.*")
	wantText(t, b.greet(), "security.protocol")
}

func TestWithoutTheNameCheckTheAuthorityIsStillChecked(t *testing.T) {
	server, key := selfSigned()
	stranger, _ := selfSigned()
	b := newBroker(t, kfake.SeedTopics(1, "a"), kfake.TLS(&tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{server.Raw}, PrivateKey: key}}}))
	trusting := func(c *x509.Certificate) string { return "ssl.ca.pem=" + string(pemOf("CERTIFICATE", c.Raw)) }
	const unchecked = "ssl.endpoint.identification.algorithm="
	check(t, b.greet("security.protocol=SSL", trusting(server), unchecked))
	wantText(t, b.greet("security.protocol=SSL", trusting(server)), "127.0.0.1", "failed to verify")
	wantText(t, b.greet("security.protocol=SSL", trusting(stranger), unchecked), "unknown authority")
}
