"""Spark and ingest both keep a table in shape while ingest writes to it."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException

from readers import assert_rows

PROPERTIES = ("history.expire.min-snapshots-to-keep=10", "write.delete.mode=merge-on-read")


class Feed:
    """A growing file, and the rows that it leads to."""

    def __init__(self, path, upserts):
        self.path, self.upserts = path, upserts
        self.rows, self.next = {}, 0

    def write(self):
        """New keys, and in an upsert table some of the first hundred again."""
        ids = list(range(self.next, self.next + 20))
        if self.upserts:
            ids += [i for i in range(self.next // 20 % 7, min(self.next, 100), 7) if i % 10]
        self.next += 20
        with self.path.open("a") as out:
            for i in ids:
                self.rows[i] = {"id": i, "version": self.next}
                out.write(json.dumps(self.rows[i]) + "\n")

    def is_committed(self, pyiceberg):
        if not pyiceberg.count("t"):
            return False
        stored = json.loads(pyiceberg.table("t").properties["ingest.positions.main.default"])
        return any(
            p.get("offset") == self.path.stat().st_size for p in stored["positions"].values()
        )


def remove_orphans(spark, namespace, before):
    """Spark's SQL refuses an age under a day, so this calls its library."""
    java, session = spark.session._jvm.org.apache.iceberg.spark, spark.session._jsparkSession
    table = java.Spark3Util.loadIcebergTable(session, f"{spark.catalog}.{namespace}.t")
    action = java.actions.SparkActions.get(session).deleteOrphanFiles(table)
    action.usePrefixListing(True).olderThan(int(before * 1000)).execute()


@pytest.mark.parametrize("flags", [(), ("--upsert-key", "id")], ids=["append", "upsert"])
def test_nothing_is_lost_or_comes_back_under_sparks_upkeep(
    ingest, spark, duck, pyiceberg, namespace, flags
):
    feed = Feed(ingest.folder / "in.jsonl", bool(flags))
    feed.write()
    flags += ("--from", feed.path, "--follow", "--table", "t", "--checkpoint", "50")
    flags += tuple(f"--table-property={setting}" for setting in PROPERTIES)
    table, call = f"'{namespace}.t'", f"CALL {spark.catalog}.system"

    with ingest.start("--verbose", *flags) as running, ThreadPoolExecutor() as threads:

        def settle():
            running.wait_until(lambda: feed.is_committed(pyiceberg), every=0.02)

        def under_writes(work):
            """Spark rightly gives up on files that were upserted. It then tries in a lull."""
            job = threads.submit(work)
            for _ in range(8):
                feed.write()
                time.sleep(0.1)
            for _ in range(3):
                settle()
                if not isinstance(job.exception(), PySparkException | Py4JJavaError):
                    break
                job = threads.submit(work)
            return job.result()

        def run(statement):
            return under_writes(lambda: spark.sql(statement).to_pylist())

        settle()
        stored = pyiceberg.table("t")
        orphan = stored.io.new_output(f"{stored.location()}/data/orphan.parquet")
        orphan.create().close()
        while "compaction:" not in running.output():
            feed.write()
            settle()
        long_ago = time.time()

        run(f"DELETE FROM {spark.prefix}.t WHERE id < 200 AND id % 10 = 0")
        for i in range(0, 200, 10):
            del feed.rows[i]
        options = "map('rewrite-all', 'true')"
        (rewritten,) = run(f"{call}.rewrite_data_files({table}, options => {options})")
        assert rewritten["rewritten_data_files_count"] > 0
        now = f"TIMESTAMP '{datetime.now(UTC)}'"
        (expired,) = run(f"{call}.expire_snapshots({table}, older_than => {now}, retain_last => 1)")
        assert expired["deleted_data_files_count"] > 0
        under_writes(lambda: remove_orphans(spark, namespace, long_ago))
        assert not orphan.exists()
        assert running.stop() == 0

    assert_rows([spark, duck], "t", list(feed.rows.values()))
    ingest.run("maintain", "--table", "t")
    assert ingest.status("t")["delete_files"] == 0
    assert_rows([spark, duck, pyiceberg], "t", list(feed.rows.values()))
