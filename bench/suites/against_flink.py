"""Against Flink SQL and its Iceberg sink: loads, windows, the generator and upserts."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path

from bench import flink, jvm, sightings, spark, verify, windows
from bench.lab import CHECKPOINT_MS, LOADS, Lab, Target, lab_of
from bench.measure import Contender, Race, Setup, Usage
from stack import engines

Engine = Callable[[], jvm.Engine]
TO_END = {"scan.bounded.mode": "latest-offset"}


def source(
    lab: Lab, topic: str, more: Mapping[str, str], *watermark: str, only: Sequence[str] = ()
) -> str:
    """The table `clicks`. Flink decodes every column that it declares."""
    connector = {
        "connector": "kafka",
        "topic": topic,
        "properties.bootstrap.servers": lab.brokers,
        "properties.group.id": lab.name(),
        "properties.max.poll.records": "5000",
        "scan.startup.mode": "earliest-offset",
    }
    fields = [field for field in lab.clicks.schema if not only or field.name in only]
    return flink.table("clicks", fields, {**connector, **more}, *watermark)


def insert(lab: Lab, table: str, query: str, hints: Mapping[str, str]) -> list[str]:
    return [
        f"CREATE CATALOG lake WITH ({flink.options({'type': 'iceberg'} | lab.java_catalog())})",
        f"INSERT INTO lake.{table} /*+ OPTIONS({flink.options(hints)}) */ {query}",
    ]


def checkpoints(folder: Path, interval_ms: int = CHECKPOINT_MS) -> dict[str, str]:
    return {
        "execution.checkpointing.interval": f"{interval_ms} ms",
        "execution.checkpointing.dir": folder.as_uri(),
        "execution.checkpointing.externalized-checkpoint-retention": "RETAIN_ON_CANCELLATION",
    }


def run(lab: Lab, engine: Engine, statements: Sequence[str], numbers: int = 0) -> Usage:
    return engine().run(flink.job(statements, checkpoints(lab.home / "checkpoints"), numbers))


# With a few partitions, a file for each writer is cheaper than a shuffle.
NO_SHUFFLE = {"distribution-mode": "none"}


def copy(lab: Lab, engine: Engine, feed: str, table: str) -> Usage:
    decoder = flink.JSON
    if feed == "Avro":
        decoder = {"format": "avro-confluent", "avro-confluent.url": lab.registry}
    hints = {"upsert-enabled": "true"} if feed == "upserts" else NO_SHUFFLE
    clicks = source(lab, lab.topic(feed), decoder | TO_END)
    return run(lab, engine, [clicks, *insert(lab, table, "SELECT * FROM clicks", hints)])


def loads(lab: Lab, engine: Engine) -> Iterator[Race]:
    for load in LOADS:
        target = lab.target(load)
        peer = lab.contender(flink.NAME, target, partial(copy, lab, engine, load.feed), load.feed)
        yield Race(load.name, [lab.ingest(target, load.feed), peer])


def windowed(lab: Lab, engine: Engine) -> Iterator[Race]:
    def write(job: windows.Windowed, table: str) -> Usage:
        topic = lab.topic("JSON")
        clicks = source(lab, topic, flink.JSON | TO_END, flink.WATERMARK, only=job.inputs)
        return run(lab, engine, [clicks, *insert(lab, table, job.flink(), NO_SHUFFLE)])

    for name, job in windows.JOBS.items():
        rows = job.reference(lab.rows)
        target = Target(job.schema, verify.digest(rows, job.schema))
        yield Race(
            f"windows, {name}, over {lab.clicks.rows:,} clicks from Kafka",
            [
                lab.ingest(target, "JSON", *job.flags()),
                lab.contender(flink.NAME, target, partial(write, job), name),
            ],
        )


def generator(lab: Lab, engine: Engine) -> Race:
    rows = 3 * lab.clicks.rows  # A sighting is small.

    def write(table: str) -> Usage:
        function = "CREATE TEMPORARY FUNCTION sighting AS 'Sightings'"
        query = "SELECT who, place, seen FROM numbers, LATERAL TABLE(sighting(f0))"
        hints = {"distribution-mode": "hash", "write-parallelism": "2"}
        return run(lab, engine, [function, *insert(lab, table, query, hints)], rows)

    ours = sightings.of_ingest(lab.setup.binary, rows)
    name = f"{flink.NAME} with Datafaker"
    return Race(
        "generator to character_sightings",
        [
            lab.ingest(ours, None, *sightings.flags(rows), "--write-parallelism", "2"),
            lab.contender(name, sightings.of_datafaker(rows), write, "generator"),
        ],
    )


class Upserts:
    """Every key is written twice. Then Spark reads the two tables as their writers left them."""

    def __init__(self, lab: Lab) -> None:
        self.lab = lab
        self.tables: dict[str, str] = {}
        clicks, keys = lab.clicks, lab.clicks.rows // 2
        last = lab.rows.filter(f"event_id >= {clicks.rows - keys}")
        rows = last.project(f"* REPLACE (event_id % {keys} AS event_id)")
        schema = clicks.schema.set(0, clicks.schema.field("event_id").with_nullable(False))
        self.target = Target(schema, verify.digest(rows, schema), key="event_id")

    def write(self, engine: Engine) -> Race:
        def ours(table: str) -> Usage:
            self.tables["ingest"] = table
            return self.lab.run_ingest(table, "upserts", ["--upsert-key", "event_id"])

        def theirs(table: str) -> Usage:
            self.tables[flink.NAME] = table
            return copy(self.lab, engine, "upserts", table)

        return Race(
            f"upserts, {self.lab.clicks.rows:,} from Kafka, half of them updates",
            [
                self.lab.contender("ingest", self.target, ours),
                self.lab.contender(flink.NAME, self.target, theirs, "upserts"),
            ],
        )

    def scan(self, engine: Engine) -> Race:
        @cache
        def warm_up() -> None:
            for table in [*self.tables.values()] * 2:
                engine().run(["scan", f"lake.{table}", "noop", "nowhere"])

        def read(table: str, folder: Path) -> tuple[Usage, verify.Output]:
            warm_up()
            # The copy shows what Spark reads.
            engine().run(["scan", f"lake.{table}", "parquet", str(folder / "copy")])
            usage = engine().run(["scan", f"lake.{table}", "noop", "nowhere"])
            rows = engines.duck().read_parquet(f"{folder}/copy/*.parquet")
            size = self.lab.output(table, self.target).size
            return usage, verify.Output(verify.digest(rows, self.target.schema), size)

        return Race(
            f"upserts, a full scan in {spark.NAME} of what each wrote",
            [Contender(n, partial(read, t), self.target.expected) for n, t in self.tables.items()],
        )


def races(setup: Setup) -> Iterator[Race]:
    lab = lab_of(setup)
    upserts = Upserts(lab)
    with ExitStack() as running:
        engine = cache(
            lambda: running.enter_context(flink.engine(lab.log("flink"), flink.classpath()))
        )
        yield from loads(lab, engine)
        yield from windowed(lab, engine)
        yield generator(lab, engine)
        yield upserts.write(engine)
    with ExitStack() as running:
        yield upserts.scan(cache(lambda: running.enter_context(spark.engine(lab))))
