"""The workloads as files in each format, made once and kept in the cache."""

import subprocess
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import duckdb
import pyarrow as pa

from bench import verify
from stack import engines, install
from stack.settings import ROOT

TEXT, LONG, DOUBLE, BOOLEAN = pa.string(), pa.int64(), pa.float64(), pa.bool_()
INSTANT = pa.timestamp("us", "UTC")
COMMIT = pa.struct({"sha": TEXT, "distinct": BOOLEAN, "message": TEXT})

SCHEMAS = {
    "clicks": {
        "event_id": LONG,
        "event_time": INSTANT,
        "user_id": LONG,
        **dict.fromkeys(("session", "kind", "url", "referrer", "country", "agent"), TEXT),
        "price": DOUBLE,
        "quantity": LONG,
        "logged_in": BOOLEAN,
    },
    "events": {
        "id": TEXT,
        "type": TEXT,
        "actor": pa.struct({"id": LONG, "login": TEXT, "url": TEXT}),
        "repo": pa.struct({"id": LONG, "name": TEXT}),
        "payload": pa.struct({"ref": TEXT, "commits": pa.list_(COMMIT)}),
        "public": BOOLEAN,
        "created_at": INSTANT,
        "org": pa.struct({"id": LONG, "login": TEXT}),
    },
    "sensors": {"long": DOUBLE, "lat": DOUBLE, "status": TEXT, "id": LONG, "ts": INSTANT},
    "telemetry": {
        "ts": DOUBLE,
        "device": TEXT,
        "co": DOUBLE,
        "humidity": DOUBLE,
        "light": BOOLEAN,
        "lpg": DOUBLE,
        "motion": BOOLEAN,
        "smoke": DOUBLE,
        "temp": DOUBLE,
    },
}

# How DuckDB rewrites a workload, by file extension. Compressed JSON keeps the original bytes.
COPY_OPTIONS = {
    "json": "FORMAT json, ARRAY true, TIMESTAMPFORMAT '%Y-%m-%dT%H:%M:%S.%gZ'",
    "csv": "FORMAT csv, TIMESTAMPFORMAT '%Y-%m-%dT%H:%M:%S.%gZ'",
    "parquet": "FORMAT parquet",
    "avro": "FORMAT avro",
}
CODECS = {"jsonl.gz": "gzip", "jsonl.zst": "zstd"}
FORMATS = [*COPY_OPTIONS, *CODECS]


def declaration(kind: pa.DataType) -> str:
    """A type as `ingest --schema` spells it."""
    if pa.types.is_struct(kind):
        return f"struct<{', '.join(f'{f.name}: {declaration(f.type)}' for f in kind)}>"
    if pa.types.is_list(kind):
        return f"list<{declaration(kind.value_type)}>"
    names = {TEXT: "string", LONG: "long", DOUBLE: "double", BOOLEAN: "boolean"}
    return (names | {INSTANT: "timestamptz"})[kind]


@dataclass(frozen=True)
class Workload:
    name: str
    rows: int

    @property
    def schema(self) -> pa.Schema:
        return pa.schema(SCHEMAS[self.name])

    @property
    def declared(self) -> str:
        return ", ".join(f"{field.name} {declaration(field.type)}" for field in self.schema)

    @property
    def native(self) -> str:
        """The extension of what bench/workloads prints."""
        return "csv" if self.name == "telemetry" else "jsonl"

    @cached_property
    def digest(self) -> verify.Digest:
        return verify.digest(self._read(engines.duck()), self.schema)

    def file(self, extension: str | None = None) -> Path:
        extension = extension or self.native
        name = f"{self.name}-{self.rows}.{extension}"
        sources = [
            (ROOT / "bench" / path).read_text() for path in ("workloads/main.go", "inputs.py")
        ]
        return install.once(f"input-{name}", sources, lambda h: self._write(h / name)) / name

    def _read(self, db: duckdb.DuckDBPyConnection) -> duckdb.DuckDBPyRelation:
        function = "read_csv" if self.native == "csv" else "read_json"
        columns = verify.column_types(self.schema)
        return db.sql(f"FROM {function}('{self.file()}', columns = {columns})")

    def _write(self, path: Path) -> None:
        path.parent.mkdir()
        extension = path.name.partition(".")[2]
        if extension == self.native:
            generator = install.go_build("./bench/workloads", path.parent)
            with path.open("wb", buffering=0) as out:
                if extension == "csv":
                    out.write(",".join(self.schema.names).encode() + b"\n")
                subprocess.run([generator, self.name, str(self.rows)], stdout=out, check=True)
        elif extension in CODECS:
            with pa.output_stream(path, compression=CODECS[extension]) as compressed:
                compressed.upload(self.file().open("rb"))
        else:
            db = engines.duck()
            self._read(db).create_view("workload")
            db.execute(f"COPY (FROM workload) TO '{path}' ({COPY_OPTIONS[extension]})")
