package e2e

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/ingest-dev/ingest/test/rig"
)

func TestUpsertsEqualAMapThroughKillsUpkeepAndOtherWriters(t *testing.T) {
	t.Parallel()
	for seed, flags := range [][]string{
		{"--partition-by", "part"},
		{"--table-property", "format-version=3"},
	} {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { runUpsertModel(t, uint64(seed), flags) })
	}
}

func runUpsertModel(t *testing.T, seed uint64, flags []string) {
	t.Parallel()
	const keys = 150
	random := rand.New(rand.NewPCG(seed, 0))
	// iceberg-go's copy-on-write delete copies deleted rows too.
	log := newUpsertLog(t, rig.Remote(t), append(flags, "--table-property", "write.delete.mode=merge-on-read")...)
	stream := func() {
		for range 1 + random.IntN(3) {
			var events []string
			for range 1 + random.IntN(30) {
				switch id, part := random.Int64N(keys), random.Int64N(3); random.IntN(6) {
				case 0:
					events = append(events, log.remove(id))
				case 1:
					events = append(events, log.put(id, part, unavailable))
				default:
					events = append(events, log.put(id, part, fmt.Sprint("v", random.Uint32())))
				}
			}
			log.write(events...)
			time.Sleep(time.Duration(random.IntN(40)) * time.Millisecond)
		}
	}
	log.load(log.putAll(0, keys/2, "first")...)
	p := log.follow()
	// Another writer's change of a row is ordered only against events that are committed.
	settled := func() {
		log.settle(p)
		log.check(rig.Compare(log.Rows(upsertTable), log.want()))
	}
	actions := []func(id int64){
		func(int64) { p.Kill(); p = log.follow() },
		func(int64) { settled(); p.Stop().Expect(0); p = log.follow() },
		func(int64) { log.Compact(upsertTable) },
		func(int64) {
			upkeep := log.Start("maintain", "--table", "t")
			stream()
			upkeep.Wait().Expect(0)
		},
		func(id int64) {
			settled()
			column := iceberg.Reference("id")
			log.Delete(upsertTable, iceberg.NewAnd(iceberg.GreaterThanEqual(column, id), iceberg.LessThan(column, id+5)))
			for i := range int64(5) {
				delete(log.rows, id+i)
			}
		},
		func(id int64) {
			// This doubles a key, and the next event of that key replaces both rows.
			settled()
			log.Append(upsertTable, fmt.Sprintf(`{"id":%d,"part":1,"status":"double"} {"id":%d,"part":2,"status":"new"}`, id, keys+log.marks))
			log.rows[int64(keys+log.marks)] = rig.Row{"id": keys + log.marks, "part": 2, "status": "new"}
			log.write(log.put(id, 0, "single"))
		},
	}
	for _, action := range random.Perm(3 * len(actions)) {
		stream()
		actions[action%len(actions)](random.Int64N(keys))
	}
	settled()
	p.Stop().Expect(0)
	log.audit()
}
