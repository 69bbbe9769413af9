// Package rig runs the real binary against servers on loopback, breaks what passes between them,
// and audits the tables with a reader that shares no code with the writer.
//
//	func TestMain(m *testing.M) { rig.Main(m) }
//
//	func TestALostReplyAddsNoRowTwice(t *testing.T) {
//		lake := rig.Remote(t) // or rig.Local(t), for the embedded catalog on disk
//		lake.WriteFile("in.jsonl", rig.Lines(0, 1000))
//		lost := lake.CatalogProxy.Add(rig.Rule{Match: rig.Appends, Times: 1, Fault: rig.FailAfter(503)})
//
//		lake.Run("--from", "in.jsonl", "--table", "events").Expect(0)
//
//		lost.Wait(1)
//		lake.Audit("default.events", rig.Want{IDs: rig.IDs(0, 1000)})
//	}
//
// Everything that the rig starts is stopped when its test ends.
package rig
