package kafka

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/oauth2"

	"github.com/ingest-dev/ingest/internal/retry"
)

// A partition is a split as the cluster last described it.
type partition struct {
	topic         string
	number        int32
	topicID       [16]byte
	leader, epoch int32
}

func splitName(topic string, number int32) string { return topic + "/" + strconv.Itoa(int(number)) }

func parseSplit(split string) (topic string, number int32, ok bool) {
	topic, digits, _ := strings.Cut(split, "/")
	n, err := strconv.ParseUint(digits, 10, 31)
	return topic, int32(n), err == nil
}

// id spells the topic's id as Kafka's tools do. Brokers before 2.8 give zeros.
func (p partition) id() string { return base64.RawURLEncoding.EncodeToString(p.topicID[:]) }

// A layout maps the name of each split to its partition. It is never changed once made.
type layout map[string]partition

// A mark is a place in a partition's log that a broker can look up.
type mark struct {
	time      int64
	isolation int8
}

const readCommitted = 1

var (
	logStart = mark{-2, readCommitted}
	// stableEnd stops short of the first open transaction; logEnd does not.
	stableEnd = mark{-1, readCommitted}
	logEnd    = mark{-1, 0}
	// localStart is the first offset that is not only in tiered storage.
	localStart = mark{-4, readCommitted}
)

// A cluster asks brokers about the topics of a Config.
type cluster struct {
	Config
	*kgo.Client
	id string
}

// maxBatchSize limits what one batch of records may decompress to.
const maxBatchSize = 128 << 20

// connect makes sure that a broker answers and accepts the credentials.
func connect(ctx context.Context, c Config) (*cluster, error) {
	// The library retries only briefly, so that outages are logged.
	client, err := c.client(kgo.RequestRetries(2), kgo.RetryBackoffFn(func(int) time.Duration { return 50 * time.Millisecond }),
		kgo.WithDecompressor(kgo.DefaultDecompressor(scratch{})), kgo.MaxDecompressBatchBytes(maxBatchSize))
	if err != nil {
		return nil, err
	}
	k := &cluster{Config: c, Client: client}
	// A broker that wants TLS or a login just hangs up, and does so every time.
	hungUp := func(err error) bool { return errors.As(err, new(*kgo.ErrFirstReadEOF)) || errors.Is(err, io.EOF) }
	hangUps := 0
	again := func(err error) bool {
		if hungUp(err) {
			hangUps++
		}
		return passing(err) && hangUps < 4
	}
	err = retry.Do(ctx, "connect to Kafka at "+c.hosts(), again, func() error {
		request := kmsg.NewPtrMetadataRequest()
		request.Topics = []kmsg.MetadataRequestTopic{}
		response, err := request.RequestWith(ctx, client)
		if err == nil && response.ClusterID != nil {
			k.id = *response.ClusterID
		}
		return err
	})
	if err != nil {
		client.Close()
		if hungUp(err) || !passing(err) {
			err = fmt.Errorf("%w; check security.protocol and the ssl.* and sasl.* properties", err)
		}
		return nil, err
	}
	return k, nil
}

// passing reports whether an error may go away by itself.
func passing(err error) bool {
	if code, ok := errors.AsType[*kerr.Error](err); ok {
		return code.Retriable
	}
	if token, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		return token.Response.StatusCode >= http.StatusInternalServerError || token.Response.StatusCode == http.StatusTooManyRequests
	}
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "remote error" { // a TLS alert
		return false
	}
	return !errors.As(err, new(*tls.CertificateVerificationError)) && !errors.As(err, new(tls.RecordHeaderError))
}

func (k *cluster) retry(ctx context.Context, what string, try func() error) error {
	return retry.Do(ctx, what+" "+k.String(), passing, try)
}

// describe finds the partitions that exist now.
func (k *cluster) describe(ctx context.Context) (layout, error) {
	request := kmsg.NewPtrMetadataRequest()
	request.AllowAutoTopicCreation = false
	for _, name := range k.names {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	response, err := request.RequestWith(ctx, k)
	if err != nil {
		return nil, err
	}
	parts := layout{}
	for _, t := range response.Topics {
		if t.Topic == nil || !k.reads(*t.Topic) || t.ErrorCode == kerr.UnknownTopicOrPartition.Code {
			continue
		}
		if err := kerr.ErrorForCode(t.ErrorCode); err != nil {
			return nil, fmt.Errorf("topic %s: %w", *t.Topic, err)
		}
		for _, p := range t.Partitions {
			parts[splitName(*t.Topic, p.Partition)] = partition{*t.Topic, p.Partition, t.TopicID, p.Leader, p.LeaderEpoch}
		}
	}
	return parts, nil
}

// layout is describe, retried through outages.
func (k *cluster) layout(ctx context.Context) (parts layout, err error) {
	err = k.retry(ctx, "describe", func() error {
		parts, err = k.describe(ctx)
		return err
	})
	return parts, err
}

// existing is layout, for a start: a named topic must exist. One that was created a moment ago
// gets time to become known to every broker.
func (k *cluster) existing(ctx context.Context) (layout, error) {
	for attempt := 0; ; attempt++ {
		parts, err := k.layout(ctx)
		missing := slices.IndexFunc(k.names, func(name string) bool { return parts[splitName(name, 0)].topic == "" })
		if err != nil || missing < 0 {
			return parts, err
		}
		if attempt == 10 {
			return nil, fmt.Errorf("topic %s does not exist at %s; check its name, or create it", k.names[missing], k.hosts())
		}
		if err := retry.Sleep(ctx, 200*time.Millisecond); err != nil {
			return nil, err
		}
	}
}

// lookUp asks each leader for a mark. It returns the answers that it got beside any error.
// A time after the last record gives -1.
func (k *cluster) lookUp(ctx context.Context, parts layout, m mark) (map[string]int64, error) {
	byLeader := map[int32]map[string][]kmsg.ListOffsetsRequestTopicPartition{}
	var failure error
	for split, p := range parts {
		if p.leader < 0 {
			failure = fmt.Errorf("%s: %w", split, kerr.LeaderNotAvailable)
			continue
		}
		if byLeader[p.leader] == nil {
			byLeader[p.leader] = map[string][]kmsg.ListOffsetsRequestTopicPartition{}
		}
		asked := kmsg.NewListOffsetsRequestTopicPartition()
		asked.Partition, asked.Timestamp, asked.CurrentLeaderEpoch = p.number, m.time, p.epoch
		byLeader[p.leader][p.topic] = append(byLeader[p.leader][p.topic], asked)
	}
	offsets := make(map[string]int64, len(parts))
	for leader, topics := range byLeader {
		request := kmsg.NewPtrListOffsetsRequest()
		request.IsolationLevel = m.isolation
		for topic, asked := range topics {
			request.Topics = append(request.Topics, kmsg.ListOffsetsRequestTopic{Topic: topic, Partitions: asked})
		}
		response, err := k.Broker(int(leader)).RetriableRequest(ctx, request)
		if err != nil {
			failure = err
			continue
		}
		for _, t := range response.(*kmsg.ListOffsetsResponse).Topics {
			for _, p := range t.Partitions {
				split := splitName(t.Topic, p.Partition)
				if err := kerr.ErrorForCode(p.ErrorCode); err != nil {
					failure = fmt.Errorf("%s: %w", split, err)
				} else {
					offsets[split] = p.Offset
				}
			}
		}
	}
	return offsets, failure
}

// offsets is lookUp, retried until every partition that still exists has answered.
func (k *cluster) offsets(ctx context.Context, parts layout, m mark) (offsets map[string]int64, err error) {
	err = k.retry(ctx, "list the offsets of", func() error {
		// A new leader needs a moment, which is not worth a warning.
		for attempt := 0; ; attempt++ {
			offsets, err = k.lookUp(ctx, parts, m)
			if err == nil || !passing(err) || attempt == 3 {
				return err
			}
			if err := retry.Sleep(ctx, 50*time.Millisecond); err != nil {
				return err
			}
			fresh, err := k.describe(ctx)
			if err != nil {
				return err
			}
			parts = fresh.only(func(split string) bool { return parts[split].topic != "" })
		}
	})
	return offsets, err
}

// bounds gives where each partition's log starts, and the mark at which it ends.
func (k *cluster) bounds(ctx context.Context, parts layout, end mark) (starts, ends map[string]int64, err error) {
	starts, err = k.offsets(ctx, parts, logStart)
	if err == nil {
		ends, err = k.offsets(ctx, parts, end)
	}
	return starts, ends, err
}

func (l layout) only(keep func(split string) bool) layout {
	kept := layout{}
	for split, p := range l {
		if keep(split) {
			kept[split] = p
		}
	}
	return kept
}

// splits lists the names by topic and number.
func (l layout) splits() []string {
	names := sortedKeys(l)
	slices.SortFunc(names, func(a, b string) int {
		return cmp.Or(cmp.Compare(l[a].topic, l[b].topic), cmp.Compare(l[a].number, l[b].number))
	})
	return names
}
