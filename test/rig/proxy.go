package rig

import (
	"bytes"
	"context"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

// A Proxy passes HTTP requests on to a server of the rig, except where a rule has a fault for them.
type Proxy struct {
	URL       string
	t         testing.TB
	target    string
	ctx       context.Context // ends with the test
	transport *http.Transport

	mu    sync.Mutex
	rules []*Trap
	fired int
}

// NewProxy starts a proxy in front of the server at the URL target.
func NewProxy(t testing.TB, target string) *Proxy {
	p := &Proxy{t: t, target: target, ctx: t.Context(), transport: &http.Transport{DisableCompression: true, MaxIdleConnsPerHost: 16}}
	server := httptest.NewServer(http.HandlerFunc(p.serve))
	t.Cleanup(func() {
		server.Close()
		p.transport.CloseIdleConnections()
	})
	p.URL = server.URL
	return p
}

// A Rule says which requests meet a fault. The first rule that is due for a request takes it.
type Rule struct {
	// Match picks requests; nil picks all. It is called under the proxy's lock, so it may keep state.
	Match Match
	// Skip lets so many matching requests pass first. Times, unless 0, limits how often the rule fires.
	Skip, Times int
	// Fault deals with the request; nil passes it on, so that the rule only counts.
	Fault Fault
}

// A Trap is a Rule that a proxy follows.
type Trap struct {
	rule  Rule
	proxy *Proxy
	fired atomic.Int64
}

// Add puts a rule after the present ones.
func (p *Proxy) Add(rule Rule) *Trap {
	p.mu.Lock()
	defer p.mu.Unlock()
	trap := &Trap{rule: rule, proxy: p}
	p.rules = append(p.rules, trap)
	return trap
}

// Heal removes all rules.
func (p *Proxy) Heal() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.rules = nil
}

// Fired counts the faults of all rules, removed ones too.
func (p *Proxy) Fired() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.fired
}

// Fired counts the requests that the rule has taken.
func (t *Trap) Fired() int { return int(t.fired.Load()) }

// Wait waits until the rule has taken n requests.
func (t *Trap) Wait(n int) {
	t.proxy.t.Helper()
	Eventually(t.proxy.t, "a rule to fire "+strconv.Itoa(n)+" times", func() bool { return t.Fired() >= n })
}

// Remove ends the rule.
func (t *Trap) Remove() {
	t.proxy.mu.Lock()
	defer t.proxy.mu.Unlock()
	t.proxy.rules = slices.DeleteFunc(t.proxy.rules, func(other *Trap) bool { return other == t })
}

func (p *Proxy) faultFor(x *Exchange) Fault {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, trap := range p.rules {
		rule := &trap.rule
		if rule.Times > 0 && trap.Fired() == rule.Times || rule.Match != nil && !rule.Match(x) {
			continue
		}
		if rule.Skip > 0 {
			rule.Skip--
			continue
		}
		trap.fired.Add(1)
		if rule.Fault != nil {
			p.fired++
			return rule.Fault
		}
	}
	return Pass
}

func (p *Proxy) serve(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	x := &Exchange{Request: r, Body: body, proxy: p}
	reply := p.faultFor(x)(x)
	if reply == nil {
		panic(http.ErrAbortHandler) // closes the connection
	}
	maps.Copy(w.Header(), reply.Header)
	if r.Method != http.MethodHead {
		w.Header().Set("Content-Length", strconv.Itoa(len(reply.Body)+reply.Missing))
	}
	w.WriteHeader(reply.Status)
	_, _ = w.Write(reply.Body) // with bytes missing, net/http then closes the connection
}

// An Exchange is a request that has reached the proxy whole.
type Exchange struct {
	*http.Request
	Body  []byte
	proxy *Proxy
}

// A Reply is what a client is sent.
type Reply struct {
	Status int
	Header http.Header
	Body   []byte
	// Missing counts bytes that are declared, but never sent.
	Missing int
}

// Forward sends the request to the server, even if its client has gone. It returns nil if the server has.
func (x *Exchange) Forward() *Reply {
	request, err := http.NewRequestWithContext(x.proxy.ctx, x.Method, x.proxy.target+x.RequestURI, bytes.NewReader(x.Body))
	if err != nil {
		return nil
	}
	request.Header, request.Host = x.Header.Clone(), x.Host
	response, err := x.proxy.transport.RoundTrip(request)
	if err != nil {
		return nil
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return nil
	}
	return &Reply{Status: response.StatusCode, Header: response.Header, Body: body}
}

// A Match picks requests.
type Match func(*Exchange) bool

// Requests picks those with the method, or any if it is empty, and the text in their path or query.
func Requests(method, text string) Match {
	return func(x *Exchange) bool {
		return (method == "" || x.Method == method) && strings.Contains(x.RequestURI, text)
	}
}

// With narrows a match to the requests that have the text in their body.
func (m Match) With(text string) Match {
	return func(x *Exchange) bool { return m(x) && bytes.Contains(x.Body, []byte(text)) }
}

// The requests to a catalog that tests most often break.
var (
	Loads   = Requests(http.MethodGet, "/tables/")
	Commits = Requests(http.MethodPost, "/tables/")
	// Appends are the commits that add a snapshot, of any operation.
	Appends       = Commits.With(`"add-snapshot"`)
	Creates Match = func(x *Exchange) bool { return x.Method == http.MethodPost && strings.HasSuffix(x.URL.Path, "/tables") }
)
