"""The benchmark's inputs load with no schema, and equal what DuckDB reads from the same files."""

import json

import pyarrow as pa

from bench.inputs import Workload
from stack import engines

ROWS = 3000


def types(table):
    return [str(field.field_type) for field in table.schema().fields]


def assert_equals_duckdbs_reading(readers, source):
    """DuckDB infers a schema of its own. It drops the Z of a time, which is put back here."""
    query = (
        "SELECT * REPLACE (created_at::TIMESTAMPTZ AS created_at)"
        " FROM read_json(?, sample_size = -1) ORDER BY id"
    )
    expected = engines.duck().execute(query, [str(source)]).to_arrow_table().to_pylist()
    assert len(expected) == ROWS
    for reader in readers:
        assert reader.arrow("t").sort_by("id").to_pylist() == expected, reader


def test_telemetry_loads_as_declared_text_or_as_inferred_types(ingest, pyiceberg, duck):
    telemetry = Workload("telemetry", ROWS)
    header, *lines = telemetry.file().read_text().splitlines(keepends=True)
    (bare := ingest.folder / "bare").mkdir()
    for part in range(3):
        (bare / f"{part}.csv").write_text("".join(lines[part::3]))
    schema = ", ".join(f"{name} string" for name in header.strip().split(","))

    ingest.run("--from", bare, "--table", "bare", "--no-header", "--schema", schema)
    ingest.run("--from", telemetry.file(), "--table", "headed")

    assert types(pyiceberg.table("bare")) == ["string"] * 9
    assert " ".join(types(pyiceberg.table("headed"))) == (
        "double string double double boolean double boolean double double"
    )
    for table, as_text in (("bare", True), ("headed", False)):
        expected = duck.db.read_csv(str(telemetry.file()), all_varchar=as_text).order("ts")
        assert pyiceberg.arrow(table).sort_by("ts").to_pylist() == (
            pa.table(expected).to_pylist()
        ), table


def test_events_equal_duckdbs_reading_value_for_value(ingest, readers):
    events = Workload("events", ROWS).file()
    ingest.run("--from", events, "--table", "t")
    assert_equals_duckdbs_reading(readers, events)


def test_fields_added_half_way_become_columns_across_a_kill(ingest, readers, pyiceberg):
    events = [json.loads(line) for line in Workload("events", ROWS).file().read_text().splitlines()]
    for event in events[ROWS // 2 :]:
        event["score"] = 1.5
        event["actor"]["team"] = {"name": "core", "size": 3}
        for commit in event["payload"]["commits"]:
            commit["files"] = [{"path": "go.mod"}]
    source = ingest.file(events[: ROWS // 2])

    def append(some):
        with source.open("a") as out:
            out.writelines(json.dumps(event) + "\n" for event in some)

    with ingest.start("--from", source, "--table", "t", "--follow", "--checkpoint", 50) as load:
        load.wait_until(lambda: pyiceberg.count("t") == ROWS // 2)
        append(events[ROWS // 2 : -500])
        load.wait_until(lambda: "score" in pyiceberg.table("t").schema().column_names)
        append(events[-500:])
        load.popen.kill()
    ingest.run("--from", source, "--table", "t")
    assert_equals_duckdbs_reading(readers, source)
