"""What each faker must leave in character_sightings: its rows, made again without a table."""

import subprocess
import tempfile
from pathlib import Path

import pyarrow as pa

from bench import flink, verify
from bench.inputs import INSTANT, TEXT
from bench.lab import Target
from stack import engines, install
from stack.settings import ROOT, environment

COLUMNS = {"character": TEXT, "location": TEXT, "event_time": INSTANT}
SCHEMA = pa.schema(pa.field(name, kind, nullable=False) for name, kind in COLUMNS.items())


def flags(rows: int) -> list[str]:
    return ["--from", "faker", "--event_interval", "0", "--seed", "1", "--count", str(rows)]


def of_ingest(binary: Path, rows: int) -> Target:
    with tempfile.NamedTemporaryFile() as out:
        command = [str(binary), "--print", *flags(rows)]
        subprocess.run(command, stdout=out, stderr=subprocess.PIPE, env=environment(), check=True)
        printed = engines.duck().read_json(out.name, columns=verify.column_types(SCHEMA))
        return Target(SCHEMA, verify.digest(printed, SCHEMA))


def of_datafaker(rows: int) -> Target:
    def build(home: Path) -> None:
        home.mkdir()
        install.run("java", "-cp", flink.classpath(), "Sightings", str(rows), home / "rows")

    source = (ROOT / "bench/java/Sightings.java").read_text()
    path = install.once(f"input-sightings-{rows}", [source], build) / "rows"
    columns = verify.column_types(SCHEMA)
    listed = engines.duck().read_csv(str(path), sep="\t", header=False, columns=columns)
    return Target(SCHEMA, verify.digest(listed, SCHEMA))
