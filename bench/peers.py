"""python peers.py PEER INPUT SCHEMA declared|inferred: one peer's load, in the current folder.

SCHEMA is an empty Parquet file. Each peer imports only its own library, then prints the wall and
CPU seconds of the work alone. All write zstd and use every core.
"""

import sys
import time
from collections.abc import Callable
from importlib import import_module
from importlib.resources import files
from pathlib import Path

Load = Callable[[], object]


def duckdb(source: str, kind: str, schema: str, declared: bool) -> Load:
    import duckdb

    db = duckdb.connect(config={"autoinstall_known_extensions": False})
    db.execute("SET TimeZone = 'UTC'; SET preserve_insertion_order = false")
    if kind == "avro":
        package = Path(str(files("duckdb_extension_avro")))
        db.load_extension(str(next(package.glob("**/*.duckdb_extension"))))
    empty = db.read_parquet(schema)
    columns = dict(zip(empty.columns, map(str, empty.types), strict=True))
    options = f", columns = {columns}" if declared else ""
    read = f"read_{kind.replace('jsonl', 'json')}('{source}'{options})"
    return lambda: db.execute(f"COPY (FROM {read}) TO 'out.parquet' (COMPRESSION zstd)")


def polars(source: str, kind: str, schema: str, declared: bool) -> Load:
    import polars as pl

    wanted = pl.read_parquet_schema(schema)
    given = wanted if declared else None
    readers: dict[str, Callable[[], pl.LazyFrame]] = {
        "jsonl": lambda: pl.scan_ndjson(source, schema=given),
        "json": lambda: pl.read_json(source, schema=given).lazy(),
        "csv": lambda: pl.scan_csv(source, schema=given),
        "parquet": lambda: pl.scan_parquet(source),
        "avro": lambda: pl.read_avro(source).lazy(),
    }

    def load() -> None:
        frame = readers[kind]()
        # Polars infers no times from JSON. Parsing them gives the table that the others make.
        times = [
            pl.col(name).str.to_datetime("%Y-%m-%dT%H:%M:%S%.fZ", time_zone="UTC")
            for name, found in frame.collect_schema().items()
            if found == pl.String and wanted[name] == pl.Datetime
        ]
        frame.with_columns(times).sink_parquet("out.parquet", maintain_order=False)

    return load


def pyiceberg(source: str, kind: str, schema: str, declared: bool) -> Load:
    import pyarrow as pa
    from pyarrow import csv, json, parquet
    from pyiceberg.catalog.sql import SqlCatalog

    for module in (
        "pandas",
        "pyarrow.dataset",
        "pyiceberg.io.pyarrow",
        "pyiceberg.table.snapshots",
    ):
        import_module(module)  # PyIceberg would load these during the timed work.
    wanted = parquet.read_schema(schema)
    given = wanted if declared else None
    readers: dict[str, Callable[[], pa.Table]] = {
        "jsonl": lambda: json.read_json(source, parse_options=json.ParseOptions(given)),
        "csv": lambda: csv.read_csv(
            source, convert_options=csv.ConvertOptions(column_types=given, strings_can_be_null=True)
        ),
        "parquet": lambda: parquet.read_table(source),
    }
    warehouse = Path("warehouse").resolve()
    warehouse.mkdir()

    def load() -> None:
        # Arrow infers times as text, seconds or nanoseconds; Iceberg wants microseconds.
        rows = readers[kind]().select(wanted.names).cast(wanted)
        uri = f"sqlite:///{warehouse}/catalog.db"
        catalog = SqlCatalog("default", uri=uri, warehouse=warehouse.as_uri())
        catalog.create_namespace("default")
        catalog.create_table("default.t", rows.schema).append(rows)

    return load


def main() -> None:
    peer, source, schema, mode = sys.argv[1:]
    prepare = {"DuckDB": duckdb, "Polars": polars, "PyIceberg": pyiceberg}[peer]
    load = prepare(source, Path(source).name.split(".")[1], schema, mode == "declared")
    wall, cpu = time.monotonic(), time.process_time()
    load()
    print(time.monotonic() - wall, time.process_time() - cpu)


if __name__ == "__main__":
    main()
