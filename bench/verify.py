"""Row counts and checksums, from readers that share no code with ingest."""

from dataclasses import dataclass
from pathlib import Path

import duckdb
import pyarrow as pa
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.manifest import DataFileContent
from pyiceberg.table import Table

from stack import engines


@dataclass(frozen=True)
class Digest:
    rows: int
    checksum: int


@dataclass(frozen=True)
class Output:
    digest: Digest
    size: int


def column_types(schema: pa.Schema) -> dict[str, str]:
    """The schema in DuckDB's terms."""
    empty = duckdb.from_arrow(schema.empty_table())
    return dict(zip(empty.columns, map(str, empty.types), strict=True))


def digest(rows: duckdb.DuckDBPyRelation, schema: pa.Schema) -> Digest:
    """Sums a hash of every row, in any order. The casts even out what each tool inferred."""
    values = ", ".join(f'CAST("{name}" AS {kind})' for name, kind in column_types(schema).items())
    ((count, checksum),) = rows.aggregate(f"count(*), sum(hash({values}))").fetchall()
    return Digest(count, checksum)


def parquet_file(path: Path, schema: pa.Schema) -> Output:
    return Output(digest(engines.duck().read_parquet(str(path)), schema), path.stat().st_size)


def table(source: Table, schema: pa.Schema) -> Output:
    """Reads the table through PyIceberg, wherever its files are, with deletes applied."""
    scan = source.scan()
    rows = engines.duck().from_arrow(scan.to_arrow_batch_reader())
    size = sum(task.file.file_size_in_bytes for task in scan.plan_files())
    return Output(digest(rows, schema), size)


def keyed_table(
    db: duckdb.DuckDBPyConnection, source: Table, schema: pa.Schema, key: str
) -> Output:
    """Applies equality deletes too, which PyIceberg refuses. The table is unpartitioned, in v2."""
    entries = [
        entry
        for manifest in source.snapshots()[-1].manifests(source.io)
        for entry in manifest.fetch_manifest_entry(source.io)
    ]

    def files(content: DataFileContent) -> str:
        return " UNION ALL ".join(
            f"SELECT *, filename, file_row_number, {entry.sequence_number} AS sequence"
            f" FROM '{entry.data_file.file_path}'"
            for entry in entries
            if entry.data_file.content == content
        )

    query = f"FROM ({files(DataFileContent.DATA)}) AS r"
    if positions := files(DataFileContent.POSITION_DELETES):
        query += f" ANTI JOIN ({positions}) p ON (p.file_path = r.filename"
        query += " AND p.pos = r.file_row_number)"
    if keys := files(DataFileContent.EQUALITY_DELETES):
        query += f" ANTI JOIN ({keys}) k ON (k.{key} = r.{key} AND k.sequence > r.sequence)"
    size = sum(entry.data_file.file_size_in_bytes for entry in entries)
    return Output(digest(db.sql(query), schema), size)


def embedded_table(warehouse: Path, name: str, schema: pa.Schema) -> Output:
    catalog = SqlCatalog("default", uri=f"sqlite:///{warehouse}/catalog.db")
    return table(catalog.load_table(name), schema)
