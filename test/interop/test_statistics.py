"""Statistics never make an engine skip a file that holds a matching row."""

import struct

import pytest

from readers import assert_filters, assert_rows
from samples import INF, NAN, SCALARS, column


def load_files(ingest, kind, files):
    """Loads each list of values as a data file of its own, and returns all the rows."""
    rows = []
    for values in files:
        batch = column(values, first_id=len(rows))
        ingest.load("t", f"id long, v {kind}", batch)
        rows += batch
    return rows


@pytest.mark.parametrize("kind", SCALARS)
def test_filtered_reads_equal_filtered_full_scans(ingest, pyiceberg, duck, spark, kind):
    values = SCALARS[kind]
    rows = load_files(ingest, kind, [values, [None], values[1:3], *([v] for v in values)])
    if kind == "float":  # PyIceberg takes an infinite literal to be out of a float's range.
        values = [value for value in values if abs(value) != INF]
    filters = [("v", "=", value) for value in [*values, None]]
    if kind != "uuid":  # Engines do not agree on the order of UUIDs.
        filters += [("v", op, value) for value in values[1:4] for op in ("<=", ">=")]
    readers = [pyiceberg, duck] if kind == "time" else [pyiceberg, duck, spark]
    assert_rows(readers, "t", rows)
    assert_filters(readers, "t", rows, filters)


@pytest.mark.parametrize(("kind", "layout"), [("float", "<f"), ("double", "<d")])
def test_nan_is_counted_and_kept_out_of_bounds(ingest, readers, pyiceberg, kind, layout):
    files = [[NAN, 1.0, 5.0], [1.0, NAN, 5.0] * 200, [NAN, NAN], [-0.0], [0.0, -0.0], [INF, -INF]]
    rows = load_files(ingest, kind, files)
    assert_rows(readers, "t", rows)
    filters = [("v", "=", v) for v in (1.0, 5.0, NAN)] + [("v", "<=", 0.5), ("v", ">=", -0.5)]
    assert_filters(readers, "t", rows, filters)

    field = pyiceberg.table("t").schema().find_field("v").field_id

    def bound(bounds):
        return str(struct.unpack(layout, bounds[field])[0]) if field in bounds else None

    found = {
        (f.record_count, f.nan_value_counts[field], bound(f.lower_bounds), bound(f.upper_bounds))
        for f in pyiceberg.files("t")
    }
    assert len(found) == len(files)
    assert found <= {
        (3, 1, "1.0", "5.0"),
        (600, 200, "1.0", "5.0"),
        (2, 2, None, None),
        (1, 0, "-0.0", "-0.0"),
        (1, 0, "-0.0", "0.0"),  # Wider than needed, which is as right.
        (2, 0, "-0.0", "0.0"),
        (2, 0, "-inf", "inf"),
    }


def test_string_bounds_are_valid_utf8_even_when_the_input_is_not(ingest, readers, pyiceberg):
    rows = load_files(ingest, "string", [[value] for value in SCALARS["string"]])
    clean = column(["a", "b", "c"], first_id=100)
    ingest.load("t", "id long, v string", [*clean, b'{"id": 200, "v": "z\xff\xfe"}'])

    field = pyiceberg.table("t").schema().find_field("v").field_id
    for file in pyiceberg.files("t"):
        for bounds in (file.lower_bounds, file.upper_bounds):
            raw = bounds.get(field, b"")
            assert raw.decode(errors="replace").encode() == raw
    for reader in readers:
        assert len(reader.rows("t")) + pyiceberg.count("t_rejects") == len(rows) + len(clean) + 1
