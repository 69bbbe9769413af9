"""A file on local disk to a table: ingest and PyIceberg write Iceberg, the others Parquet."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from pyarrow import parquet

from bench import verify
from bench.inputs import FORMATS, SCHEMAS, Workload
from bench.measure import Contender, Race, Setup, Usage, timed
from stack.settings import ROOT


def ingest(setup: Setup, workload: Workload, source: Path, *flags: str) -> Contender:
    def run(folder: Path) -> tuple[Usage, verify.Output]:
        usage, _ = timed([setup.binary, "--from", source, "--table", "t", *flags], folder)
        return usage, verify.embedded_table(folder / "warehouse", "default.t", workload.schema)

    return Contender("ingest", run, workload.digest)


def peer(name: str, workload: Workload, source: Path, mode: str) -> Contender:
    def run(folder: Path) -> tuple[Usage, verify.Output]:
        schema = folder / "schema.parquet"
        parquet.write_table(workload.schema.empty_table(), schema)
        command = [sys.executable, str(ROOT / "bench/peers.py"), name, str(source), str(schema)]
        whole, printed = timed([*command, mode], folder)
        wall, cpu = map(float, printed.split()[-2:])
        usage = Usage(wall, cpu, whole.memory, startup=whole.wall - wall)
        if name == "PyIceberg":
            return usage, verify.embedded_table(folder / "warehouse", "default.t", workload.schema)
        return usage, verify.parquet_file(folder / "out.parquet", workload.schema)

    return Contender(name, run, workload.digest)


def race(setup: Setup, workload: Workload, mode: str, extension: str | None = None) -> Race:
    source = workload.file(extension)
    flags = ("--schema", workload.declared) if mode == "declared" else ()
    peers = ["DuckDB", "Polars"]
    if extension not in ("json", "avro"):  # Arrow reads neither a JSON array nor Avro.
        peers.append("PyIceberg")
    return Race(
        f"{source.name}, schema {mode}",
        [
            ingest(setup, workload, source, *flags),
            *(peer(p, workload, source, mode) for p in peers),
        ],
    )


def workloads(setup: Setup) -> list[Workload]:
    # An event is about twice the size of a click.
    return [Workload(name, setup.rows // (2 if name == "events" else 1)) for name in SCHEMAS]


def inferred(setup: Setup) -> Iterator[Race]:
    return (race(setup, workload, "inferred") for workload in workloads(setup))


def declared(setup: Setup) -> Iterator[Race]:
    return (race(setup, workload, "declared") for workload in workloads(setup))


def formats(setup: Setup) -> Iterator[Race]:
    clicks = Workload("clicks", setup.rows)
    return (race(setup, clicks, "inferred", extension) for extension in FORMATS)


def scaling(setup: Setup) -> Iterator[Race]:
    sizes = {f"ingest, {n}x": Workload("clicks", setup.rows // 3 * n) for n in (1, 10)}
    yield Race(
        "clicks, ten times the input",
        [replace(ingest(setup, w, w.file()), name=name) for name, w in sizes.items()],
    )
