package e2e

import (
	"net/http"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ingest-dev/ingest/test/rig"
)

func TestRejectsOutliveACatalogThatDeniesTheirTableForAMoment(t *testing.T) {
	t.Parallel()
	for _, method := range []string{http.MethodGet, http.MethodPost} {
		t.Run(method, func(t *testing.T) {
			t.Parallel()
			lake := rig.Remote(t)
			addEvents(t, lake, 0, 100, "{bad}\n")
			commit := holdNext(lake.CatalogProxy, rig.Appends)
			run := lake.Start(loadEvents("--follow", "--checkpoint", "50")...)
			untilHeld(run, commit)
			denied := lake.CatalogProxy.Add(rig.Rule{Match: rig.Requests(method, "events_rejects"), Times: 1, Fault: rig.Fail(http.StatusNotFound)})
			commit.Release()
			denied.Wait(1)
			addEvents(t, lake, 100, 200)
			rig.Eventually(t, "it has gone on, or given up", func() bool { return !run.Running() || len(lake.Rows(eventsTable)) == 200 })
			run.Stop()
			lake.Run(loadEvents()...).Expect(0)
			lake.Audit(eventsTable, rig.Want{IDs: rig.IDs(0, 200), Read: 201})
		})
	}
}

func TestAnInstanceThatLosesItsTurnWhileItAppendsRejectsGoesOn(t *testing.T) {
	t.Parallel()
	lake, broker := rig.Remote(t), newKafka(t, 1, "events")
	broker.produce("events", 0, 100)
	run := lake.Start(broker.into("events", "--upsert-key", "id")...)
	untilKafkaRows(run, lake, "events", 100)
	rejects := holdNext(lake.CatalogProxy, rig.Requests(http.MethodPost, "/events_rejects"))
	broker.send(kafkaRecords("events", 1, "{bad}")...)
	untilHeld(run, rejects)
	kafka := broker.client()
	groups, err := kadm.NewClient(kafka).DescribeGroups(t.Context())
	must(t, err)
	group := groups.Sorted()[0]
	_, err = (&kmsg.LeaveGroupRequest{Group: group.Group, Members: []kmsg.LeaveGroupRequestMember{{MemberID: group.Members[0].MemberID}}}).RequestWith(t.Context(), kafka)
	must(t, err)
	run.UntilLogged("going on from the stored positions")

	rejects.Release()
	broker.produce("events", 100, 200)
	untilKafkaRows(run, lake, "events", 200)
	run.Stop().Expect(0)
	lake.Audit(eventsTable, rig.Want{IDs: rig.IDs(0, 200), Read: 201})
}

func TestADroppedRejectsTableComesBackWithTheNextReject(t *testing.T) {
	t.Parallel()
	lake := rig.Local(t)
	addEvents(t, lake, 0, 100, "{old}\n")
	lake.Run(loadEvents()...).Expect(0)
	lake.Drop(eventsTable + "_rejects")
	addEvents(t, lake, 100, 200)
	lake.Run(loadEvents()...).Expect(0)
	addEvents(t, lake, 200, 300, "{new}\n")
	lake.Run(loadEvents()...).Expect(0)
	lake.Audit(eventsTable+"_rejects", rig.Want{Rows: []rig.Row{{"raw": []byte("{new}")}}})
}
