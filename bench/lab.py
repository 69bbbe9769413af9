"""The servers, topics and tables that the streaming races share. Servers start on first use."""

import itertools
import json
import sys
import tempfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path

import duckdb
import pyarrow as pa
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.table import Table
from pyiceberg.transforms import DayTransform

from bench import messages, verify
from bench.inputs import Workload
from bench.jvm import CORES
from bench.measure import BenchError, Contender, Setup, Usage, timed
from stack import engines, services
from stack.process import HOST, answers, free_port, read, spawn
from stack.settings import CACHE

DATABASE = "bench"
CHECKPOINT_MS = 10_000
PROPERTIES = {
    "write.parquet.compression-codec": "zstd",
    "write.parquet.compression-level": "1",
    "write.distribution-mode": "hash",
}
FEEDS = {"JSON": messages.as_json, "Avro": messages.as_avro, "upserts": messages.as_upserts}


@dataclass(frozen=True)
class Target:
    """A kind of table, and what a job must leave in it."""

    schema: pa.Schema
    expected: verify.Digest
    by_day: bool = False
    key: str | None = None


@dataclass(frozen=True)
class Load:
    """A topic of clicks, copied to a table."""

    feed: str
    by_day: bool

    @property
    def name(self) -> str:
        return f"Kafka, {self.feed}, {'by day' if self.by_day else 'unpartitioned'}"


LOADS = [Load(feed, by_day) for feed in ("JSON", "Avro") for by_day in (False, True)]


@dataclass
class Lab:
    setup: Setup
    topics: dict[str, str] = field(default_factory=dict)
    warmed: set[tuple[str, str]] = field(default_factory=set)
    numbers: itertools.count[int] = field(default_factory=itertools.count)

    @cached_property
    def clicks(self) -> Workload:
        return Workload("clicks", self.setup.rows)

    @cached_property
    def rows(self) -> duckdb.DuckDBPyRelation:
        """The clicks in DuckDB, which works out what each job must write."""
        columns = verify.column_types(self.clicks.schema)
        return engines.duck().read_json(str(self.clicks.file()), columns=columns)

    @cached_property
    def home(self) -> Path:
        folder = tempfile.TemporaryDirectory(dir=CACHE, prefix="lab-")
        return Path(self.setup.held.enter_context(folder))

    @cached_property
    def catalog(self) -> services.Catalog:
        endpoint = self.setup.held.enter_context(services.minio(self.home / "minio"))
        return self.setup.held.enter_context(services.rest_catalog(self.home / "rest", endpoint))

    @cached_property
    def client(self) -> RestCatalog:
        client = engines.pyiceberg(self.catalog)
        client.create_namespace(DATABASE)
        return client

    @cached_property
    def brokers(self) -> str:
        return self.setup.held.enter_context(services.kafka(self.home / "kafka"))

    @cached_property
    def producer(self) -> Producer:
        settings = {"bootstrap.servers": self.brokers, "enable.idempotence": True, "log_level": 0}
        return Producer(settings)

    @cached_property
    def registry(self) -> str:
        """A mock of the schema registry: its one answer, as a static file."""
        home, port, path = self.home / "registry", free_port(), f"schemas/ids/{messages.SCHEMA_ID}"
        (home / path).parent.mkdir(parents=True)
        (home / path).write_text(json.dumps({"schema": messages.AVRO_SCHEMA}))
        command = [sys.executable, "-m", "http.server", "--bind", HOST, str(port)]
        server = self.setup.held.enter_context(spawn(command, home / "registry.log"))
        server.wait_until(lambda: answers(f"http://{HOST}:{port}/{path}"))
        return f"http://{HOST}:{port}"

    def name(self) -> str:
        return f"n{next(self.numbers)}"

    def log(self, program: str) -> Path:
        """A log's path, in a new folder."""
        return self.home / self.name() / f"{program}.log"

    def java_catalog(self) -> dict[str, str]:
        """The catalog's properties for Iceberg's Java library."""
        return {
            "catalog-impl": "org.apache.iceberg.rest.RESTCatalog",
            "uri": self.catalog.uri,
            "io-impl": "org.apache.iceberg.aws.s3.S3FileIO",
            "s3.endpoint": str(self.catalog.s3_endpoint),
            "s3.path-style-access": "true",
        }

    def new_topic(self, partitions: int = CORES) -> str:
        admin, topic = AdminClient({"bootstrap.servers": self.brokers}), self.name()
        admin.create_topics([NewTopic(topic, partitions)])[topic].result()
        return topic

    def send(self, topic: str, feed: Iterable[tuple[int, bytes]], partitions: int = CORES) -> None:
        for count, (number, value) in enumerate(feed, 1):
            self.producer.produce(topic, value, partition=number % partitions)
            if count % 50_000 == 0:
                self.producer.flush(60)
        if self.producer.flush(60):
            raise BenchError(f"the broker did not take the records of {topic} within a minute")

    def topic(self, feed: str) -> str:
        """The topic that holds the clicks in this form."""
        if feed not in self.topics:
            self.send(topic := self.new_topic(), FEEDS[feed](self.clicks))
            self.topics[feed] = topic
        return self.topics[feed]

    def target(self, load: Load) -> Target:
        return Target(self.clicks.schema, self.clicks.digest, load.by_day)

    def new_table(self, target: Target) -> str:
        name = f"{DATABASE}.{self.name()}"
        with self.client.create_table_transaction(name, target.schema, properties=PROPERTIES) as tx:
            if target.by_day:
                tx.update_spec().add_field("event_time", DayTransform()).commit()
            if target.key:
                update = tx.update_schema()
                update.set_identifier_fields(target.key)
                update.commit()
        return name

    def committed(self, table: str) -> int:
        """The table's rows by its snapshot's summary, cheaply enough to ask often."""
        path = f"v1/namespaces/{table.replace('.', '/tables/')}?snapshots=refs"
        snapshots = json.loads(read(f"{self.catalog.uri}/{path}"))["metadata"]["snapshots"]
        return int(snapshots[-1]["summary"]["total-records"]) if snapshots else 0

    def output(self, name: str, target: Target) -> verify.Output:
        table: Table = self.client.load_table(name)
        if target.key:
            return verify.keyed_table(engines.duck(self.catalog), table, target.schema, target.key)
        return verify.table(table, target.schema)

    def contender(
        self, name: str, target: Target, write: Callable[[str], Usage], warm_up: str = ""
    ) -> Contender:
        """`write` fills a new table. A peer first runs each kind of `warm_up` once, untimed."""

        def run(_: Path) -> tuple[Usage, verify.Output]:
            if warm_up and (name, warm_up) not in self.warmed:
                write(self.new_table(target))
                self.warmed.add((name, warm_up))
            table = self.new_table(target)
            return write(table), self.output(table, target)

        return Contender(name, run, target.expected)

    def command(self, table: str, *flags: str, checkpoint_ms: int = CHECKPOINT_MS) -> list[str]:
        catalog = ("--uri", self.catalog.uri, "--s3-endpoint", str(self.catalog.s3_endpoint))
        interval = ("--checkpoint", str(checkpoint_ms))
        return [str(self.setup.binary), *catalog, *interval, "--table", table, *flags]

    def run_ingest(self, table: str, feed: str | None, flags: Sequence[str]) -> Usage:
        """Reads the feed's topic to its end. Without a feed, the flags name the source."""
        if feed:
            flags = ["--from", f"kafka://{self.brokers}/{self.topic(feed)}", "--until-end", *flags]
        if feed == "Avro":
            flags = ["--schema-registry", self.registry, *flags]
        return timed(self.command(table, *flags), self.home)[0]

    def ingest(
        self, target: Target, feed: str | None, *flags: str, name: str = "ingest"
    ) -> Contender:
        return self.contender(name, target, lambda table: self.run_ingest(table, feed, flags))


@cache
def lab_of(setup: Setup) -> Lab:
    return Lab(setup)
