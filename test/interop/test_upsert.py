"""Other engines read upsert tables, and ingest goes on from what they do to them."""

import itertools
import json
import subprocess
import sys
import threading

import pytest

from readers import assert_filters, assert_rows
from stack.settings import ROOT, environment

SCHEMA = "id long, part int, status string"
versions = pytest.mark.parametrize("version", [2, 3])


class Orders:
    """Sends change events, and keeps the rows that they lead to."""

    def __init__(self, ingest, version):
        self.ingest = ingest
        self.rows = {}
        self.flags = ["--upsert-key", "id", "--cdc", "debezium", "--partition-by", "part"]
        self.flags += ["--table-property", f"format-version={version}"]

    def change(self, ids, status, deleted=()):
        """Each row is first written to another partition, and replaced in the same commit."""
        events = []
        for i in ids:
            self.rows[i] = {"id": i, "part": (i + len(status)) % 3, "status": status}
            passing = {"id": i, "part": i % 2, "status": "passing"}
            events += [{"op": "u", "before": None, "after": r} for r in (passing, self.rows[i])]
        for i in deleted:
            del self.rows[i]
            events.append({"op": "d", "before": {"id": i}, "after": None})
        self.ingest.load("orders", SCHEMA, events, *self.flags)

    def check(self, readers):
        rows = list(self.rows.values())
        assert_rows(readers, "orders", rows)
        assert_filters(readers, "orders", rows, [("status", "=", "open"), ("part", "=", 1)])


def delete_files(spark):
    return spark.sql(f"SELECT * FROM {spark.prefix}.orders.delete_files").to_pylist()


@versions
def test_every_reader_sees_the_last_records_before_and_after_compaction(
    ingest, readers, spark, version
):
    orders = Orders(ingest, version)
    orders.change(range(300), "open")
    for first in range(0, 240, 20):
        orders.change(range(first, first + 30, 2), "closed", deleted=[first + 1])
    orders.check(readers)
    kinds = {(f["content"], f["file_format"]) for f in delete_files(spark)}
    assert kinds == {(1, "PARQUET" if version == 2 else "PUFFIN")}

    before = ingest.status("orders")["data_files"]
    ingest.run("maintain", "--table", "orders")
    assert ingest.status("orders")["data_files"] < before
    orders.check(readers)

    orders.change(range(0, 300, 7), "shipped", deleted=[299])
    orders.check(readers)


@versions
def test_upserts_go_on_from_sparks_deletes_updates_and_compaction(
    ingest, readers, spark, namespace, version
):
    orders = Orders(ingest, version)
    for name in ("delete.mode", "update.mode"):
        orders.flags += ["--table-property", f"write.{name}=merge-on-read"]
    orders.flags += ["--table-property", "write.delete.granularity=partition"]
    orders.change(range(100), "open")
    orders.change(range(80, 200), "open")

    spark.sql(f"DELETE FROM {spark.prefix}.orders WHERE id % 10 = 0")
    spark.sql(f"UPDATE {spark.prefix}.orders SET status = 'spark' WHERE id % 10 = 1")
    orders.rows = {
        i: row | {"status": "spark"} if i % 10 == 1 else row
        for i, row in orders.rows.items()
        if i % 10
    }
    orders.change(range(0, 200, 3), "closed", deleted=[11, 13])
    orders.check(readers)

    spark.sql(
        f"CALL {spark.catalog}.system.rewrite_data_files("
        f"table => '{namespace}.orders', options => map('rewrite-all', 'true'))"
    )
    orders.change(range(0, 200, 4), "shipped", deleted=[21])
    orders.check(readers)


def test_rows_have_distinct_ids_that_updates_of_other_keys_leave_alone(ingest, spark):
    def lineage():
        query = f"SELECT id, _row_id, _last_updated_sequence_number FROM {spark.prefix}.orders"
        return {key: tuple(rest) for key, *rest in map(dict.values, spark.sql(query).to_pylist())}

    orders = Orders(ingest, 3)
    orders.change(range(50), "open")
    before = lineage()
    orders.change(range(10), "closed")
    after = lineage()
    assert len({row_id for row_id, _ in after.values()} - {None}) == 50
    assert all(after[i] == before[i] for i in range(10, 50))
    assert all(after[i][1] > before[i][1] for i in range(10))


def test_the_upsert_benchmark_runs_and_its_tables_are_right(binary, tmp_path):
    results = tmp_path / "results.json"
    done = subprocess.run(
        [sys.executable, "-m", "bench", "upserts", "--rows=3000", "--runs=1", f"--json={results}"],
        cwd=ROOT,
        env=environment({"STACK_BINARY": str(binary)}),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    (race,) = json.loads(results.read_text())["upserts"].values()
    assert [result["rows"] for result in race] == [40_000, 20_000, 20_000, 20_000]


@versions
def test_nothing_comes_back_when_spark_compacts_under_steady_upserts(
    ingest, readers, pyiceberg, spark, namespace, version
):
    orders = Orders(ingest, version)
    orders.flags += ["--table-property", "commit.retry.num-retries=20"]
    orders.change(range(300), "open")
    orders.change(range(200, 600), "open")
    log, done = ingest.file([]), threading.Event()

    def send(i, status):
        orders.rows[i] = {"id": i, "part": 0, "status": status}
        with log.open("a") as out:
            print(json.dumps({"op": "u", "before": None, "after": orders.rows[i]}), file=out)

    def update_one_partition():
        ids = itertools.cycle([i for i, row in orders.rows.items() if row["part"] == 0])
        while not done.wait(0.05):
            send(next(ids), "steady")

    source = ["--from", log, "--follow", "--checkpoint", "2s", "--schema", SCHEMA]
    with ingest.start(*source, "--table", "orders", "--maintain", "off", *orders.flags) as process:
        updates = threading.Thread(target=update_one_partition)
        updates.start()
        try:
            # Spark gives up each group of files that has had a delete since it was read.
            (result,) = spark.sql(
                f"CALL {spark.catalog}.system.rewrite_data_files(table => '{namespace}.orders', "
                "options => map('rewrite-all', 'true', 'partial-progress.enabled', 'true'))"
            ).to_pylist()
        finally:
            done.set()
            updates.join()
        assert result["rewritten_data_files_count"] > 0
        for i in range(0, 600, 5):
            send(i, "last")
        process.wait_until(lambda: len(pyiceberg.ids("orders", ("status", "=", "last"))) == 120)
    orders.check(readers)
