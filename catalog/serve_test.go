package catalog_test

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"
	icecat "github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"

	"github.com/ingest-dev/ingest/catalog"
	"github.com/ingest-dev/ingest/storage"
	"github.com/ingest-dev/ingest/test/must"
	"github.com/ingest-dev/ingest/test/rig"
)

func send(method, url, body string, header ...string) (int, string) {
	request := must.Get(http.NewRequest(method, url, strings.NewReader(body)))
	for i := 0; i < len(header); i += 2 {
		if request.Header.Set(header[i], header[i+1]); header[i] == "Host" {
			request.Host = header[i+1]
		}
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer func() { _ = response.Body.Close() }()
	return response.StatusCode, string(must.Get(io.ReadAll(response.Body)))
}

func TestServedNamespacesNest(t *testing.T) {
	ctx, engine := t.Context(), rig.Local(t).Engine()
	for _, name := range []string{"a.b.c", "a.d", "e"} {
		must.Equal(t, engine.CreateNamespace(ctx, icecat.ToIdentifier(name), nil), nil)
	}
	must.Equal(t, errors.Is(engine.CreateNamespace(ctx, table.Identifier{"e"}, nil), icecat.ErrNamespaceAlreadyExists), true)
	must.Equal(t, fmt.Sprint(must.Get(engine.ListNamespaces(ctx, nil)), must.Get(engine.ListNamespaces(ctx, table.Identifier{"a"}))), "[[a] [e]] [[a b] [a d]]")
	must.Equal(t, must.Get(engine.CheckNamespaceExists(ctx, table.Identifier{"a", "b"})), true)
	must.Get(engine.UpdateNamespaceProperties(ctx, table.Identifier{"e"}, nil, iceberg.Properties{"owner": "me"}))
	must.Equal(t, must.Get(engine.LoadNamespaceProperties(ctx, table.Identifier{"e"}))["owner"], "me")
	must.Say(t, engine.DropNamespace(ctx, table.Identifier{"a"}), "not empty")
	must.Equal(t, engine.DropNamespace(ctx, table.Identifier{"e"}), nil)
	must.Equal(t, must.Get(engine.CheckNamespaceExists(ctx, table.Identifier{"e"})), false)
}

func TestAStagedCreateKeepsItsSpecId(t *testing.T) {
	lake := rig.Local(t)
	spec := iceberg.NewPartitionSpec(iceberg.PartitionField{SourceIDs: []int{1}, FieldID: 1000, Name: "id", Transform: iceberg.IdentityTransform{}})
	for _, version := range []int{1, 2, 3} {
		name := fmt.Sprint("db.t", version)
		lake.Create(name, rig.LinesSchema, icecat.WithPartitionSpec(&spec), icecat.WithStagedUpdates(setting("staged", "yes")...),
			icecat.WithProperties(iceberg.Properties{"format-version": fmt.Sprint(version)}))
		metadata := lake.Append(name, rig.Lines(0, 3)).Metadata()
		must.Equal(t, fmt.Sprint(metadata.Version(), metadata.DefaultPartitionSpec(), len(metadata.Schemas()), metadata.Properties()["staged"]), fmt.Sprint(version, 0, 1, "yes"))
		lake.Audit(name, rig.Want{IDs: rig.IDs(0, 3)})
	}
}

func TestAPurgeSparesARenamedTable(t *testing.T) {
	lake := rig.Local(t)
	ctx, engine, renamed := t.Context(), lake.Engine(), table.Identifier{"db", "renamed"}
	lake.Create("db.events", rig.LinesSchema)
	lake.Append("db.events", rig.Lines(0, 3))
	kept := must.Get(engine.RenameTable(ctx, events, renamed))
	must.Equal(t, must.Get(engine.CheckTableExists(ctx, events)), false)
	lake.Create("db.events", rig.LinesSchema)
	folder := storage.LocalPath(lake.Append("db.events", rig.Lines(3, 6)).Location())
	_, err := engine.RenameTable(ctx, events, renamed)
	must.Say(t, err, "already exists")

	must.Equal(t, engine.PurgeTable(ctx, events), nil)
	must.Equal(t, len(must.Get(filepath.Glob(folder+"/*/*"))), 0)
	must.Get(engine.RegisterTable(ctx, events, kept.MetadataLocation()))
	must.Say(t, engine.PurgeTable(ctx, events), "shares the folder")
	lake.Audit("db.renamed", rig.Want{IDs: rig.IDs(0, 3)})
}

func TestRequestsGetTheirStatus(t *testing.T) {
	lake := rig.Local(t)
	lake.Create("db.events", "id int")
	root, outside := rig.Serve(t, lake.Config, "")+"/v1", t.TempDir()
	const columns = `"schema":{"type":"struct","fields":[{"id":1,"name":"a","type":"int","required":false}]}`
	staged := `{"requirements":[{"type":"assert-create"}],"updates":[{"action":"assign-uuid","uuid":"0198a2c4-61b0-7c3e-9d55-3f1f0a6b7c11"},
		{"action":"add-schema",` + columns + `},{"action":"add-spec","spec":{"spec-id":0,"fields":[]}},{"action":"set-default-spec","spec-id":0},
		{"action":"add-sort-order","sort-order":{"order-id":0,"fields":[]}},{"action":"set-default-sort-order","sort-order-id":0},
		{"action":"set-location","location":"` + lake.Config.Warehouse + `/staged"}]}`
	for _, c := range []struct {
		status     int
		path, body string
	}{
		{409, "/db/tables/events", `{"requirements":[{"type":"assert-ref-snapshot-id","ref":"main","snapshot-id":1}],"updates":[]}`},
		{400, "/db/tables/events", `{"updates":[{"action":"set-current-schema","schema-id":7}]}`},
		{400, "/db/tables/events", `{"updates":[{"action":"unheard-of"}]}`},
		{413, "/db/tables/events", strings.Repeat(" ", 16<<20) + "{}"},
		{200, "/db/tables/events", strings.Repeat(" ", 16<<20-2) + "{}"},
		{403, "/db/tables/events", `{"updates":[{"action":"set-properties","updates":{"write.metadata.path":"` + outside + `"}}]}`},
		{404, "/db/tables/absent", `{}`},
		{404, "/absent/tables", `{"name":"t",` + columns + `}`},
		{409, "/db/tables", `{"name":"events",` + columns + `}`},
		{200, "/db/tables/staged", staged},
		{409, "/db/tables/staged", staged},
		{400, "/db/tables/bare", `{"requirements":[{"type":"assert-create"}],"updates":[]}`},
		{400, "/db/tables", `{"name":"t"}`},
		{400, "/db/tables", `{"name":"..",` + columns + `}`},
		{403, "/db/tables", `{"name":"t","location":"` + outside + `",` + columns + `}`},
		{403, "/db/tables", `{"name":"t","location":"` + lake.Config.Warehouse + `/../t",` + columns + `}`},
		{403, "/db/register", `{"name":"t","metadata-location":"` + outside + `/x.json"}`},
	} {
		if status, reply := send("POST", root+"/namespaces"+c.path, c.body); status != c.status {
			t.Errorf("%s %.100s: %d %s", c.path, c.body, status, reply)
		}
	}
}

func TestWithoutATokenWebPagesAreRefused(t *testing.T) {
	url := rig.Serve(t, rig.Local(t).Config, "") + "/v1/namespaces"
	for _, header := range [][]string{{"Origin", "http://page.example"}, {"Origin", "null"}, {"Host", "page.example:8181"}, {"Sec-Fetch-Site", "cross-site"}} {
		status, _ := send("POST", url, `{"namespace":["x"]}`, header...)
		must.Equal(t, status, 403)
	}
	_, reply := send("GET", url, "", "Host", "localhost:8181")
	must.Equal(t, reply, `{"namespaces":[]}`+"\n")
}

// exposed is a listener on loopback that claims to be on every interface.
type exposed struct{ net.Listener }

func (exposed) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4zero, Port: 8181} }

func TestServingOtherMachinesNeedsAToken(t *testing.T) {
	listener := exposed{must.Get(net.Listen("tcp", "127.0.0.1:0"))}
	refused(t, catalog.Serve(t.Context(), rig.Open(t, rig.Local(t).Config), listener, ""), "needs a token")
}

func TestTheServersKeysStayWithIt(t *testing.T) {
	lake := rig.Remote(t)
	lake.Create("db.events", "id int")
	_, config := send("GET", lake.Config.URI+"/v1/config", "")
	_, tbl := send("GET", lake.Config.URI+"/v1/namespaces/db/tables/events", "")
	must.Equal(t, strings.Contains(config, lake.S3.URL) && strings.Contains(tbl, "table-uuid"), true)
	must.Equal(t, strings.Contains(config+tbl, rig.SecretKey) || strings.Contains(config+tbl, rig.AccessKey), false)
	must.Equal(t, catalog.Name(must.Get(rig.Open(t, lake.Config).Load(t.Context(), events)).Identifier()), "db.events")
}
