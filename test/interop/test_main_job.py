"""The generator's table, read by Spark while it is being written."""

from datetime import UTC, datetime

import pytest

TABLE = "character_sightings"


@pytest.fixture
def namespace():
    return "lor"


@pytest.mark.parametrize(
    "catalog", ["rest_catalog", "served_catalog", "served_on_minio"], indirect=True
)
def test_spark_reads_sightings_while_they_stream(ingest, spark, pyiceberg, duck):
    flags = ("--event_interval", "5", "--checkpoint", "500", "--seed", "7")
    with ingest.start("--database", "lor", "--table", TABLE, *flags) as stream:
        stream.wait_until(lambda: pyiceberg.count(TABLE) >= 300)
        spark.sql(f"USE {spark.catalog}")
        shown = spark.sql("SELECT * FROM lor.character_sightings LIMIT 10")
        assert shown.column_names == ["character", "location", "event_time"]
        assert shown.num_rows == 10

        seen = spark.arrow(TABLE).num_rows
        stream.wait_until(lambda: spark.arrow(TABLE).num_rows > seen)
        assert stream.stop() == 0, stream.output()

    rows = sorted(tuple(row.values()) for row in pyiceberg.rows(TABLE))
    assert ingest.status(TABLE)["rows"] == len(rows)
    for reader in (spark, duck):
        assert sorted(tuple(row.values()) for row in reader.rows(TABLE)) == rows, reader

    # Read through the Julian calendar, these would be shown ten days off.
    reform = datetime(1582, 10, 4, tzinfo=UTC)
    early = sorted(f"{time:%Y-%m-%d %H:%M:%S}" for *_, time in rows if time < reform)
    shown = spark.sql(
        "SELECT CAST(event_time AS STRING) AS t FROM lor.character_sightings"
        " WHERE event_time < TIMESTAMP '1582-10-04' ORDER BY 1"
    )
    assert early
    assert shown["t"].to_pylist() == early
