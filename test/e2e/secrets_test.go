package e2e

import (
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/ingest-dev/ingest/test/rig"
)

// Every secret in these tests has HUSH in it.
func expectNoSecret(t *testing.T, where string, texts ...string) {
	t.Helper()
	for line := range strings.Lines(strings.Join(texts, "\n")) {
		if strings.Contains(line, "HUSH") {
			t.Errorf("%s shows a secret: %.600s", where, line)
		}
	}
}

var catalogSecrets = []string{
	"--catalog-property", "token=HUSH'token'HUSH", "--catalog-property", "header.X-Auth-Key=HUSH-header",
	"--catalog-property", "s3.access-key-id=id", "--catalog-property", "s3.secret-access-key=1HUSH/key",
	"--catalog-property", "s3.session-token=HUSH-session",
}

func TestNoSecretShowsInAStreamsLogPageReportsOrTable(t *testing.T) {
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "events"), kfake.EnableSASL(), kfake.Superuser("PLAIN", "me", "HUSH-sasl"))
	broker, lake := &kafkaBroker{cluster, t}, rig.Remote(t)
	broker.check(err)
	t.Cleanup(cluster.Close)
	producer := broker.client(kgo.SASL(plain.Auth{User: "me", Pass: "HUSH-sasl"}.AsMechanism()))
	broker.check(producer.ProduceSync(t.Context(), kafkaRecords("events", 1, rig.Lines(0, 10))...).FirstErr())
	// Servers repeat what they were sent.
	echo := func(x *rig.Exchange) *rig.Reply { return rig.Answer(503, fmt.Sprint(x.Header))(x) }
	lake.S3Proxy.Add(rig.Rule{Match: rig.Requests(http.MethodPut, ".parquet"), Times: 1, Fault: echo})
	lake.CatalogProxy.Add(rig.Rule{Match: rig.Appends, Times: 1, Fault: func(x *rig.Exchange) *rig.Reply {
		return rig.Answer(503, fmt.Sprintf(`{"error":{"message":%q}}`, fmt.Sprint(x.Header)))(x)
	}})
	free, err := net.Listen("tcp", "127.0.0.1:0")
	broker.check(err)
	broker.check(free.Close())
	flags := slices.Concat(catalogSecrets, broker.into("events", "--verbose",
		"--schema-registry", strings.Replace(lake.CatalogProxy.URL, "://", "://me:HUSH-registry@", 1),
		"--kafka-property", "security.protocol=SASL_PLAINTEXT", "--kafka-property", "sasl.mechanism=PLAIN",
		"--kafka-property", `sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required username="me" password="HUSH-sasl";`))

	p := lake.Start(append(flags, "--http", free.Addr().String())...)
	untilKafkaRows(p, lake, "events", 10)
	for _, path := range []string{"/", "/status.json", "/metrics", "/healthz", "/readyz"} {
		reply, err := http.Get("http://" + free.Addr().String() + path)
		broker.check(err)
		page, err := io.ReadAll(reply.Body)
		broker.check(err)
		broker.check(reply.Body.Close())
		expectNoSecret(t, path, string(page))
	}
	expectNoSecret(t, "the log", p.Stop().Expect(0, "***").Stderr)
	for _, args := range [][]string{
		append([]string{"explain"}, flags...),
		append([]string{"status", "--table", "events"}, catalogSecrets...),
		append([]string{"status", "--table", "events", "--json"}, catalogSecrets...),
	} {
		result := lake.Run(args...).Expect(0)
		expectNoSecret(t, args[0], result.Stdout, result.Stderr)
	}
	broker.check(lake.S3.FS().WalkDir(lake.Config.Warehouse, func(path string, _ fs.DirEntry, _ error) error {
		content, err := lake.S3.FS().ReadFile(path)
		expectNoSecret(t, path, path, string(content))
		return err
	}))
}

func TestNoSecretShowsInThePrintedReset(t *testing.T) {
	lake := rig.Remote(t)
	flags := append([]string{"--from", lake.WriteFile("in.jsonl", rig.Lines(0, 5)), "--table", "t"}, catalogSecrets...)
	lake.Run(flags...).Expect(0)
	lake.WriteFile("in.jsonl", rig.Lines(5, 20))
	expectNoSecret(t, "the advice", lake.Run(flags...).Expect(3, "ingest reset").Stderr)
}

func TestNoSecretShowsInAMistake(t *testing.T) {
	lake := rig.Remote(t)
	lake.S3Proxy.Add(rig.Rule{Fault: rig.FailS3(403, "AccessDenied")})
	host := strings.TrimPrefix(lake.CatalogProxy.URL, "http://")
	for _, args := range [][]string{
		{"--from", "s3://me:1HUSH/HUSH@lake/in.csv"},
		{"--from", "kafka://me:HUSH@" + host + "/t"},
		{"--from", "kafka://" + host + "/t", "--schema-registry", "http://me:1HUSH/HUSH@" + host},
		{"--count", "1", "--catalog-property", "credential=me:HUSH", "--catalog-property", "oauth2-server-uri=http://me:1HUSH/HUSH@" + host},
		{"--config", lake.WriteFile("ingest.yaml", "catalog-property:\n  token: *HUSH\n")},
	} {
		result := lake.Run(append(args, "--table", "t")...)
		if expectNoSecret(t, args[1], result.Stdout, result.Stderr); result.Code == 0 {
			t.Errorf("%q succeeded", args)
		}
	}
}
