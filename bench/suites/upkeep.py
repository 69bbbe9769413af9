"""Compaction against Spark's, and a table's shape over many checkpoints."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pyarrow as pa
from matplotlib.figure import Figure
from pyarrow import parquet
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.manifest import DataFile
from pyiceberg.table import Table

from bench import report, spark, verify
from bench.inputs import INSTANT, TEXT
from bench.lab import Lab, Target, lab_of
from bench.measure import BenchError, Contender, Race, Setup, Usage, timed
from stack import engines
from stack.process import HOST, answers, free_port, read, spawn
from stack.settings import CACHE, ROOT, environment

SMALL_FILES = 2000
FULL_RUN = 20_000
INTERVAL_MS = 10
SIGHTINGS = pa.schema({"character": TEXT, "location": TEXT, "event_time": INSTANT})


def small_files(lab: Lab, target: Target) -> list[DataFile]:
    """The clicks in files that neither contender wrote."""
    table = lab.client.load_table(lab.new_table(target))
    rows = lab.rows.to_arrow_table().select(target.schema.names).cast(target.schema)
    paths = [f"{table.location()}/data/{n}.parquet" for n in range(SMALL_FILES)]
    for n, path in enumerate(paths):
        first, end = (len(rows) * i // SMALL_FILES for i in (n, n + 1))
        part = rows[first:end].cast(table.schema().as_arrow())
        with table.io.new_output(path).create() as out:
            # Later versions encode booleans in a way that Spark's vectorized reader refuses.
            parquet.write_table(part, out, compression="zstd", version="1.0")
    table.add_files(paths)
    return [task.file for task in table.scan().plan_files()]


def compaction(setup: Setup) -> Iterator[Race]:
    lab = lab_of(setup)
    target = Target(lab.clicks.schema, lab.clicks.digest)
    files = cache(lambda: small_files(lab, target))

    def contender(name: str, compact: Callable[[str], Usage], warm_up: str = "") -> Contender:
        def write(table: str) -> Usage:
            with (
                lab.client.load_table(table).transaction() as tx,
                tx.update_snapshot().fast_append() as append,
            ):
                for file in files():
                    append.append_data_file(file)
            usage = compact(table)
            if (left := len(list(lab.client.load_table(table).scan().plan_files()))) > 50:
                raise BenchError(f"{name} left {left} files")
            return usage

        return lab.contender(name, target, write, warm_up)

    def maintain(table: str) -> Usage:
        catalog = ["--uri", lab.catalog.uri, "--s3-endpoint", str(lab.catalog.s3_endpoint)]
        return timed([setup.binary, "maintain", *catalog, "--table", table], lab.home)[0]

    with ExitStack() as running:
        engine = cache(lambda: running.enter_context(spark.engine(lab)))

        def rewrite(table: str) -> Usage:
            return engine().run(["sql", f"CALL lake.system.rewrite_data_files('{table}')"])

        yield Race(
            f"compaction of {SMALL_FILES:,} small files",
            [contender("ingest", maintain), contender(spark.NAME, rewrite, "compaction")],
        )


@dataclass(frozen=True)
class Sample:
    checkpoints: int
    commit_ms: float
    metadata_kib: float
    objects: int
    live_files: int


MEASURES: dict[str, Callable[[Sample], float]] = {
    "Commit time, ms": lambda s: s.commit_ms,
    "Metadata file, KiB": lambda s: s.metadata_kib,
    "Objects": lambda s: s.objects,
    "Live data files": lambda s: s.live_files,
}


def commits(address: str) -> tuple[int, float]:
    """How many checkpoints have been committed, and the seconds that this took."""
    lines = read(f"http://{address}/metrics").decode().splitlines()
    count, seconds = (
        sum(float(line.split()[-1]) for line in lines if line.startswith(name))
        for name in ("ingest_commit_duration_seconds_count", "ingest_commit_duration_seconds_sum")
    )
    return int(count), seconds


def stream(setup: Setup, home: Path, checkpoints: int) -> list[Sample]:
    """Default settings, but for the interval and, in the same ratio, the hour of history."""
    address = f"{HOST}:{free_port()}"
    history = f"history.expire.max-snapshot-age-ms={3_600_000 * INTERVAL_MS // 10_000}"
    command = [str(setup.binary), "--table", "t", "--http", address, "--table-property", history]
    command += ["--checkpoint", str(INTERVAL_MS), "--event_interval", "0.2"]
    status = [str(setup.binary), "status", "--table", "t", "--json"]
    samples: list[Sample] = []
    done, spent = 0, 0.0
    with spawn(command, home / "ingest.log") as ingest:
        ingest.wait_until(lambda: answers(f"http://{address}/metrics"))
        while done < checkpoints:
            time.sleep(1)
            ingest.check()
            count, seconds = commits(address)
            # An odd step keeps the samples out of time with upkeep.
            if count < min(done + checkpoints // 150 + 1, checkpoints):
                continue
            now = json.loads(subprocess.check_output(status, cwd=home, env=environment()))
            metadata = Path(now["metadata_location"].removeprefix("file://"))
            objects = sum(len(names) for _, _, names in os.walk(metadata.parents[1]))
            with suppress(FileNotFoundError):  # Later commits have removed it.
                mean = 1000 * (seconds - spent) / (count - done)
                size = metadata.stat().st_size / 1024
                samples.append(Sample(count, mean, size, objects, now["data_files"]))
                done, spent = count, seconds
    return samples


def plot(samples: Sequence[Sample], path: Path) -> None:
    figure = Figure(figsize=(9, 5), layout="constrained")
    panels = figure.subplots(2, 2, sharex=True).flat
    for panel, (title, measure) in zip(panels, MEASURES.items(), strict=True):
        panel.plot([s.checkpoints for s in samples], list(map(measure, samples)), linewidth=1)
        panel.set_title(title)
        panel.set_ylim(bottom=0)
        panel.grid(alpha=0.3)
    figure.supxlabel("Checkpoints")
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def by_quarter(samples: Sequence[Sample]) -> str:
    last = samples[-1].checkpoints
    quarters = [[s for s in samples if (s.checkpoints - 1) * 4 // last == n] for n in range(4)]
    rows = [["Median", *(f"Quarter {n}" for n in range(1, 5))]]
    for title, measure in MEASURES.items():
        medians = (statistics.median(map(measure, q)) if q else 0 for q in quarters)
        rows.append([title, *(f"{median:,.0f}" for median in medians)])
    return report.markdown(rows)


def table_in(home: Path, name: str) -> Table:
    return SqlCatalog("default", uri=f"sqlite:///{home}/warehouse/catalog.db").load_table(name)


def scan(name: str, table: Table, expected: verify.Digest) -> Contender:
    """DuckDB plans the scan from the table's metadata, and reads every value."""

    def run(folder: Path) -> tuple[Usage, verify.Output]:
        script = f"import sys; sys.path.append({str(ROOT)!r}); import {__name__} as suite"
        script += f"; suite.read_all({table.metadata_location!r})"
        whole, printed = timed([sys.executable, "-c", script], folder)
        wall, cpu, rows, checksum = json.loads(printed)
        size = sum(task.file.file_size_in_bytes for task in table.scan().plan_files())
        usage = Usage(wall, cpu, whole.memory, startup=whole.wall - wall)
        return usage, verify.Output(verify.Digest(rows, checksum), size)

    return Contender(name, run, expected)


def read_all(metadata: str) -> None:
    db = engines.duck()
    verify.digest(db.from_arrow(SIGHTINGS.empty_table()), SIGHTINGS)  # This imports modules.
    wall, cpu = time.monotonic(), time.process_time()
    digest = verify.digest(db.sql(f"FROM iceberg_scan('{metadata}')"), SIGHTINGS)
    print([time.monotonic() - wall, time.process_time() - cpu, digest.rows, digest.checksum])


def many_checkpoints(setup: Setup) -> Iterator[Race]:
    checkpoints = setup.rows // 150
    with tempfile.TemporaryDirectory(dir=CACHE, prefix="checkpoints-") as folder:
        home = Path(folder)
        samples = stream(setup, home, checkpoints)
        print(by_quarter(samples), flush=True)
        if checkpoints >= FULL_RUN:
            plot(samples, ROOT / "docs/images/upkeep.svg")
        streamed = table_in(home, "default.t")
        rows = streamed.scan().to_arrow().sort_by("event_time")
        parquet.write_table(rows, home / "all.parquet")
        timed([setup.binary, "--from", "all.parquet", "--table", "once", "--checkpoint=1h"], home)
        once, expected = table_in(home, "default.once"), verify.table(streamed, SIGHTINGS).digest
        yield Race(
            f"a full scan after {checkpoints:,} checkpoints",
            [scan("loaded at once", once, expected), scan("streamed", streamed, expected)],
        )
