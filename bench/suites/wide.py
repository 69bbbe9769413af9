"""Inputs and features beyond the four workloads, each beside DuckDB doing the same work."""

import json
import os
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import pyarrow as pa
from pyarrow import fs

from bench import latency, shapes, verify
from bench.inputs import Workload
from bench.measure import BenchError, Contender, Race, Setup, Usage, timed
from bench.shapes import Input
from stack import engines, services
from stack.settings import ACCESS_KEY, BUCKET, CACHE, REGION, ROOT, SECRET_KEY

# Left to itself, DuckDB makes one map of many or rare keys, and text of deep ones.
AS_COLUMNS = "map_inference_threshold = -1, field_appearance_threshold = 0"
PLAIN = {
    "keys in varying order": shapes.SHUFFLED,
    "sparse records": shapes.SPARSE_RECORDS,
    "500 columns of JSON": shapes.COLUMNS,
    "500 columns of CSV": shapes.COLUMNS_CSV,
    "deep nesting": shapes.NESTED,
    "long strings": shapes.LONG,
    "escapes and non-ASCII text": shapes.ESCAPES,
    "17-digit floats": shapes.DOUBLES,
    "gzip": shapes.GZIP,
    "many small files": shapes.SMALL_FILES,
}


@dataclass(frozen=True)
class Duck:
    """How DuckDB is run. With `whole`, its times include starting Python and loading DuckDB."""

    setup: str = ""
    extensions: str = ""
    wrapper: Sequence[str] = ()
    whole: bool = False

    def run(self, sql: str, folder: Path) -> Usage:
        script = [sys.executable, str(ROOT / "bench/statement.py"), self.extensions, self.setup]
        usage, printed = timed([*self.wrapper, *script, sql], folder)
        wall, cpu = map(float, printed.split()[-2:])
        return usage if self.whole else Usage(wall, cpu, usage.memory, usage.wall - wall)


def ingest(
    setup: Setup,
    data: Input | Workload,
    source: str | Path,
    *flags: str,
    wrapper: Sequence[str] = (),
) -> Contender:
    def run(folder: Path) -> tuple[Usage, verify.Output]:
        command = [*wrapper, str(setup.binary), "--from", str(source), "--table", "t", *flags]
        usage, _ = timed(command, folder)
        return usage, verify.embedded_table(folder / "warehouse", "default.t", data.schema)

    return Contender("ingest", run, data.digest)


def duckdb(data: Input, read: str, how: Duck, options: str = "", then: str = "") -> Contender:
    def run(folder: Path) -> tuple[Usage, verify.Output]:
        copy = f"COPY (FROM {read}) TO 'out' (FORMAT parquet, COMPRESSION zstd {options}); {then}"
        usage, out = how.run(copy, folder), folder / "out"
        written = sorted(out.rglob("*.parquet")) or [out]
        rows = engines.duck().read_parquet([str(path) for path in written])
        size = sum(path.stat().st_size for path in written)
        return usage, verify.Output(verify.digest(rows, data.schema), size)

    return Contender("DuckDB", run, data.digest)


def reader(data: Input, source: str | Path | None = None) -> str:
    if data.shape.extension == "csv":
        return f"read_csv('{source or data.path}')"
    return f"read_json('{source or data.path}', {AS_COLUMNS})"


def load(setup: Setup, name: str, data: Input, how: Duck) -> Race:
    return Race(name, [ingest(setup, data, data.path), duckdb(data, reader(data), how)])


def decimals(setup: Setup) -> Race:
    data = Input(shapes.DECIMALS, setup.rows)
    declared = ", ".join(f"{name} decimal(18, 4)" for name in data.schema.names)
    read = f"read_csv('{data.path}', columns = {verify.column_types(data.schema)})"
    ours = ingest(setup, data, data.path, "--schema", declared)
    return Race("decimals, declared", [ours, duckdb(data, read, Duck())])


def stdin(setup: Setup) -> Race:
    data = Input(shapes.ORDERS, setup.rows)
    piped = ("bash", "-c", 'exec "$@" < <(cat "$0")', str(data.path))
    theirs = duckdb(data, reader(data, "/dev/stdin"), Duck(wrapper=piped))
    return Race("stdin", [ingest(setup, data, "-", wrapper=piped), theirs])


def partitions(setup: Setup) -> Race:
    data = Input(shapes.ORDERS, setup.rows // 3)
    ours = ingest(setup, data, data.path, "--partition-by", "shop")
    # Past its limit of open files, DuckDB would write many files to each partition.
    how = Duck("SET partitioned_write_max_open_files = 4096")
    theirs = duckdb(data, reader(data), how, ", PARTITION_BY (shop), WRITE_PARTITION_COLUMNS")
    return Race("2,000 partitions", [ours, theirs])


def rejects(setup: Setup) -> Race:
    """Both keep each refused line, with the reason."""
    data = Input(shapes.REJECTS, setup.rows)
    declared = (
        "id long, placed timestamp, shop long, customer string, state string, city string,"
        " items long, weight double, gift boolean, note string"
    )
    ours = ingest(setup, data, data.path, "--schema", declared)

    def run(folder: Path) -> tuple[Usage, verify.Output]:
        usage, output = ours.run(folder)
        offsets = pa.schema({"offset": pa.int64()})
        kept = verify.embedded_table(folder / "warehouse", "default.t_rejects", offsets).digest
        if kept.rows + output.digest.rows != data.rows:
            raise BenchError(f"ingest kept {kept.rows} rejects beside {output.digest.rows} rows")
        return usage, output

    columns = verify.column_types(data.schema)
    read = f"read_csv('{data.path}', header = true, columns = {columns}, store_rejects = true)"
    keep = "COPY reject_errors TO 'rejects.parquet' (COMPRESSION zstd)"
    return Race("30% rejects", [replace(ours, run=run), duckdb(data, read, Duck(), then=keep)])


def distant_bucket(setup: Setup, home: Path) -> Iterator[Race]:
    data = Input(shapes.ORDERS, setup.rows)
    with services.minio(home) as endpoint, latency.delayed(endpoint, 0.05) as distant:
        bucket = fs.S3FileSystem(
            access_key=ACCESS_KEY, secret_key=SECRET_KEY, region=REGION, endpoint_override=endpoint
        )
        fs.copy_files(str(data.path), f"{BUCKET}/rows.jsonl", destination_filesystem=bucket)
        source = f"s3://{BUCKET}/rows.jsonl"
        secret = (
            f"CREATE SECRET (TYPE s3, KEY_ID '{ACCESS_KEY}', SECRET '{SECRET_KEY}',"
            f" REGION '{REGION}', ENDPOINT '{distant.removeprefix('http://')}',"
            " URL_STYLE 'path', USE_SSL false)"
        )
        ours = ingest(setup, data, source, "--source-property", f"s3.endpoint={distant}")
        theirs = duckdb(data, reader(data, source), Duck(secret, "httpfs"))
        yield Race("S3 with 50 ms of latency", [ours, theirs])


def questions(setup: Setup, home: Path) -> Iterator[Race]:
    """Asks about one table. Whole processes are timed, as a person waits for them."""
    data = Input(shapes.ORDERS, setup.rows)
    catalog = ("--warehouse", str(home / "warehouse"))
    status = ("status", "--json", "--table", "t", *catalog)

    @cache
    def metadata() -> str:
        timed([setup.binary, "--from", data.path, "--table", "t", *catalog], home)
        return str(json.loads(timed([setup.binary, *status], home)[1])["metadata_location"])

    def race(name: str, command: Sequence[str], sql: str) -> Race:
        truth = engines.duck().sql(f"WITH t AS ({data.query}) {sql}").to_arrow_table()

        def contender(name: str, ask: Callable[[Path], Usage]) -> Contender:
            def run(folder: Path) -> tuple[Usage, verify.Output]:
                usage, answer = ask(folder), folder / "answer.json"
                rows = engines.duck().read_json(str(answer))
                return usage, verify.Output(verify.digest(rows, truth.schema), 1)

            expected = verify.digest(engines.duck().from_arrow(truth), truth.schema)
            return Contender(name, run, expected)

        def ours(folder: Path) -> Usage:
            metadata()
            usage, printed = timed([setup.binary, *command], folder)
            (folder / "answer.json").write_text(printed)
            return usage

        def theirs(folder: Path) -> Usage:
            copy = f"COPY (WITH t AS (FROM iceberg_scan('{metadata()}')) {sql}) TO 'answer.json'"
            return Duck(extensions="avro,iceberg", whole=True).run(copy, folder)

        return Race(name, [contender("ingest", ours), contender("DuckDB", theirs)])

    grouped = "SELECT city, count(*) AS n, max(weight) AS most FROM t WHERE gift GROUP BY city"
    yield race("ingest query, whole process", ("query", grouped, *catalog), grouped)
    yield race("ingest status, whole process", status, 'SELECT count(*) AS "rows" FROM t')


def races(setup: Setup) -> Iterator[Race]:
    for name, shape in PLAIN.items():
        yield load(setup, name, Input(shape, setup.rows), Duck())
    for make in (decimals, stdin, partitions, rejects):
        yield make(setup)
    yield load(setup, "100 rows, whole process", Input(shapes.TINY, 0), Duck(whole=True))
    with tempfile.TemporaryDirectory(dir=CACHE, prefix="trial-") as folder:
        yield from distant_bucket(setup, Path(folder))
        yield from questions(setup, Path(folder))

    clicks, cores = Workload("clicks", setup.rows), sorted(os.sched_getaffinity(0))
    pinned = {"ingest, two cores": cores[:2], "ingest, one core": cores[:1]}
    yield Race(
        "clicks, two cores and one",
        [
            replace(ingest(setup, clicks, clicks.file(), wrapper=pin(some)), name=name)
            for name, some in pinned.items()
        ],
    )


def pin(cores: Sequence[int]) -> Sequence[str]:
    return "taskset", "--cpu-list", ",".join(map(str, cores))
