// Package kafka reads topics as a stream.Source, and writes one as a stream.Sink.
package kafka

import (
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingest-dev/ingest/stream"
)

const scheme = "kafka://"

// A Config names brokers and topics, and holds what it takes to reach them.
type Config struct {
	// RegistryAuth is "user:password" for the schema registry, or empty.
	RegistryAuth string

	brokers []string
	// spelled is the topics as they were typed. They are either names or a pattern.
	spelled string
	names   []string
	pattern *regexp.Regexp

	security []kgo.Opt
	secrets  []string
	tuning
	// newcomers holds the topics that WatchTopics saw appear. --start does not apply to them.
	newcomers *sync.Map
}

// Parse reads kafka://brokers/topics and the --kafka-property settings. It contacts no broker.
func Parse(url string, props map[string]string) (Config, error) {
	const form = "write kafka://HOST:PORT/TOPIC, with commas between several brokers or topics"
	if len(url) < len(scheme) || !strings.EqualFold(url[:len(scheme)], scheme) {
		return Config{}, stream.Usagef("not a Kafka address; %s", form)
	}
	if strings.Contains(url, "@") {
		return Config{}, stream.Usagef("a Kafka address takes no user or password; set sasl.username and sasl.password with --kafka-property")
	}
	brokers, topics, _ := strings.Cut(url[len(scheme):], "/")
	c := Config{brokers: list(brokers), spelled: strings.Trim(topics, "/ "), newcomers: new(sync.Map)}
	if len(c.brokers) == 0 || len(list(c.spelled)) == 0 {
		return Config{}, stream.Usagef("%s lacks a broker or a topic; %s", url, form)
	}
	if err := errors.Join(c.parseTopics(), c.parseProperties(props)); err != nil {
		return Config{}, stream.Usagef("%w", err)
	}
	return c, nil
}

func list(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == ',' || r == ' ' })
}

var (
	plainNames = regexp.MustCompile(`^[\w., -]+$`)
	starNames  = regexp.MustCompile(`^[\w.*, -]+$`)
	// A star after anything but a dot is meant as in a shell: nobody wants "any number of dashes".
	shellStar = regexp.MustCompile(`(^|[^.*])\*+`)
)

func (c *Config) parseTopics() error {
	expr := c.spelled
	switch {
	case plainNames.MatchString(expr):
		c.names = slices.Compact(slices.Sorted(slices.Values(list(expr))))
		return nil
	case starNames.MatchString(expr):
		expr = shellStar.ReplaceAllString(strings.Join(list(expr), "|"), "$1.*")
	}
	if _, err := regexp.Compile(expr); err != nil {
		return stream.Usagef("Kafka topics %q are neither a list of names nor a pattern: %w", c.spelled, err)
	}
	var err error
	c.pattern, err = regexp.Compile("^(?:" + expr + ")$")
	return err
}

// String is the address, which holds no secret.
func (c Config) String() string { return scheme + c.hosts() + "/" + c.spelled }

func (c Config) hosts() string { return strings.Join(c.brokers, ",") }

// Secrets lists the values that must never be shown.
func (c Config) Secrets() []string { return c.secrets }

// Only narrows the Config to one topic.
func (c Config) Only(topic string) Config {
	c.spelled, c.names, c.pattern = topic, []string{topic}, nil
	return c
}

// reads reports whether the topic is one of those named. A pattern never takes in the topics in
// which brokers keep their own state.
func (c Config) reads(topic string) bool {
	if c.pattern != nil {
		return c.pattern.MatchString(topic) && !strings.HasPrefix(topic, "__")
	}
	return slices.Contains(c.names, topic)
}

// client makes a client that connects when it is first used.
func (c Config) client(opts ...kgo.Opt) (*kgo.Client, error) {
	common := []kgo.Opt{kgo.SeedBrokers(c.brokers...), kgo.ClientID(c.clientID), kgo.DisableClientMetrics()}
	client, err := kgo.NewClient(slices.Concat(common, c.security, opts)...)
	if err != nil {
		return nil, stream.Usagef("%s: %w", c, err)
	}
	return client, nil
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
