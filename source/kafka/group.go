package kafka

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A member is this process in a consumer group. The group only hands out partitions: its client
// fetches nothing, and the stored positions keep the output exact whatever it believes. That is
// what allows a member to read before it has joined, and to put others out of the group.
type member struct {
	name      string
	exclusive bool
	client    *kgo.Client
	stop      context.CancelFunc
	// changed says that the share has, and joined closes at the first assignment.
	changed, joined chan struct{}

	mu       sync.Mutex
	assigned map[string]bool
	// presumed says that the group was empty, and has yet to assign this member anything.
	presumed, decided bool
	refusal           error
	// revoking holds a channel for each rebalance that waits for the attending reader.
	attended bool
	revoking []chan struct{}
}

// A share is the partitions that a member should read.
type share struct {
	all    bool
	splits map[string]bool
	// decided is false until there is a first assignment.
	decided bool
	// refusal is an error of the group that no retry will mend.
	refusal error
}

func (s share) has(split string) bool { return s.all || s.splits[split] }

func join(ctx context.Context, k *cluster, name string, exclusive bool) (*member, error) {
	others, err := k.livingMembers(ctx, name)
	if err != nil {
		return nil, err
	}
	lasting, stop := context.WithCancel(context.Background())
	m := &member{
		name: name, exclusive: exclusive, stop: stop, presumed: len(others) == 0,
		assigned: map[string]bool{}, changed: make(chan struct{}, 1), joined: make(chan struct{}),
	}
	balancer := kgo.CooperativeStickyBalancer()
	if exclusive {
		balancer = allToOne{balancer}
	}
	opts := []kgo.Opt{
		kgo.WithContext(lasting), kgo.ClientID(k.clientID + processTag()), kgo.WithHooks(m), kgo.AlwaysRetryEOF(),
		kgo.ConsumerGroup(name), kgo.Balancers(balancer), kgo.DisableAutoCommit(),
		kgo.SessionTimeout(k.session), kgo.HeartbeatInterval(k.heartbeat),
		kgo.MetadataMaxAge(k.metadataAge), kgo.MetadataMinAge(min(k.metadataAge, time.Second)),
		kgo.OnPartitionsAssigned(m.assign), kgo.OnPartitionsRevoked(m.revoke), kgo.OnPartitionsLost(m.revoke),
		kgo.AdjustFetchOffsetsFn(func(context.Context, map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
			return map[string]map[int32]kgo.Offset{}, nil
		}),
		kgo.ConsumeTopics(k.names...),
	}
	if k.pattern != nil {
		opts = append(opts, kgo.ConsumeRegex(), kgo.ConsumeTopics(k.pattern.String()), kgo.ConsumeExcludeTopics("^__"))
	}
	if m.client, err = k.client(opts...); err != nil {
		stop()
		return nil, err
	}
	if len(others) > 0 {
		go m.oustIfStuck(lasting, k, others)
	}
	return m, nil
}

func (m *member) assign(_ context.Context, _ *kgo.Client, topics map[string][]int32) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for topic, numbers := range topics {
		for _, number := range numbers {
			m.assigned[splitName(topic, number)] = true
		}
	}
	if !m.decided {
		close(m.joined)
	}
	m.presumed, m.decided = false, true
	signal(m.changed)
}

// revoke holds up the rebalance until the reader has committed what it read from the partitions.
func (m *member) revoke(ctx context.Context, _ *kgo.Client, topics map[string][]int32) {
	m.mu.Lock()
	for topic, numbers := range topics {
		for _, number := range numbers {
			delete(m.assigned, splitName(topic, number))
		}
	}
	if !m.attended || len(topics) == 0 {
		m.mu.Unlock()
		return
	}
	done := make(chan struct{})
	m.revoking = append(m.revoking, done)
	signal(m.changed)
	m.mu.Unlock()
	select {
	case <-done:
	case <-ctx.Done():
	}
}

// OnGroupManageError implements kgo.HookGroupManageError. The library rejoins after any error.
func (m *member) OnGroupManageError(err error) {
	switch {
	case errors.Is(err, context.Canceled):
		return
	case errors.Is(err, kerr.GroupAuthorizationFailed):
		err = fmt.Errorf("%w; allow this user to read the group", err)
	case errors.Is(err, kerr.InvalidSessionTimeout):
		err = fmt.Errorf("%w; set --kafka-property session.timeout.ms to what the brokers allow", err)
	default:
		slog.Warn("lost its place in the consumer group; joining again", "group", m.name, "error", err)
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.refusal = fmt.Errorf("join consumer group %s: %w", m.name, err)
	signal(m.changed)
}

// share gives the present assignment. Calling done lets the rebalances that led to it go on.
func (m *member) share() (s share, done func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	waiting := m.revoking
	m.revoking = nil
	s = share{m.presumed || m.exclusive && len(m.assigned) > 0, maps.Clone(m.assigned), m.presumed || m.decided, m.refusal}
	return s, func() {
		for _, rebalance := range waiting {
			close(rebalance)
		}
	}
}

// attend makes rebalances wait for the caller, until it calls the result.
func (m *member) attend() func() {
	set := func(attended bool) {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.attended = attended
	}
	set(true)
	return func() {
		set(false)
		_, done := m.share()
		done()
	}
}

// leave does not wait out a rebalance: the next member to start clears away what is left.
func (m *member) leave() {
	select {
	case <-m.joined:
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		if err := m.client.LeaveGroupContext(ctx); err != nil {
			slog.Debug("leave the consumer group", "group", m.name, "error", err)
		}
	default:
	}
	m.stop()
	m.client.Close()
}

// allToOne gives every partition to the member that has some, so that the turn passes only when it leaves.
type allToOne struct{ kgo.GroupBalancer }

func (allToOne) ProtocolName() string { return "ingest-exclusive" }

func (a allToOne) MemberBalancer(members []kmsg.JoinGroupResponseMember) (kgo.GroupMemberBalancer, map[string]struct{}, error) {
	balancer, err := kgo.NewConsumerBalancer(a, members)
	if err != nil {
		return nil, nil, err
	}
	return balancer, balancer.MemberTopics(), nil
}

func (allToOne) Balance(balancer *kgo.ConsumerBalancer, topics map[string]int32) kgo.IntoSyncAssignment {
	chosen, _ := balancer.MemberAt(0)
	newest := int32(-2)
	balancer.EachMember(func(m *kmsg.JoinGroupResponseMember, meta *kmsg.ConsumerMemberMetadata) {
		if len(meta.OwnedPartitions) > 0 && meta.Generation > newest {
			chosen, newest = m, meta.Generation
		}
	})
	plan := balancer.NewPlan()
	for topic, count := range topics {
		for number := range count {
			plan.AddPartition(chosen, topic, number)
		}
	}
	return plan
}
