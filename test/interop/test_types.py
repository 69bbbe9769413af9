"""Every value of every Iceberg v2 type reads back as it was given."""

import json
import re
from decimal import Decimal

import pytest

from readers import assert_rows
from samples import NESTED, SCALARS, column, wide, without


@pytest.mark.parametrize("catalog", ["rest_catalog", "served_catalog"], indirect=True)
def test_all_types_read_back(ingest, pyiceberg, duck, spark):
    schema, rows = wide(SCALARS | NESTED, 100)
    ingest.load("every_type", schema, rows)
    assert_rows([duck], "every_type", rows)

    # PyIceberg drops the nulls of a list of structs as it reads, so the other two judge those.
    (structs,) = re.findall(r"(c\d+) list<struct", schema)
    assert_rows([pyiceberg], "every_type", [row | {structs: row[structs] or []} for row in rows])

    # Spark cannot open a table that has a time column.
    schema, rows = wide(without(SCALARS | NESTED, "time"), 100)
    ingest.load("spark_types", schema, rows)
    assert_rows([spark], "spark_types", rows)


def test_zero_empty_null_and_absent_stay_apart(ingest, readers):
    schema = "id long, n long, x double, b boolean, s string, raw binary, l list<int>"
    zero = {"n": 0, "x": 0.0, "b": False, "s": "", "raw": b"", "l": []}
    null = dict.fromkeys(zero)
    ingest.load("t", schema, [{"id": 0} | zero, {"id": 1} | null, {"id": 2}])
    assert_rows(readers, "t", [{"id": 0} | zero, {"id": 1} | null, {"id": 2} | null])


def test_json_numbers_never_pass_through_a_float(ingest, readers):
    digits = "123456789012345678901234567890123456.78"
    lines = [b'{"id": %d, "v": %s}' % (n, digits.encode()) for n in SCALARS["long"]]
    ingest.load("t", "id long, v decimal(38, 2)", lines)
    assert_rows(readers, "t", [{"id": n, "v": Decimal(digits)} for n in SCALARS["long"]])


@pytest.mark.parametrize("kind", ["long", "uuid"])
def test_neighbouring_upsert_keys_stay_separate_rows(ingest, readers, kind):
    keys = SCALARS[kind]
    for rows in (column(keys), column(keys, first_id=100)):
        ingest.load("t", f"id long, v {kind} not null", rows, "--upsert-key", "v")
        assert_rows(readers, "t", rows)


def test_a_million_distinct_strings_survive_dictionary_overflow(ingest, readers):
    # The repeats at the start make a dictionary look worthwhile.
    values = ["same"] * 50_000 + [f"value-{i * 2654435761:x}" for i in range(1_000_000)]
    lines = (json.dumps(row).encode() for row in column(values))
    groups = ("--table-property", "write.parquet.row-group-size-bytes=4194304")
    ingest.load("t", "id long, v string", lines, *groups)
    for reader in readers:
        assert reader.arrow("t").sort_by("id")["v"].to_pylist() == values, reader
        assert reader.ids("t", ("v", "=", values[-1])) == [len(values) - 1], reader


def test_impossible_times_are_rejected_and_the_rest_stay_readable(ingest, readers, pyiceberg):
    good = column(SCALARS["timestamptz"])
    bad = column(["2026-02-30T00:00:00Z", "9999999-01-01T00:00:00Z", 10**30], first_id=100)
    ingest.load("t", "id long, v timestamptz", good + bad)
    assert_rows(readers, "t", good)
    assert len(pyiceberg.rows("t_rejects")) == len(bad)
