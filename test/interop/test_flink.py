"""Tumbling, sliding and top-N results equal Flink SQL's on the same input."""

import json
import random
from datetime import UTC, datetime, timedelta

import pytest

from bench import flink, jvm
from bench.inputs import Workload
from bench.windows import JOBS, MAX_DELAY_SECONDS
from stack import engines, install
from stack.settings import SMALL_JVM

START = datetime(2026, 3, 1, tzinfo=UTC)


@pytest.fixture(scope="module")
def clicks(tmp_path_factory):
    """Out of order within the delay, with ties, rows on windows' edges, nulls and empty windows."""
    rng, now, lines = random.Random(1), 0, []
    for number in range(6000):
        now += 1800 if number % 2500 == 2499 else rng.randrange(3)
        delay = rng.randrange(MAX_DELAY_SECONDS * 1000) if number % 2 else rng.randrange(2)
        time = START + timedelta(seconds=now, milliseconds=-delay)
        click = {
            "event_time": f"{time:%Y-%m-%dT%H:%M:%S.%f}"[:-3] + "Z",
            "country": rng.choice(["DE", "JP", "NG", None]),
            "url": f"/p/{rng.randrange(100)}",
            "quantity": rng.choice([None, 1, 2, 5]),
            "price": rng.randrange(30000) / 100,
        }
        lines.append(json.dumps(click) + "\n")
    path = tmp_path_factory.mktemp("clicks") / "clicks.jsonl"
    path.write_text("".join(lines))
    return path


@pytest.fixture(scope="module")
def flink_sql(tmp_path_factory):
    path = jvm.classpath("flink-sql", ["Jobs", "FlinkJobs"], [install.flink()])
    log = tmp_path_factory.mktemp("flink") / "flink.log"
    with flink.engine(log, path, SMALL_JVM) as engine:
        yield engine


@pytest.mark.parametrize("job", JOBS.values(), ids=JOBS)
def test_windows_equal_flinks(ingest, pyiceberg, flink_sql, clicks, tmp_path, job):
    fields = [field for field in Workload("clicks", 0).schema if field.name in job.inputs]
    files, out = flink.JSON | {"connector": "filesystem"}, tmp_path / "flink"
    statements = [
        flink.table("clicks", fields, files | {"path": clicks.as_uri()}, flink.WATERMARK),
        flink.table("results", job.schema, files | {"path": out.as_uri()}),
        f"INSERT INTO results {job.flink()}",
    ]
    flink_sql.run(flink.job(statements, {}))
    theirs = engines.duck().read_json(f"{out}/part-*").to_arrow_table().cast(job.schema)

    ingest.run("--from", clicks, "--table", "t", "--max-rejects", 0, *job.flags())
    ours = pyiceberg.arrow("t").cast(job.schema)

    order = [(name, "ascending") for name in job.schema.names]
    assert theirs.num_rows > 50
    assert ours.sort_by(order).to_pylist() == theirs.sort_by(order).to_pylist()
