package rig

import (
	"fmt"
	"net/http"
	"sync"
	"time"
)

// A Fault answers a request, with or without the server. A nil reply closes the connection.
type Fault func(*Exchange) *Reply

// Pass is no fault.
func Pass(x *Exchange) *Reply { return x.Forward() }

// Drop closes the connection, and the server sees nothing.
func Drop(*Exchange) *Reply { return nil }

// LoseReply applies the request, and closes the connection.
func LoseReply(x *Exchange) *Reply {
	x.Forward()
	return nil
}

// Silence applies the request, and says nothing until the client gives up.
func Silence(x *Exchange) *Reply {
	x.Forward()
	select {
	case <-x.Context().Done():
	case <-x.proxy.ctx.Done():
	}
	return nil
}

// Repeat applies the request twice, and answers with the second reply.
func Repeat(x *Exchange) *Reply {
	x.Forward()
	return x.Forward()
}

// Answer replies in the server's place.
func Answer(status int, body string) Fault {
	return func(*Exchange) *Reply { return &Reply{Status: status, Body: []byte(body)} }
}

// Fail answers with an error, and the server sees nothing.
func Fail(status int) Fault { return Answer(status, "") }

// FailS3 is Fail with one of S3's error codes.
func FailS3(status int, code string) Fault {
	return Answer(status, fmt.Sprintf("<Error><Code>%s</Code><Message>%[1]s</Message></Error>", code))
}

// FailAfter applies the request, and answers with an error all the same.
func FailAfter(status int) Fault {
	return Falsify(func(r *Reply) { *r = Reply{Status: status, Header: http.Header{}} })
}

// Falsify applies the request, and edits the reply.
func Falsify(edit func(*Reply)) Fault {
	return func(x *Exchange) *Reply {
		reply := x.Forward()
		if reply != nil {
			edit(reply)
		}
		return reply
	}
}

// CutAt applies the request, and breaks off the reply after as many bytes as keep says.
func CutAt(keep func(body []byte) int) Fault {
	return Falsify(func(r *Reply) {
		n := keep(r.Body)
		r.Body, r.Missing = r.Body[:n], len(r.Body)-n
	})
}

// CutHalf breaks off the reply in the middle.
var CutHalf = CutAt(func(body []byte) int { return len(body) / 2 })

// Delay applies the request late, even if its client has gone by then.
func Delay(pause time.Duration) Fault {
	return func(x *Exchange) *Reply {
		select {
		case <-time.After(pause):
		case <-x.proxy.ctx.Done():
		}
		return x.Forward()
	}
}

// A Gate holds requests or replies until it is released. Use its Hold or HoldReply as a Fault.
type Gate struct {
	open    chan struct{}
	release sync.Once

	mu       sync.Mutex
	changed  *sync.Cond
	busy     int
	statuses []int
}

// NewGate makes a closed gate.
func NewGate() *Gate {
	g := &Gate{open: make(chan struct{})}
	g.changed = sync.NewCond(&g.mu)
	return g
}

// Hold keeps the request from the server. It lands on release, even if its client is dead.
func (g *Gate) Hold(x *Exchange) *Reply {
	return g.count(func() *Reply {
		g.wait(x)
		return x.Forward()
	})
}

// HoldReply applies the request at once, and keeps the reply from the client.
func (g *Gate) HoldReply(x *Exchange) *Reply {
	reply := x.Forward()
	return g.count(func() *Reply {
		g.wait(x)
		return reply
	})
}

func (g *Gate) wait(x *Exchange) {
	select {
	case <-g.open:
	case <-x.proxy.ctx.Done():
	}
}

func (g *Gate) count(exchange func() *Reply) *Reply {
	g.mu.Lock()
	g.busy++
	g.mu.Unlock()
	reply := exchange()
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.busy--; reply != nil {
		g.statuses = append(g.statuses, reply.Status)
	}
	g.changed.Broadcast()
	return reply
}

// Held counts the requests or replies that wait at the gate.
func (g *Gate) Held() int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.busy
}

// Release opens the gate for good, waits for the server to answer what was held, and returns its statuses.
func (g *Gate) Release() []int {
	g.release.Do(func() { close(g.open) })
	g.mu.Lock()
	defer g.mu.Unlock()
	for g.busy > 0 {
		g.changed.Wait()
	}
	return append([]int{}, g.statuses...)
}
