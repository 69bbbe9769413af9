package rig

import (
	"io"
	"net"
	"sync"
	"testing"
	"time"
)

// A Link is a TCP proxy. A broker behind one must advertise the link's address as its own.
type Link struct {
	Addr string

	mu     sync.Mutex
	target string
	conns  map[net.Conn]bool
	delay  time.Duration
	holes  [2]bool // for requests, and for replies
	fired  int
}

// NewLink starts a proxy in front of the address target, which may be left empty until Point.
func NewLink(t testing.TB, target string) *Link {
	t.Helper()
	listener := listen(t)
	l := &Link{Addr: listener.Addr().String(), target: target, conns: map[net.Conn]bool{}}
	t.Cleanup(func() {
		_ = listener.Close()
		l.Point("")
		l.Cut()
	})
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go l.connect(client)
		}
	}()
	return l
}

func listen(t testing.TB) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	return listener
}

func (l *Link) locked(do func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	do()
}

// Point sends new connections to another address. With an empty one they are closed at once.
func (l *Link) Point(target string) { l.locked(func() { l.target = target }) }

// Delay holds back all bytes, in both directions.
func (l *Link) Delay(pause time.Duration) { l.locked(func() { l.delay = pause }) }

// Blackhole swallows all bytes, and closes nothing.
func (l *Link) Blackhole() { l.locked(func() { l.holes = [2]bool{true, true} }) }

// LoseReplies lets requests through, and swallows the replies.
func (l *Link) LoseReplies() { l.locked(func() { l.holes = [2]bool{false, true} }) }

// Cut closes the present connections.
func (l *Link) Cut() {
	l.locked(func() {
		for conn := range l.conns {
			_ = conn.Close()
			l.fired++
		}
		clear(l.conns)
	})
}

// Heal ends all faults, and closes the connections that have lost bytes.
func (l *Link) Heal() {
	l.locked(func() {
		l.delay, l.holes = 0, [2]bool{}
		for conn, damaged := range l.conns {
			if damaged {
				_ = conn.Close()
			}
		}
	})
}

// Fired counts the connections that were cut, and the reads that were delayed or swallowed.
func (l *Link) Fired() (n int) {
	l.locked(func() { n = l.fired })
	return n
}

func (l *Link) connect(client net.Conn) {
	var target string
	l.locked(func() { target, l.conns[client] = l.target, false })
	defer l.locked(func() { delete(l.conns, client) })
	defer func() { _ = client.Close() }()
	if target == "" {
		return
	}
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(&lane{link: l, client: client, to: server}, client)
		_ = server.Close()
	}()
	_, _ = io.Copy(&lane{link: l, client: client, to: client, direction: 1}, server)
}

// A lane is one direction of a connection. Once it has lost bytes it passes no more, as TCP leaves no gaps.
type lane struct {
	link       *Link
	client, to net.Conn
	direction  int
	lost       bool
}

func (a *lane) Write(p []byte) (int, error) {
	var pause time.Duration
	l := a.link
	l.locked(func() {
		if pause = l.delay; l.holes[a.direction] {
			a.lost, l.conns[a.client] = true, true
		}
		if a.lost || pause > 0 {
			l.fired++
		}
	})
	if a.lost {
		return len(p), nil
	}
	time.Sleep(pause)
	return a.to.Write(p)
}
