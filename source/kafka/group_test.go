package kafka

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ingest-dev/ingest/test/must"
)

// instance reads topic a as a member of group g.
func (b *broker) instance(table *store) (f *feed, stop func()) {
	f = table.feed(b.source("a", Options{}))
	stop, _ = f.run(b.t)
	eventually(b.t, "the instance has joined", func() bool {
		m := f.source.member.Load()
		if m == nil {
			return false
		}
		m.mu.Lock()
		defer m.mu.Unlock()
		return m.decided
	})
	return f, stop
}

func TestMembersSharePartitionsAndGroupOffsetsFollow(t *testing.T) {
	b, table := newBroker(t, kfake.SeedTopics(4, "a")), newStore()
	table.group = "g"
	first, stop := b.instance(table)
	second, _ := b.instance(table)
	sent := 0
	eventually(t, "both read", func() bool {
		before := first.read()
		b.produce(numbered("a", 4, sent, sent+40))
		sent += 40
		table.expect(t, 0, sent)
		return first.read() == before+20 && second.read() > 0
	})
	stop()
	check(t, first.source.Close())
	b.produce(numbered("a", 4, sent, sent+40))
	table.expect(t, 0, sent+40)
	eventually(t, "the group's offsets are the stored ones", func() bool {
		var sum int64
		for _, o := range must.Get(second.source.kafka.groupOffsets(t.Context(), "g", false)) {
			sum += o.offset
		}
		return sum == int64(sent+40)
	})
}

func TestOneMemberIsActiveUntilItLeaves(t *testing.T) {
	b, table := newBroker(t, kfake.SeedTopics(4, "a")), newStore()
	table.group, table.exclusive = "g", true
	active, stop := b.instance(table)
	standby, _ := b.instance(table)
	b.produce(numbered("a", 4, 0, 100))
	table.expect(t, 0, 100)
	stop()
	check(t, active.source.Close())
	b.produce(numbered("a", 4, 100, 150))
	table.expect(t, 0, 150)
	if active.read() != 100 || standby.read() != 50 {
		t.Fatalf("the members read %d and %d", active.read(), standby.read())
	}
}

// Sessions last longer than a test waits. The first member lives on, and is removed with the dead one.
func TestAStartingMemberDoesNotWaitForADeadOne(t *testing.T) {
	b, table := newBroker(t, kfake.SeedTopics(4, "a")), newStore()
	table.group = "g"
	b.instance(table)
	dead, stop := b.instance(table)
	stop()
	dead.source.member.Load().stop()
	b.produce(numbered("a", 4, 0, 100))
	b.instance(table)
	table.expect(t, 0, 100)
}

func TestTheFirstMemberReadsWhileItJoins(t *testing.T) {
	b, table := newBroker(t, kfake.SeedTopics(4, "a")), newStore()
	table.group = "g"
	ctx, admit := context.WithCancel(t.Context())
	defer admit()
	b.ControlKey(kmsg.JoinGroup.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		b.SleepControl(func() { <-ctx.Done() })
		return nil, nil, false
	})
	b.produce(numbered("a", 4, 0, 100))
	table.feed(b.source("a", Options{})).run(t)
	table.expect(t, 0, 100)
}

func TestOnlyAnEndedProcessOfThisHostCountsAsDead(t *testing.T) {
	ended := exec.Command(os.Args[0], "-test.run=^$")
	check(t, ended.Run())
	host, _, _ := strings.Cut(processTag(), "/")
	for clientID, want := range map[string]bool{
		"ingest" + processTag():                                   false,
		fmt.Sprintf("ingest%s/%d/1", host, os.Getpid()):           true,
		fmt.Sprintf("ingest%s/%d/1", host, os.Getppid()):          false,
		fmt.Sprintf("ingest%s/%d/1", host, ended.Process.Pid):     true,
		fmt.Sprintf("ingest%s-far/%d/1", host, ended.Process.Pid): false,
		"consumer-1": false,
	} {
		if diedHere(clientID) != want {
			t.Errorf("diedHere(%q) is not %v", clientID, want)
		}
	}
}
