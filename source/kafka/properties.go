package kafka

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/agnivade/levenshtein"
	"github.com/twmb/franz-go/pkg/kgo"
)

// tuning is the properties that have nothing to do with security. Zero sizes are chosen later.
type tuning struct {
	clientID, rack                   string
	session, heartbeat, metadataAge  time.Duration
	fetchWait, linger, txnTimeout    time.Duration
	fetchBytes, partitionBytes, send int32
	compression                      kgo.CompressionCodec
}

// refused gives the way forward for properties that people bring along and that have no place here.
var refused = map[string]string{
	"bootstrap.servers":   "the brokers go in the address: kafka://HOST:PORT/TOPIC",
	"group.id":            "the group is named for the output and --name; to take over from another consumer, use --start group:NAME",
	"auto.offset.reset":   "use --start earliest or --start latest",
	"enable.auto.commit":  "offsets are committed together with the output",
	"transactional.id":    "it is named for the output topic and --name",
	"schema.registry.url": "use --schema-registry",
	"key.deserializer":    "use --format",
	"value.deserializer":  "use --format",
}

// properties hands out the user's settings, and so learns which names are known.
type properties struct {
	given   map[string]string
	known   []string
	secrets []string
	faults  []error
}

// text gives the value under any of the names, which are spellings of one setting.
func (p *properties) text(names ...string) (value string) {
	p.known = append(p.known, names...)
	for _, name := range names {
		value = cmp.Or(value, strings.TrimSpace(p.given[name]))
	}
	return value
}

func (p *properties) secret(names ...string) string {
	p.text(names...)
	for _, name := range names {
		if value := p.given[name]; value != "" {
			return p.hide(value)
		}
	}
	return ""
}

func (p *properties) hide(value string) string {
	if value != "" {
		p.secrets = append(p.secrets, value)
	}
	return value
}

func (p *properties) faultf(name, format string, args ...any) {
	p.faults = append(p.faults, fmt.Errorf("--kafka-property %s: %s", name, fmt.Sprintf(format, args...)))
}

// choice gives one of the choices, whatever its letter case, or "" if the setting is absent.
func (p *properties) choice(choices []string, names ...string) string {
	value := p.text(names...)
	for _, choice := range choices {
		if strings.EqualFold(value, choice) {
			return choice
		}
	}
	if value != "" {
		p.faultf(names[0], "%q is not supported; use %s", value, strings.Join(choices, ", "))
	}
	return ""
}

func (p *properties) number(name string, fallback int32) int32 {
	value := p.text(name)
	if value == "" {
		return fallback
	}
	n, err := strconv.ParseUint(value, 10, 31)
	if err != nil {
		p.faultf(name, "%q is not a whole number from 0 to 2147483647", value)
	}
	return int32(n)
}

func (p *properties) millis(name string, fallback int32) time.Duration {
	return time.Duration(p.number(name, fallback)) * time.Millisecond
}

func (c *Config) parseProperties(given map[string]string) error {
	p := &properties{given: given}
	codecs := map[string]kgo.CompressionCodec{
		"none": kgo.NoCompression(), "gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(),
		"lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
	}
	c.tuning = tuning{
		clientID:       cmp.Or(p.text("client.id"), "ingest"),
		rack:           p.text("client.rack"),
		session:        p.millis("session.timeout.ms", 10_000),
		heartbeat:      p.millis("heartbeat.interval.ms", 400),
		metadataAge:    max(p.millis("metadata.max.age.ms", 5000), 100*time.Millisecond),
		fetchWait:      p.millis("fetch.max.wait.ms", 500),
		linger:         p.millis("linger.ms", 10),
		txnTimeout:     p.millis("transaction.timeout.ms", 0),
		fetchBytes:     p.number("fetch.max.bytes", 0),
		partitionBytes: p.number("max.partition.fetch.bytes", 0),
		send:           p.number("max.request.size", 1<<20),
		compression:    codecs[cmp.Or(p.choice(sortedKeys(codecs), "compression.type"), "snappy")],
	}
	// These can only confirm what is always so.
	p.choice([]string{"read_committed"}, "isolation.level")
	p.choice([]string{"all", "-1"}, "acks")
	p.choice([]string{"true"}, "enable.idempotence")
	p.choice([]string{"use_all_dns_ips"}, "client.dns.lookup")
	p.choice([]string{"USER_INFO"}, "basic.auth.credentials.source")

	c.RegistryAuth = p.secret("basic.auth.user.info", "schema.registry.basic.auth.user.info")
	if _, password, ok := strings.Cut(c.RegistryAuth, ":"); ok {
		p.hide(password)
	} else if c.RegistryAuth != "" {
		p.faultf("basic.auth.user.info", "write it as USER:PASSWORD")
	}
	c.security = p.security()
	c.secrets = p.secrets
	for _, name := range sortedKeys(given) {
		if !slices.Contains(p.known, name) {
			p.faultf(name, "%s", p.advice(name))
		}
	}
	return errors.Join(p.faults...)
}

// advice explains an unknown name.
func (p *properties) advice(name string) string {
	if advice, ok := refused[name]; ok {
		return "leave it out: " + advice
	}
	for _, known := range p.known {
		if strings.HasSuffix(name, "."+known) || levenshtein.ComputeDistance(strings.ToLower(name), known) <= 2 {
			return "unknown; did you mean " + known + "?"
		}
	}
	return "unknown; docs/kafka.md and docs/authentication.md list the properties"
}
