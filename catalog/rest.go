package catalog

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	icecat "github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"

	"github.com/ingest-dev/ingest/internal/retry"
	"github.com/ingest-dev/ingest/storage"
	"github.com/ingest-dev/ingest/stream"
)

// rest is a catalog behind Iceberg's REST protocol. iceberg-go's own client hides what a long run needs:
// the status of a failed commit, and vended credentials to renew in the middle of an upload.
type rest struct {
	*session
	uri       string // as the user gave it
	root      string // up to and including the prefix
	separator string // as it stands in a URL
	props     map[string]string
	endpoint  string // the user's S3 endpoint, which no catalog overrides
	seen      versions
	stores    sync.Map // a *storage.Store for each table
	tokens    sync.Map // the token, if any, that the catalog gave for each table's commits
}

func openREST(ctx context.Context, config Config) (*rest, error) {
	address, err := url.Parse(config.URI)
	if err != nil || address.Host == "" || address.User != nil || address.RawQuery != "" || address.Fragment != "" ||
		address.Scheme != "http" && address.Scheme != "https" {
		return nil, stream.Usagef("--uri must look like http://HOST:PORT or https://HOST/PATH; give a secret as --catalog-property token=TOKEN")
	}
	own := config.StorageProperties()
	r := &rest{uri: strings.TrimSuffix(strings.TrimRight(config.URI, "/"), "/v1"), endpoint: own["s3.endpoint"]}
	if r.session, err = newSession(ctx, r.uri, own); err != nil {
		return nil, err
	}
	target := r.uri + "/v1/config"
	if warehouse := cmp.Or(config.Warehouse, own["warehouse"]); warehouse != "" {
		target += "?warehouse=" + url.QueryEscape(warehouse)
	}
	var reply configReply
	err = retry.Do(ctx, "reach the catalog at "+r.uri, IsOutage, func() error {
		return r.do(ctx, call{method: http.MethodGet, url: target, out: &reply})
	})
	if status := statusOf(err); status == http.StatusNotFound || status == http.StatusBadRequest {
		return nil, stream.Usagef("%w; check --uri and --warehouse", err)
	}
	if err != nil {
		return nil, err
	}
	r.props = merged(reply.Defaults, own, reply.Overrides)
	for key, value := range r.props {
		if name, ok := strings.CutPrefix(key, "header."); ok {
			r.header.Set(name, value)
		}
	}
	if err := r.reauthorize(ctx, own); err != nil {
		return nil, err
	}
	// A catalog behind a TLS proxy may name itself with http, which would bare the token.
	base := cmp.Or(reply.Overrides["uri"], r.uri)
	if address.Scheme == "https" && !strings.HasPrefix(strings.ToLower(base), "https://") {
		base = r.uri
	}
	r.separator = cmp.Or(r.props["namespace-separator"], url.PathEscape(separator))
	r.root = strings.TrimRight(base, "/") + "/v1"
	if prefix := strings.Trim(r.props["prefix"], "/"); prefix != "" {
		r.root += "/" + prefix
	}
	return r, nil
}

// reauthorize takes up what the catalog's configuration says about tokens. A secret that the user meant
// for one token server is never sent to another.
func (r *rest) reauthorize(ctx context.Context, own map[string]string) (err error) {
	props := maps.Clone(own)
	for _, key := range []string{"token", "credential", "scope", "audience", "resource", "oauth2-server-uri"} {
		if value := r.props[key]; value != "" && (key != "oauth2-server-uri" || own["credential"] == "") {
			props[key] = value
		}
	}
	if !maps.Equal(props, own) {
		r.auth, err = newAuth(ctx, r.uri, props, r.client)
	}
	return err
}

// merged lets later properties win. Keys come as a set, so a later access key drops an earlier session token.
func merged(layers ...map[string]string) map[string]string {
	all := map[string]string{}
	for _, layer := range layers {
		if layer["s3.access-key-id"] != "" {
			delete(all, "s3.session-token")
		}
		maps.Copy(all, layer)
	}
	return all
}

func (r *rest) String() string { return r.uri }

func (r *rest) close() error {
	r.client.CloseIdleConnections()
	return nil
}

func (r *rest) encode(namespace table.Identifier) string {
	levels := make([]string, len(namespace))
	for i, level := range namespace {
		levels[i] = escape(level)
	}
	return strings.Join(levels, r.separator)
}

// escape suits both paths and queries, and servers that read + as a space.
func escape(name string) string { return strings.ReplaceAll(url.QueryEscape(name), "+", "%20") }

func (r *rest) tablesURL(namespace table.Identifier) string {
	return r.root + "/namespaces/" + r.encode(namespace) + "/tables"
}

func (r *rest) tableURL(id table.Identifier) string {
	return r.tablesURL(icecat.NamespaceFromIdent(id)) + "/" + escape(icecat.TableNameFromIdent(id))
}

// meaning gives a status the sense that it has for one operation.
func meaning(err error, status int, sense error) error {
	if statusOf(err) == status {
		return fmt.Errorf("%w (%w)", sense, err)
	}
	return err
}

func (r *rest) load(ctx context.Context, id table.Identifier) (version, error) {
	last := r.seen.last(id)
	var reply tableReply
	etag := last.etag
	err := r.do(ctx, call{method: http.MethodGet, url: r.tableURL(id), out: &reply, etag: &etag})
	if statusOf(err) == http.StatusNotModified && last.etag != "" {
		return last, nil
	}
	if err != nil {
		return version{}, meaning(err, http.StatusNotFound, ErrNoSuchTable)
	}
	return r.adopt(id, reply, etag, true)
}

func (r *rest) create(ctx context.Context, id table.Identifier, request createRequest) (version, error) {
	var reply tableReply
	err := r.do(ctx, call{method: http.MethodPost, url: r.tablesURL(icecat.NamespaceFromIdent(id)), in: request, out: &reply})
	if err != nil {
		return version{}, meaning(meaning(err, http.StatusNotFound, icecat.ErrNoSuchNamespace), http.StatusConflict, icecat.ErrTableAlreadyExists)
	}
	return r.adopt(id, reply, "", true)
}

func (r *rest) commit(ctx context.Context, id table.Identifier, request commitRequest) (version, error) {
	var reply tableReply
	var etag string
	c := call{method: http.MethodPost, url: r.tableURL(id), in: request, out: &reply, etag: &etag}
	given, _ := r.tokens.Load(c.url)
	c.token, _ = given.(string)
	err := r.do(ctx, c)
	if c.token != "" && isExpiry(statusOf(err)) {
		// Only a whole load brings a new token.
		last := r.seen.last(id)
		last.etag = ""
		r.seen.keep(id, last)
		if _, err = r.load(ctx, id); err == nil {
			given, _ = r.tokens.Load(c.url)
			c.token, _ = given.(string)
			err = r.do(ctx, c)
		}
	}
	if status := statusOf(err); status == http.StatusConflict || status == http.StatusBadRequest && overtaken(err) {
		return version{}, conflict(err)
	}
	if err != nil {
		return version{}, meaning(err, http.StatusNotFound, ErrNoSuchTable)
	}
	return r.adopt(id, reply, etag, false)
}

// adopt turns a reply into a version. The reply to a commit says nothing about storage.
func (r *rest) adopt(id table.Identifier, reply tableReply, etag string, vends bool) (version, error) {
	latest := r.seen.last(id)
	if reply.Location == "" || reply.Location != latest.location {
		if len(reply.Metadata) == 0 {
			return version{}, garbled(errors.New("it holds no table"))
		}
		metadata, err := table.ParseMetadataBytes(reply.Metadata)
		if err != nil {
			return version{}, fmt.Errorf("read the table's metadata: %w", err)
		}
		latest = version{location: reply.Location, metadata: metadata}
	}
	latest.etag, latest.store = etag, r.store(id)
	if vends {
		r.tokens.Store(r.tableURL(id), reply.Config["token"])
		latest.store.Update(r.storageProperties(reply, latest.metadata.Location()))
	}
	return r.seen.keep(id, latest), nil
}

// store returns the table's store, which loads the table again when S3 refuses its credentials.
// Every catalog that vends credentials does so with the table; few have the endpoint for them alone.
func (r *rest) store(id table.Identifier) *storage.Store {
	renew := func(ctx context.Context) (map[string]string, error) {
		var reply tableReply
		err := retry.Do(ctx, "load table "+Name(id), IsOutage, func() error {
			return r.do(ctx, call{method: http.MethodGet, url: r.tableURL(id), out: &reply})
		})
		if err != nil {
			return nil, err
		}
		return r.storageProperties(reply, r.seen.last(id).metadata.Location()), nil
	}
	store, _ := r.stores.LoadOrStore(r.tableURL(id), storage.NewStore(r.storageProperties(tableReply{}, ""), renew))
	return store.(*storage.Store)
}

func (r *rest) storageProperties(reply tableReply, location string) map[string]string {
	var vended map[string]string
	longest := -1
	for _, credential := range reply.Credentials {
		if len(credential.Prefix) > longest && strings.HasPrefix(location+"/", credential.Prefix) {
			vended, longest = credential.Config, len(credential.Prefix)
		}
	}
	props := merged(r.props, reply.Config, vended)
	if r.endpoint != "" {
		props["s3.endpoint"] = r.endpoint
	}
	if region := props["rest.signing-region"]; region != "" && props["client.region"] == "" {
		props["client.region"] = region
	}
	return props
}

func (r *rest) createNamespace(ctx context.Context, namespace table.Identifier) error {
	err := r.do(ctx, call{method: http.MethodPost, url: r.root + "/namespaces", in: namespaceMessage{namespace, map[string]string{}}})
	return meaning(err, http.StatusConflict, icecat.ErrNamespaceAlreadyExists)
}

func (r *rest) tables(ctx context.Context) ([]table.Identifier, error) {
	var ids []table.Identifier
	namespaces := []table.Identifier{nil}
	for i := 0; i < len(namespaces); i++ {
		parent, query := namespaces[i], "?"
		if parent != nil {
			query = "?parent=" + r.encode(parent) + "&"
			err := pages(ctx, r, r.tablesURL(parent)+"?", func(page tablesReply) {
				for _, name := range page.Identifiers {
					ids = append(ids, name.identifier())
				}
			})
			if err != nil && !hidden(err) {
				return nil, err
			}
		}
		err := pages(ctx, r, r.root+"/namespaces"+query, func(page namespacesReply) {
			for _, child := range page.Namespaces {
				if len(child) > len(parent) && slices.Equal(child[:len(parent)], parent) { // a flat catalog ignores parent
					namespaces = append(namespaces, child)
				}
			}
		})
		if err != nil && (parent == nil || !hidden(err)) {
			return nil, err
		}
	}
	return ids, nil
}

// hidden recognises a namespace that has gone, is not ours to see, or cannot have children.
func hidden(err error) bool {
	return slices.Contains([]int{http.StatusBadRequest, http.StatusForbidden, http.StatusNotFound, http.StatusNotAcceptable}, statusOf(err))
}

// pages hands each page of a listing to take. target ends where a parameter may follow.
func pages[Page any](ctx context.Context, r *rest, target string, take func(Page)) error {
	seen := map[string]bool{}
	for next := strings.TrimRight(target, "?&"); ; {
		var raw json.RawMessage
		if err := r.do(ctx, call{method: http.MethodGet, url: next, out: &raw}); err != nil {
			return err
		}
		var page Page
		var more struct {
			Token string `json:"next-page-token"`
		}
		if err := errors.Join(json.Unmarshal(raw, &page), json.Unmarshal(raw, &more)); err != nil {
			return garbled(err)
		}
		take(page)
		if more.Token == "" {
			return nil
		}
		if seen[more.Token] {
			return errors.New("the catalog's pages go round in a circle")
		}
		seen[more.Token], next = true, target+"pageToken="+escape(more.Token)
	}
}
