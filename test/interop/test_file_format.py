"""Parquet files and manifests are of the kind that every engine accepts."""

import random
from datetime import UTC, datetime

import pyarrow.parquet as pq
import pytest

from readers import assert_rows
from samples import SCALARS, column, wide, without

# What Iceberg's vectorized reader for Spark has always understood.
PORTABLE_ENCODINGS = {"PLAIN", "PLAIN_DICTIONARY", "RLE_DICTIONARY", "RLE", "BIT_PACKED"}


def test_flat_files_have_portable_encodings_null_counts_and_field_ids(ingest, readers, pyiceberg):
    types = without(SCALARS, "time") | {"string": ["", "Éowyn", "x" * 200]}
    schema, rows = wide(types, 20_000)
    sizes = ("write.parquet.page-size-bytes=4096", "write.parquet.row-group-size-bytes=65536")
    ingest.load("t", schema, rows, *(f"--table-property={size}" for size in sizes))
    assert_rows(readers, "t", rows)

    table = pyiceberg.table("t")
    nulls = dict.fromkeys(rows[0], 0)
    groups = []
    for file in pyiceberg.files("t"):
        with table.io.new_input(file.file_path).open() as stream:
            footer = pq.read_metadata(stream)
        ids = [int(f.metadata[b"PARQUET:field_id"]) for f in footer.schema.to_arrow_schema()]
        assert ids == [field.field_id for field in table.schema().fields]
        groups.append(footer.num_row_groups)
        for group in map(footer.row_group, range(footer.num_row_groups)):
            for chunk in map(group.column, range(group.num_columns)):
                assert set(chunk.encodings) <= PORTABLE_ENCODINGS, chunk.path_in_schema
                assert chunk.compression == "ZSTD"
                assert chunk.statistics.has_null_count, chunk.path_in_schema
                nulls[chunk.path_in_schema] += chunk.statistics.null_count
    assert max(groups) > 1
    assert nulls == {name: sum(row[name] is None for row in rows) for name in nulls}


def test_every_codec_is_read(ingest, readers, pyiceberg, duck):
    rows = []
    for codec in ("snappy", "gzip", "lz4", "uncompressed", "brotli"):
        batch = column([f"{codec} {i % 700}" for i in range(1000)], first_id=len(rows))
        setting = f"--table-property=write.parquet.compression-codec={codec}"
        ingest.load("t", "id long, v string", batch, setting)
        rows += batch
        # Spark has brotli only with a library that it does not ship.
        assert_rows([pyiceberg, duck] if codec == "brotli" else readers, "t", rows)


def test_odd_names_keep_their_values_and_can_partition(ingest, readers):
    odd = {"a.b": 1, "1x": 2, "a-b": 3, "🙂": 4, "two words": 5, "userId": 6}
    rows = [{"id": i, "s": {"x y": i}} | {name: n + i for name, n in odd.items()} for i in range(3)]
    terms = ", ".join(f'"{name}"' for name in odd)
    ingest.run("--from", ingest.file(rows), "--table", "t", "--partition-by", terms)
    assert_rows(readers, "t", rows)


def test_a_file_uploaded_in_parts_reads_back(ingest, readers, pyiceberg):
    noise = random.Random(1)
    rows = column([noise.randbytes(10_000) for _ in range(1200)])
    ingest.load("t", "id long, v binary", rows, "--checkpoint", "1h")
    (file,) = pyiceberg.files("t")
    assert file.file_size_in_bytes > 10 << 20  # A part has 5 MiB.
    assert_rows(readers, "t", rows)
    assert_recorded_lengths(pyiceberg.table("t"))


def assert_recorded_lengths(table):
    for manifest in table.current_snapshot().manifests(table.io):
        assert len(table.io.new_input(manifest.manifest_path)) == manifest.manifest_length
        for entry in manifest.fetch_manifest_entry(table.io):
            file = entry.data_file
            assert len(table.io.new_input(file.file_path)) == file.file_size_in_bytes


@pytest.mark.parametrize("catalog", ["rest_catalog", "served_catalog"], indirect=True)
@pytest.mark.parametrize(
    "flags", [(), ("--partition-by", "day(ts)"), ("--upsert-key", "id")], ids=" ".join
)
def test_a_load_resumes_after_spark_appends_and_compacts(ingest, readers, pyiceberg, spark, flags):
    rows = [{"id": i, "ts": datetime(2026, 3, 1 + i % 2, tzinfo=UTC)} for i in range(31)]

    def load():
        schema = "id long not null, ts timestamptz"
        ingest.run("--from", "*.jsonl", "--table", "t", "--schema", schema, *flags)
        assert_recorded_lengths(pyiceberg.table("t"))

    ingest.file(rows[:10])
    load()
    ingest.file(rows[5:20] if "--upsert-key" in flags else rows[10:20])
    load()
    assert_rows(readers, "t", rows[:20])

    spark.sql(f"INSERT INTO {spark.prefix}.t VALUES (20, TIMESTAMP '2026-03-01')")
    result = spark.sql(
        f"CALL {spark.catalog}.system.rewrite_data_files("
        f"table => '{spark.prefix}.t', options => map('rewrite-all', 'true'))"
    )
    assert result["rewritten_data_files_count"][0].as_py() >= 3

    ingest.file(rows[15:] if "--upsert-key" in flags else rows[21:])
    load()
    assert_rows(readers, "t", rows)
