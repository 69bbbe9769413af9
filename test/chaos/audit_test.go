package chaos

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/ingest-dev/ingest/test/rig"
)

var badMark = regexp.MustCompile(`bad-\d+-`)

// expected works out the output of the first n records, without any of the product's code.
func (s scenario) expected(n int) (rows, rejects []rig.Row) {
	kept := map[any]rig.Row{}
	for id := range n {
		rec := s.record(id)
		row := rig.Row{"id": id, "key": rec.Key, "name": rec.Name, "amount": id % 100}
		if rec.extra != "" {
			row[rec.extra] = id
		}
		switch {
		case rec.bad:
			rejects = append(rejects, rig.Row{"mark": rec.Amount})
		case rec.tombstone:
			delete(kept, rec.Key)
		case s.mode == "upsert":
			kept[rec.Key] = row
		case s.mode == "window":
			group := fmt.Sprint(id/windowSize, rec.Name)
			if kept[group] == nil {
				kept[group] = rig.Row{"id": id, "name": rec.Name, "n": 0, "amount": 0}
			}
			sum := kept[group]
			sum["n"], sum["amount"] = sum["n"].(int)+1, sum["amount"].(int)+id%100
		case s.mode != "filter" || id%5 > 0:
			kept[id] = row
		}
	}
	return slices.Collect(maps.Values(kept)), rejects
}

// audit accounts for every record: it is in the rows as the mode has it, or once among the rejects.
func (r *run) audit() {
	rows, rejects := r.expected(r.fed)
	var refused []rig.Row
	refuse := func(raw []byte, reason any) {
		mark := string(badMark.Find(raw))
		if mark == "" {
			r.t.Errorf("the sound record %q was rejected: %v", raw, reason)
		}
		refused = append(refused, rig.Row{"mark": mark})
	}
	if r.toTopic {
		var sent []rig.Row
		for _, message := range r.broker.committed("out") {
			var row rig.Row
			decoder := json.NewDecoder(bytes.NewReader(message.Value))
			decoder.UseNumber()
			r.check(decoder.Decode(&row))
			sent = append(sent, row)
		}
		r.check(rig.Compare(sent, rows))
		for _, message := range r.broker.committed("out_rejects") {
			refuse(message.Value, message.Headers)
		}
	} else {
		r.lake.Audit("default.t", rig.Want{Rows: rows})
		for _, row := range r.lake.Rows("default.t_rejects") {
			raw, _ := row["raw"].([]byte)
			refuse(raw, row["reason"])
		}
	}
	if err := rig.Compare(refused, rejects); err != nil {
		r.t.Fatalf("the rejects: %v", err)
	}
	r.total.add("records audited", r.fed)
	r.total.add("rejects audited", len(rejects))
}
