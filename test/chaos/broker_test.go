package chaos

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ingest-dev/ingest/test/rig"
)

// A broker is a fake cluster that advertises a proxy, which harms single requests.
type broker struct {
	t        *testing.T
	cluster  *kfake.Cluster
	direct   string
	producer *kgo.Client

	mu    sync.Mutex
	traps []*brokerTrap
}

// A brokerTrap harms one request with the key, after skip others.
type brokerTrap struct {
	key   kmsg.Key
	skip  int
	harm  harm
	fired atomic.Bool
}

type advertised struct {
	net.Listener
	as net.Addr
}

func (a advertised) Addr() net.Addr { return a.as }

func newBroker(t *testing.T) *broker {
	b := &broker{t: t}
	front, err := net.Listen("tcp", "127.0.0.1:0")
	b.check(err)
	t.Cleanup(func() { _ = front.Close() })
	back, err := net.Listen("tcp", "127.0.0.1:0")
	b.check(err)
	b.direct = back.Addr().String()
	b.cluster, err = kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(partitions, "in"), kfake.GroupMinSessionTimeout(time.Second),
		kfake.ListenFn(func(string, string) (net.Listener, error) { return advertised{back, front.Addr()}, nil }))
	b.check(err)
	t.Cleanup(b.cluster.Close)
	go func() {
		for {
			client, err := front.Accept()
			if err != nil {
				return
			}
			go b.serve(client)
		}
	}()
	b.producer = b.client(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0))
	return b
}

func (b *broker) check(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

func (b *broker) url(topic string) string {
	return "kafka://" + b.cluster.ListenAddrs()[0] + "/" + topic
}

// client goes past the proxy.
func (b *broker) client(opts ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(opts, kgo.SeedBrokers(b.direct), kgo.Dialer(func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, b.direct)
	}))...)
	b.check(err)
	b.t.Cleanup(client.Close)
	return client
}

// committed reads what a read_committed consumer sees of a topic, up to a mark that it adds itself.
func (b *broker) committed(topic string) (messages []*kgo.Record) {
	ctx, cancel := context.WithTimeout(b.t.Context(), rig.Patience)
	defer cancel()
	open := len(b.cluster.PartitionInfos(topic))
	for partition := range open {
		b.check(b.producer.ProduceSync(ctx, &kgo.Record{Topic: topic, Partition: int32(partition), Key: []byte("end")}).FirstErr())
	}
	consumer := b.client(kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	for open > 0 {
		fetches := consumer.PollFetches(ctx)
		b.check(fetches.Err())
		for _, message := range fetches.Records() {
			if string(message.Key) == "end" {
				open--
			} else {
				messages = append(messages, message)
			}
		}
	}
	return messages
}

func (b *broker) add(trap *brokerTrap) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.traps = append(b.traps, trap)
}

func (b *broker) harmFor(request []byte) harm {
	b.mu.Lock()
	defer b.mu.Unlock()
	for i, trap := range b.traps {
		if trap.key != kmsg.Key(binary.BigEndian.Uint16(request[4:])) {
			continue
		}
		if trap.skip--; trap.skip < 0 {
			b.traps = slices.Delete(b.traps, i, i+1)
			trap.fired.Store(true)
			return trap.harm
		}
	}
	return harm{}
}

// serve takes a connection's requests one at a time, as a broker does.
func (b *broker) serve(client net.Conn) {
	defer func() { _ = client.Close() }()
	server, err := net.Dial("tcp", b.direct)
	if err != nil {
		return
	}
	defer func() { _ = server.Close() }()
	for request := readFrame(client); request != nil; request = readFrame(client) {
		forward := func() []byte {
			_, _ = server.Write(request)
			return readFrame(server)
		}
		var reply []byte
		switch h := b.harmFor(request); h.kind {
		case lost:
		case replyLost:
			forward()
		case cutShort:
			whole := forward()
			_, _ = client.Write(whole[:len(whole)/2])
		case repeated:
			reply = forward()
			b.repeat(request)
		default:
			h.before()
			reply = forward()
		}
		if _, err := client.Write(reply); err != nil || reply == nil {
			return
		}
	}
}

// repeat needs a connection of its own, as the broker counts each one's requests.
func (b *broker) repeat(request []byte) {
	if server, err := net.Dial("tcp", b.direct); err == nil {
		_, _ = server.Write(request)
		_ = server.SetDeadline(time.Now().Add(time.Second))
		readFrame(server)
		_ = server.Close()
	}
}

// readFrame returns a message with its length, or nil once the connection has ended.
func readFrame(from io.Reader) []byte {
	frame := make([]byte, 4)
	if _, err := io.ReadFull(from, frame); err != nil {
		return nil
	}
	frame = append(frame, make([]byte, binary.BigEndian.Uint32(frame))...)
	if _, err := io.ReadFull(from, frame[4:]); err != nil {
		return nil
	}
	return frame
}
