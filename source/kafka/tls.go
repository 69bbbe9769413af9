package kafka

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/pavlo-v-chernykh/keystore-go/v4"
	"github.com/youmark/pkcs8"
	"software.sslmate.com/src/go-pkcs12"
)

func (p *properties) tls() *tls.Config {
	// A store's content says what it is. Java too opens PKCS12 files that are declared as JKS.
	p.choice([]string{"PEM", "PKCS12", "JKS"}, "ssl.truststore.type")
	p.choice([]string{"PEM", "PKCS12", "JKS"}, "ssl.keystore.type")
	config := &tls.Config{MinVersion: tls.VersionTLS12}

	trusted := slices.Concat(p.file("ssl.truststore.location", "ssl.ca.location"), relined(p.text("ssl.truststore.certificates", "ssl.ca.pem")))
	if password := p.secret("ssl.truststore.password"); len(trusted) > 0 {
		var err error
		if config.RootCAs, err = authorities(trusted, password); err != nil {
			p.faultf("ssl.truststore.location", "%v", err)
		}
	}

	own := slices.Concat(
		p.file("ssl.keystore.location"),
		p.file("ssl.certificate.location"), relined(p.text("ssl.keystore.certificate.chain", "ssl.certificate.pem")),
		p.file("ssl.key.location"), relined(p.secret("ssl.keystore.key", "ssl.key.pem")))
	if storePassword, keyPassword := p.secret("ssl.keystore.password"), p.secret("ssl.key.password"); len(own) > 0 {
		certificate, err := identity(own, storePassword, keyPassword)
		if err != nil {
			p.faultf("ssl.keystore.location", "%v", err)
		}
		config.Certificates = []tls.Certificate{certificate}
	}

	const identification = "ssl.endpoint.identification.algorithm"
	_, given := p.given[identification]
	if p.choice([]string{"https", "none"}, identification) != "https" && given {
		// Go has one switch for both checks, so the chain is checked here and only the name is not.
		config.InsecureSkipVerify = true
		config.VerifyConnection = func(state tls.ConnectionState) error {
			options := x509.VerifyOptions{Roots: config.RootCAs, Intermediates: poolOf(state.PeerCertificates[1:])}
			if _, err := state.PeerCertificates[0].Verify(options); err != nil {
				return &tls.CertificateVerificationError{Err: err}
			}
			return nil
		}
	}
	return config
}

func (p *properties) file(names ...string) []byte {
	path := p.text(names...)
	if path == "" {
		return nil
	}
	content, err := os.ReadFile(path)
	switch {
	case err != nil:
		p.faultf(names[0], "%v", err)
	case len(content) == 0:
		p.faultf(names[0], "%s is empty", path)
	case isPEM(content):
		return append(content, '\n')
	}
	return content
}

func isPEM(content []byte) bool { return bytes.Contains(content, []byte("-----BEGIN ")) }

var pemBoundary = regexp.MustCompile(`\s*(-----[A-Z0-9 ]+-----)\s*`)

// relined restores the line breaks that PEM text loses in a properties file or a variable.
func relined(text string) []byte {
	return []byte(pemBoundary.ReplaceAllString(strings.ReplaceAll(text, `\n`, "\n"), "\n$1\n"))
}

func poolOf(certificates []*x509.Certificate) *x509.CertPool {
	pool := x509.NewCertPool()
	for _, certificate := range certificates {
		pool.AddCert(certificate)
	}
	return pool
}

func isJKS(content []byte) bool { return bytes.HasPrefix(content, []byte{0xfe, 0xed, 0xfe, 0xed}) }

func openJKS(content []byte, password string) (keystore.KeyStore, error) {
	store := keystore.New(keystore.WithOrderedAliases())
	return store, store.Load(bytes.NewReader(content), []byte(password))
}

func pemOf(kind string, der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})
}

// jksAuthorities gives a store's trusted certificates as PEM.
func jksAuthorities(content []byte, password string) (text []byte, err error) {
	store, err := openJKS(content, password)
	if err != nil {
		return nil, fmt.Errorf("read as JKS: %w; check ssl.truststore.password", err)
	}
	for _, alias := range store.Aliases() {
		if entry, err := store.GetTrustedCertificateEntry(alias); err == nil {
			text = append(text, pemOf("CERTIFICATE", entry.Certificate.Content)...)
		}
	}
	return text, nil
}

// jksIdentity gives a store's first private key and its chain as PEM.
func jksIdentity(content []byte, storePassword, keyPassword string) ([]byte, error) {
	store, err := openJKS(content, storePassword)
	if err != nil {
		return nil, fmt.Errorf("read as JKS: %w; check ssl.keystore.password", err)
	}
	aliases := store.Aliases()
	first := slices.IndexFunc(aliases, store.IsPrivateKeyEntry)
	if first < 0 {
		return nil, errors.New("the store holds no private key")
	}
	entry, err := store.GetPrivateKeyEntry(aliases[first], []byte(cmp.Or(keyPassword, storePassword)))
	if err != nil {
		return nil, fmt.Errorf("decrypt the private key: %w; check ssl.key.password", err)
	}
	text := pemOf("PRIVATE KEY", entry.PrivateKey)
	for _, link := range entry.CertificateChain {
		text = append(text, pemOf("CERTIFICATE", link.Content)...)
	}
	return text, nil
}

func authorities(store []byte, password string) (_ *x509.CertPool, err error) {
	if isJKS(store) {
		if store, err = jksAuthorities(store, password); err != nil {
			return nil, err
		}
	} else if !isPEM(store) {
		certificates, err := pkcs12.DecodeTrustStore(store, password)
		if err != nil {
			return nil, fmt.Errorf("read as PKCS12: %w; check ssl.truststore.password, or give a PEM file", err)
		}
		return poolOf(certificates), nil
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(store) {
		return nil, errors.New("the store holds no certificate")
	}
	return pool, nil
}

func identity(store []byte, storePassword, keyPassword string) (_ tls.Certificate, err error) {
	if isJKS(store) {
		if store, err = jksIdentity(store, storePassword, keyPassword); err != nil {
			return tls.Certificate{}, err
		}
	} else if !isPEM(store) {
		key, leaf, chain, err := pkcs12.DecodeChain(store, cmp.Or(storePassword, keyPassword))
		if err != nil {
			return tls.Certificate{}, fmt.Errorf("read as PKCS12: %w; check ssl.keystore.password, or give a PEM file", err)
		}
		certificate := tls.Certificate{PrivateKey: key, Certificate: [][]byte{leaf.Raw}}
		for _, link := range chain {
			certificate.Certificate = append(certificate.Certificate, link.Raw)
		}
		return certificate, nil
	}
	keyText := store
	for block, rest := pem.Decode(store); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "ENCRYPTED PRIVATE KEY" {
			continue
		}
		key, err := pkcs8.ParsePKCS8PrivateKey(block.Bytes, []byte(keyPassword))
		if err != nil {
			return tls.Certificate{}, fmt.Errorf("decrypt the private key: %w; check ssl.key.password", err)
		}
		der, err := x509.MarshalPKCS8PrivateKey(key)
		if err != nil {
			return tls.Certificate{}, err
		}
		keyText = pemOf("PRIVATE KEY", der)
	}
	certificate, err := tls.X509KeyPair(store, keyText)
	if err != nil {
		err = fmt.Errorf("%w; a client needs both its certificate and its private key", err)
	}
	return certificate, err
}
