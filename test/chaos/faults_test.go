package chaos

import (
	"fmt"
	"net/http"
	"os"
	"regexp"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ingest-dev/ingest/test/rig"
)

// What can happen to a request.
const (
	lost      = "lost"
	delayed   = "delayed"
	repeated  = "repeated"
	cutShort  = "cut short"
	replyLost = "applied with the reply lost"
	refused   = "applied and answered 503"
	// orphaned is a request that arrives after its sender was killed.
	orphaned = "applied after a kill"
)

// A harm is one of those. The zero harm is none.
type harm struct {
	kind string
	// pause holds back a delayed request, and an orphaned one once killed is closed.
	pause  time.Duration
	killed chan struct{}
}

func (h harm) before() {
	if h.killed != nil {
		select {
		case <-h.killed:
		case <-time.After(rig.Patience):
		}
	}
	time.Sleep(h.pause)
}

func (h harm) fault() rig.Fault {
	faults := map[string]rig.Fault{lost: rig.Drop, repeated: rig.Repeat, cutShort: cutReply, replyLost: rig.LoseReply, refused: rig.FailAfter(503)}
	if fault, ok := faults[h.kind]; ok {
		return fault
	}
	return func(x *rig.Exchange) *rig.Reply {
		h.before()
		return x.Forward()
	}
}

// cutReply promises a body where the reply has none to cut.
var cutReply = rig.Falsify(func(r *rig.Reply) {
	half := len(r.Body) / 2
	r.Body, r.Missing = r.Body[:half], max(1, len(r.Body)-half)
})

// An armed fault waits for its request.
type armed struct {
	server, what string
	fired        func() bool
}

// A target is a kind of request: those that match at a proxy, or else the broker's with the key.
type target struct {
	server, name string
	proxy        *rig.Proxy
	match        rig.Match
	key          kmsg.Key
	// atStart says that only a starting instance is sure to send it.
	atStart bool
}

func (r *run) targets() (all []target) {
	if p := r.lake.CatalogProxy; p != nil {
		commit := target{server: "catalog", name: "commit", proxy: p, match: rig.Appends}
		all = append(all, commit, commit, commit, target{server: "catalog", name: "load", proxy: p, match: rig.Loads})
	}
	if p := r.lake.S3Proxy; p != nil {
		all = append(all,
			target{server: "store", name: "PUT of data", proxy: p, match: rig.Requests(http.MethodPut, ".parquet")},
			target{server: "store", name: "PUT of metadata", proxy: p, match: rig.Requests(http.MethodPut, "/metadata/")},
			target{server: "store", name: "GET", proxy: p, match: rig.Requests(http.MethodGet, ""), atStart: true})
	}
	onBroker := func(atStart bool, keys ...kmsg.Key) {
		for _, key := range keys {
			all = append(all, target{server: "broker", name: key.Name(), key: key, atStart: atStart})
		}
	}
	if r.broker != nil {
		onBroker(false, kmsg.Fetch, kmsg.Heartbeat)
		onBroker(true, pick(r.random, kmsg.JoinGroup, kmsg.SyncGroup, kmsg.ListOffsets, kmsg.Metadata))
	}
	if r.toTopic {
		onBroker(false, kmsg.Produce, kmsg.AddPartitionsToTxn, kmsg.AddOffsetsToTxn, kmsg.TxnOffsetCommit, kmsg.EndTxn, kmsg.EndTxn)
		onBroker(true, kmsg.InitProducerID, kmsg.OffsetFetch)
	}
	return all
}

func (r *run) arm(at target, kind string, skip int) harm {
	h := harm{kind: kind, pause: r.upTo(400 * time.Millisecond)}
	if kind == orphaned {
		h.killed = make(chan struct{})
	}
	a := armed{server: at.server, what: kind}
	if at.proxy != nil {
		trap := at.proxy.Add(rig.Rule{Match: at.match, Skip: skip, Times: 1, Fault: h.fault()})
		a.fired = func() bool { return trap.Fired() > 0 }
	} else {
		trap := &brokerTrap{key: at.key, skip: skip, harm: h}
		r.broker.add(trap)
		a.fired = trap.fired.Load
	}
	r.t.Logf("%s: a %s is %s", at.server, at.name, kind)
	r.armed = append(r.armed, a)
	return h
}

func (r *run) drawHarm(at target) string {
	if at.proxy == nil {
		return pick(r.random, lost, delayed, repeated, cutShort, replyLost)
	}
	return pick(r.random, lost, delayed, repeated, cutShort, replyLost, refused)
}

// untilFired is the proof that no fault was only planned.
func (r *run) untilFired() {
	for _, a := range r.armed {
		r.until(fmt.Sprintf("a request to the %s to be %s", a.server, a.what), a.fired)
		r.total.add(fmt.Sprintf("%s requests %s", a.server, a.what), 1)
		r.total.add("requests harmed in all", 1)
	}
	r.armed = nil
}

func (r *run) upTo(limit time.Duration) time.Duration {
	return time.Duration(r.random.Int64N(int64(limit)))
}

// open starts the instances all at once, with a fault in the creation of the table, and often kills one early.
func (r *run) open() {
	if p := r.lake.CatalogProxy; p != nil {
		at := target{server: "catalog", name: "POST", proxy: p, match: rig.Requests(http.MethodPost, "")}
		r.arm(at, r.drawHarm(at), r.random.IntN(3))
	}
	r.feed()
	if r.startAll(); r.random.IntN(4) > 0 {
		r.interrupt(os.Kill)
	}
	r.untilCommit()
}

// step deals one blow, and mostly lets the pipeline commit before the next.
func (r *run) step() {
	r.feed()
	r.startAll()
	targets := r.targets()
	switch n := r.random.IntN(20); {
	case n < 7 && targets != nil:
		r.harmRequests(targets)
	case n < 10 && targets != nil:
		r.killDuringRequest(pick(r.random, targets...))
	case n == 10:
		r.interrupt(syscall.SIGTERM)
	case n == 11 || n == 12:
		r.freeze()
	case n == 13 && !r.toTopic:
		r.fillDisk()
	case n < 16 && n > 13 && r.upkeep:
		r.maintainAlongside()
	default:
		r.interrupt(os.Kill)
	}
	if r.commitsAtBlow = r.commits(); r.random.IntN(3) > 0 {
		r.untilCommit()
	}
}

// harmRequests leaves its faults armed, so that they meet those of the next steps.
func (r *run) harmRequests(targets []target) {
	restart := false
	for range 1 + r.random.IntN(3) {
		at := pick(r.random, targets...)
		if skip := r.random.IntN(3); at.atStart {
			r.arm(at, r.drawHarm(at), 0)
			restart = true
		} else {
			r.arm(at, r.drawHarm(at), skip)
		}
	}
	if restart {
		r.restartUntilFired()
	}
}

func (r *run) restartUntilFired() {
	for _, a := range r.armed {
		for !a.fired() {
			r.killAll()
			before := r.commits()
			r.until("a request of a starting instance", func() bool { return a.fired() || r.commits() > before+3 })
		}
	}
}

func (r *run) killDuringRequest(at target) {
	r.untilFired()
	h := r.arm(at, orphaned, 0)
	defer close(h.killed)
	if at.atStart {
		r.restartUntilFired()
	}
	r.untilFired()
	r.killAll()
}

func (r *run) kill(p *rig.Process) bool {
	hit := p.Running() && p.Kill().Code == rig.Killed
	if hit {
		r.total.add("kills", 1)
	}
	return hit
}

func (r *run) killAll() {
	for _, p := range r.alive() {
		r.kill(p)
	}
	r.reap()
}

// aim calls strike at a random moment, on a random instance, until it hits one that has not just ended.
func (r *run) aim(strike func(*rig.Process) bool) {
	which, pause := r.random.IntN(6), r.upTo(2*r.checkpoint())
	for ; ; pause /= 2 {
		time.Sleep(pause)
		if alive := r.alive(); len(alive) > 0 && strike(alive[which%len(alive)]) {
			return
		}
		r.feed()
		r.startAll()
	}
}

func (r *run) interrupt(signal os.Signal) {
	r.t.Logf("an instance is %s", signal)
	if signal == os.Kill {
		r.aim(r.kill)
		return
	}
	r.aim(func(p *rig.Process) bool {
		p.Signal(signal)
		p.Wait()
		return true
	})
	r.total.add("terminations", 1)
}

// freeze lasts until the others have taken over. They cannot while the sleeper holds the embedded catalog's lock.
func (r *run) freeze() {
	r.t.Log("an instance is frozen")
	limit := r.upTo(500 * time.Millisecond)
	if r.instances > 1 {
		limit += 2 * time.Second
	}
	r.aim(func(p *rig.Process) bool {
		p.Signal(syscall.SIGSTOP)
		defer p.Signal(syscall.SIGCONT)
		began, before := time.Now(), r.commits()
		r.until("the thaw", func() bool { return r.commits() > before+2 || time.Since(began) > limit })
		return p.Running()
	})
	r.total.add("freezes", 1)
}

var diskError = regexp.MustCompile(`file too large|disk I/O error|disk is full|minimum free drive`)

// fillDisk refuses uploads as MinIO does, or runs the instances under a limit on the size of files.
func (r *run) fillDisk() {
	r.t.Log("the disk is full")
	r.untilFired()
	r.diskWasFull = true
	if r.s3 {
		full := rig.Answer(http.StatusInsufficientStorage,
			"<Error><Code>XMinioStorageFull</Code><Message>Storage backend has reached its minimum free drive threshold.</Message></Error>")
		trap := r.lake.S3Proxy.Add(rig.Rule{Match: rig.Requests(http.MethodPut, ""), Skip: r.random.IntN(4), Fault: full})
		r.until("uploads to be refused", func() bool { return trap.Fired() >= 2 })
		trap.Remove()
	} else {
		// The embedded catalog's log outgrows any of these; a manifest is enough for the first three.
		blocks := pick(r.random, 0, 1, 2, 16, 32)
		if r.rest {
			blocks %= 3
		}
		r.killAll()
		before := r.diskErrors
		r.through = []string{"sh", "-c", fmt.Sprintf(`ulimit -f %d && exec "$0" "$@"`, blocks)}
		r.until("a write to fail", func() bool { r.reap(); return r.diskErrors > before })
		r.through = nil
		r.killAll()
	}
	r.total.add("full disks", 1)
}

// maintainAlongside runs `ingest maintain` against the running instances, and may kill it.
func (r *run) maintainAlongside() {
	r.t.Log("upkeep runs alongside")
	// On a busy machine the instances commit without a pause, and it could lose every race against them.
	limit := pick(r.random, r.upTo(500*time.Millisecond), 3*time.Second)
	upkeep, began := r.lake.Start("maintain", "--table", "t"), time.Now()
	r.until("upkeep to end", func() bool { return !upkeep.Running() || time.Since(began) > limit })
	if !r.kill(upkeep) {
		upkeep.Wait().Expect(0)
	}
	r.total.add("runs of ingest maintain", 1)
}
