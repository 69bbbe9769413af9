package catalog_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ingest-dev/ingest/catalog"
	"github.com/ingest-dev/ingest/internal/retry"
	"github.com/ingest-dev/ingest/storage"
	"github.com/ingest-dev/ingest/test/must"
	"github.com/ingest-dev/ingest/test/rig"
)

var lostReplies = map[string]rig.Fault{
	"500": rig.FailAfter(500), "502": rig.FailAfter(502), "503": rig.FailAfter(503), "504": rig.FailAfter(504),
	"409": rig.FailAfter(409), "empty 200": rig.FailAfter(200), "half": rig.CutHalf, "reset": rig.LoseReply,
	"silence": rig.Silence, "repeat": rig.Repeat,
}

func openWith(t *testing.T, lake *rig.Lake, props map[string]string) *catalog.Catalog {
	maps.Copy(lake.Config.Properties, props)
	return rig.Open(t, lake.Config)
}

func TestALostReplyChangesNothingTwiceAndDeletesNothing(t *testing.T) {
	for name, fault := range lostReplies {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			lake := rig.Remote(t)
			c := openWith(t, lake, map[string]string{"rest.request-timeout": "1"})
			lake.Create("db.other", "id int")
			lake.CatalogProxy.Add(rig.Rule{Match: rig.Creates, Times: 1, Fault: fault})
			lake.CatalogProxy.Add(rig.Rule{Match: rig.Commits.With("add-schema"), Times: 1, Fault: fault})
			sent := lake.CatalogProxy.Add(rig.Rule{Match: rig.Appends, Fault: fault})

			tbl := must.Get(c.Widen(t.Context(), must.Get(c.Create(t.Context(), events, plain())), schema("extra int")))
			must.Equal(t, len(tbl.Metadata().Schemas()), 2)
			_, err := commitOn(t, c, tbl, "main")
			must.Equal(t, catalog.IsConflict(err) || catalog.IsOutage(err), true)
			rig.Eventually(t, "the commit to land", func() bool { return lake.Snapshots("db.events") == 1 })
			must.Equal(t, fmt.Sprint(sent.Fired(), lake.CatalogProxy.Fired(), lake.S3.Deleted()), "1 3 []")
		})
	}
}

func TestRefusalsArePermanent(t *testing.T) {
	lake := rig.Remote(t)
	c := rig.Open(t, lake.Config)
	tbl := must.Get(c.Create(t.Context(), events, plain()))
	redirect := func(x *rig.Exchange) *rig.Reply {
		return &rig.Reply{Status: http.StatusFound, Header: http.Header{"Location": {x.RequestURI}}}
	}
	for _, fault := range []rig.Fault{rig.Fail(400), rig.Fail(401), rig.Fail(403), rig.Fail(404), redirect} {
		lake.CatalogProxy.Add(rig.Rule{Times: 1, Fault: fault})
		if _, err := commitOn(t, c, tbl, "main"); err == nil || catalog.IsConflict(err) || catalog.IsOutage(err) {
			t.Errorf("got %v", err)
		}
	}
}

func TestLoadsWaitOutOutagesAsLongAsAsked(t *testing.T) {
	lake := rig.Remote(t)
	lake.Create("db.events", "id int")
	lake.CatalogProxy.Add(rig.Rule{Times: 2, Fault: rig.Drop})
	c := rig.Open(t, lake.Config)
	lake.CatalogProxy.Add(rig.Rule{Times: 2, Fault: rig.Fail(429)})
	must.Get(c.Load(t.Context(), events))
	lake.CatalogProxy.Add(rig.Rule{Fault: rig.Fail(503)})
	_, err := c.Load(retry.WithPatience(t.Context(), time.Millisecond), events)
	must.Say(t, err, "gave up")
}

func TestAFixedTokenIsSentAndNeverShown(t *testing.T) {
	config := catalog.Config{URI: rig.Serve(t, rig.Local(t).Config, "sesame") + "/", Properties: map[string]string{"token": "sesame"}}
	must.Get(rig.Open(t, config).Create(t.Context(), events, plain()))
	config.Properties["token"] = "wrong"
	_, err := catalog.Open(t.Context(), config)
	must.Say(t, err, "401")

	echo := rig.NewProxy(t, config.URI)
	echo.Add(rig.Rule{Fault: rig.Answer(401, `{"error":{"message":"wrong is not a token"}}`)})
	config.URI = echo.URL
	_, err = catalog.Open(t.Context(), config)
	must.Say(t, err, "*** is not a token")
}

func TestTokensRenewAfterEitherStatusAndAnOutageOfTheirServer(t *testing.T) {
	for _, status := range []int{401, 419} {
		lake, tokens := rig.Remote(t), rig.Requests("POST", "/oauth/tokens")
		var valid, failures atomic.Int64
		lake.CatalogProxy.Add(rig.Rule{Match: tokens.With("client_secret=right"), Fault: func(*rig.Exchange) *rig.Reply {
			if failures.Add(-1) >= 0 {
				return &rig.Reply{Status: 503}
			}
			return &rig.Reply{Status: 200, Header: http.Header{"Content-Type": {"application/json"}},
				Body: fmt.Appendf(nil, `{"access_token":"t%d","token_type":"bearer","expires_in":3600}`, valid.Load())}
		}})
		lake.CatalogProxy.Add(rig.Rule{Match: tokens, Fault: rig.Answer(401, "the secret mistaken is unknown")})
		lake.CatalogProxy.Add(rig.Rule{Fault: rig.Fail(status), Match: func(x *rig.Exchange) bool {
			return x.Header.Get("Authorization") != fmt.Sprint("Bearer t", valid.Load())
		}})
		c := openWith(t, lake, map[string]string{"credential": "me:right"})
		tbl := must.Get(c.Create(t.Context(), events, plain()))

		valid.Add(1)
		failures.Store(2)
		_, err := commitOn(t, c, tbl, "main")
		must.Equal(t, catalog.IsOutage(err), true)
		must.Get(commitOn(t, c, must.Get(c.Load(t.Context(), events)), "main"))

		lake.Config.Properties["credential"] = "me:mistaken"
		_, err = catalog.Open(t.Context(), lake.Config)
		must.Say(t, err, "get a token")
		must.Equal(t, strings.Contains(err.Error(), "mistaken"), false)
	}
}

func TestRequestsAreSignedWithSigV4(t *testing.T) {
	lake := rig.Remote(t)
	unsigned := lake.CatalogProxy.Add(rig.Rule{Match: func(x *rig.Exchange) bool {
		header := x.Header.Get("Authorization")
		return !strings.HasPrefix(header, "AWS4-HMAC-SHA256 Credential="+rig.AccessKey) || !strings.Contains(header, "/eu-west-1/glue/aws4_request")
	}})
	c := openWith(t, lake, map[string]string{"rest.sigv4-enabled": "true", "rest.signing-region": "eu-west-1", "rest.signing-name": "glue"})
	must.Get(c.Create(t.Context(), events, plain()))
	must.Equal(t, unsigned.Fired(), 0)
}

func TestVendedCredentialsRenewBetweenParts(t *testing.T) {
	for _, field := range []string{"config", "storage-credentials"} {
		lake := rig.Remote(t)
		lake.Create("db.events", "id int")
		var valid atomic.Int64
		lake.CatalogProxy.Add(rig.Rule{Match: rig.Loads, Fault: rig.Falsify(func(r *rig.Reply) {
			var reply map[string]any
			must.Equal(t, json.Unmarshal(r.Body, &reply), nil)
			keys := map[string]string{"s3.access-key-id": "vended", "s3.secret-access-key": "x", "s3.session-token": fmt.Sprint("t", valid.Load())}
			if reply[field] = keys; field != "config" {
				reply[field] = []map[string]any{{"prefix": "s3://lake/wh/db/events/", "config": keys}, {"prefix": "s3", "config": rig.S3Properties("")}}
			}
			r.Body = must.Get(json.Marshal(reply))
		})})
		expired := lake.S3Proxy.Add(rig.Rule{Fault: rig.FailS3(400, "ExpiredToken"), Match: func(x *rig.Exchange) bool {
			return x.Header.Get("X-Amz-Security-Token") != fmt.Sprint("t", valid.Load())
		}})
		lake.S3Proxy.Add(rig.Rule{Match: rig.Requests("PUT", "partNumber=1"), Fault: rig.Falsify(func(*rig.Reply) { valid.Add(1) })})

		tbl := must.Get(rig.Open(t, lake.Config).Load(t.Context(), events))
		files := must.Get(tbl.FS(retry.WithPatience(t.Context(), time.Second))).(storage.FS)
		must.Equal(t, files.WriteFile(tbl.Location()+"/data/big", make([]byte, 6<<20)), nil)
		must.Equal(t, len(must.Get(files.ReadFile(tbl.Location()+"/data/big"))), 6<<20)
		must.Equal(t, expired.Fired(), 1)
	}
}

func TestListingsFollowThePrefixAndEveryPage(t *testing.T) {
	lake := rig.Remote(t)
	replies := map[string]string{
		"/v1/config?warehouse=s3%3A%2F%2Flake%2Fwh": `{"overrides":{"prefix":"p/q"}}`,
		"/v1/p/q/namespaces":                        `{"namespaces":[["a"]],"next-page-token":"2"}`,
		"/v1/p/q/namespaces?pageToken=2":            `{"namespaces":[["secret"]]}`,
		"/v1/p/q/namespaces?parent=a":               `{"namespaces":[["a"],["secret"]]}`,
		"/v1/p/q/namespaces/a/tables":               `{"identifiers":[{"namespace":["a"],"name":"y"}],"next-page-token":"+"}`,
		"/v1/p/q/namespaces/a/tables?pageToken=%2B": `{"identifiers":[{"namespace":["a"],"name":"x"}]}`,
	}
	lake.CatalogProxy.Add(rig.Rule{Fault: func(x *rig.Exchange) *rig.Reply {
		if body, found := replies[x.RequestURI]; found {
			return rig.Answer(200, body)(x)
		}
		return rig.Fail(403)(x)
	}})
	must.Equal(t, fmt.Sprint(must.Get(rig.Open(t, lake.Config).Tables(t.Context()))), "[[a x] [a y]]")
}

func TestTokensFromTheCatalogAreUsedAndRenewed(t *testing.T) {
	lake := rig.Remote(t)
	lake.Create("db.events", "id int")
	var valid atomic.Int64
	lake.CatalogProxy.Add(rig.Rule{Match: rig.Requests("GET", "/config"), Fault: rig.Answer(200, `{"overrides":{"token":"session"}}`)})
	lake.CatalogProxy.Add(rig.Rule{Fault: rig.Fail(401), Match: func(x *rig.Exchange) bool {
		wanted := map[string]string{"GET": "Bearer session", "POST": fmt.Sprint("Bearer t", valid.Load())}
		return x.Header.Get("Authorization") != wanted[x.Method]
	}})
	lake.CatalogProxy.Add(rig.Rule{Match: rig.Loads, Fault: rig.Falsify(func(r *rig.Reply) {
		r.Body = []byte(strings.Replace(string(r.Body), `"config":{}`, fmt.Sprintf(`"config":{"token":"t%d"}`, valid.Load()), 1))
	})})
	c := rig.Open(t, lake.Config)
	tbl := must.Get(commitOn(t, c, must.Get(c.Load(t.Context(), events)), "main"))
	valid.Add(1)
	must.Equal(t, len(must.Get(commitOn(t, c, tbl, "main")).Metadata().Snapshots()), 2)
}

func TestAnEncryptedTableGetsNoPlainFiles(t *testing.T) {
	c := rig.Open(t, rig.Local(t).Config)
	tbl := must.Get(c.Commit(t.Context(), must.Get(c.Create(t.Context(), events, plain())), nil, setting("encryption.key-id", "k")))
	must.Say(t, plain().Agrees(tbl), "is encrypted")
}
