"""Rows sit in the partitions where Java would put them, whatever their values look like."""

import random
from datetime import date, timedelta

import pytest
from pyiceberg.catalog.sql import SqlCatalog

from bench.measure import timed
from readers import assert_filters, assert_rows
from runner import Ingest
from samples import NAN, SCALARS, column

TEXT = ["", "a", "日本語のテキスト", "日本", "😀😀😀😀", "naïve", "iceberg"]
INTEGERS = [-11, -10, -1, 0, 9, 10, 34]
DECIMALS = [name for name in SCALARS if name.startswith("decimal")]

# The type, its values, the transform, and the same transform as a function of Iceberg for Spark.
TRANSFORMS = [
    *(
        (kind, SCALARS[kind], f"{unit}(v)", f"{unit}s(v)")
        for kind in ("date", "timestamp", "timestamptz")
        for unit in ("year", "month", "day", "hour")
        if (kind, unit) != ("date", "hour")
    ),
    *(
        (kind, values, transform, transform)
        for kind, values in (
            ("string", TEXT),
            ("int", INTEGERS),
            ("long", INTEGERS),
            ("decimal(9, 2)", SCALARS["decimal(9, 2)"][1:]),
            ("decimal(38, 2)", SCALARS["decimal(38, 2)"][1:]),
        )
        for transform in (
            "bucket(16, v)",
            "truncate(2, v)" if values is TEXT else "truncate(10, v)",
        )
    ),
    *((kind, SCALARS[kind], "bucket(16, v)", "bucket(16, v)") for kind in ("date", "timestamptz")),
]


@pytest.mark.parametrize(
    ("kind", "values", "transform", "java"), TRANSFORMS, ids=[f"{t[0]} {t[2]}" for t in TRANSFORMS]
)
def test_partition_values_equal_javas(
    ingest, readers, pyiceberg, spark, kind, values, transform, java
):
    ingest.env["TZ"] = "Pacific/Chatham"
    rows = column([*values, None])
    ingest.load("t", f"id long, v {kind}", rows, "--partition-by", transform)

    (field,) = pyiceberg.table("t").spec().fields
    pairs = spark.sql(
        f"SELECT _partition.`{field.name}` AS stored, {spark.catalog}.system.{java} AS computed"
        f" FROM {spark.prefix}.t"
    )
    assert pairs["stored"].to_pylist() == pairs["computed"].to_pylist()
    assert_rows(readers, "t", rows)
    if kind in DECIMALS and transform.startswith("truncate"):
        # DuckDB cannot compute this for a filter, on tables that Spark wrote either.
        readers = [pyiceberg, spark]
    assert_filters(readers, "t", rows, [("v", "=", value) for value in [*values, None]])


IDENTITIES = {
    "string": ["null", "", "a/b", "a%2Fb", "a+b", "a b", "#", "..", "a=b?c", "x" * 2048],
    "binary": [b"", b"\0", b"\xff/\xfe"],
    "double": [NAN, -1.5, 2.0],
    **{kind: SCALARS[kind] for kind in ("boolean", "long", "date", "timestamptz", *DECIMALS)},
}


@pytest.mark.parametrize("kind", IDENTITIES)
def test_identity_partitions_stay_distinct_through_upkeep(ingest, readers, pyiceberg, kind):
    values = [*IDENTITIES[kind], None]
    rows = []
    for _ in range(2):
        batch = column(values, first_id=len(rows))
        ingest.load("t", f"id long, v {kind}", batch, "--partition-by", "v")
        rows += batch
    assert_rows(readers, "t", rows)

    ingest.run("maintain", "--table", "t")
    assert_rows(readers, "t", rows)
    assert_filters(readers, "t", rows, [("v", "=", value) for value in values])
    files, location = pyiceberg.files("t"), pyiceberg.table("t").location()
    assert len({repr(file.partition[0]) for file in files}) == len(files) == len(values)
    for file in files:
        assert file.file_path.startswith(f"{location}/")
        assert ".." not in file.file_path.split("/")


def test_thousands_of_shuffled_days_fit_the_default_memory(binary, tmp_path):
    # Unencoded, these rows are larger than the 512 MiB.
    days = [str(date(1965, 1, 1) + timedelta(n)).encode() for n in range(5000)] * 120
    random.Random(1).shuffle(days)
    line = b'{"ts": "%s 12:00:00", "text": "' + b"x" * 1000 + b'"}'
    source = Ingest(binary, tmp_path, {}).file(line % day for day in days)

    flags = ("--table", "t", "--partition-by", "day(ts)", "--checkpoint", "1h")
    usage, _ = timed([binary, "--from", source, *flags], tmp_path)
    source.unlink()

    assert usage.memory < 512 << 20
    table = SqlCatalog("default", uri=f"sqlite:///{tmp_path}/warehouse/catalog.db").load_table(
        "default.t"
    )
    counts = {task.file.partition[0]: task.file.record_count for task in table.scan().plan_files()}
    assert list(counts.values()) == [120] * 5000
