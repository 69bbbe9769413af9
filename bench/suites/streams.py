"""ingest against itself, into tables on MinIO: what Kafka, Avro, SQL and many windows cost."""

import bisect
import itertools
import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import pyarrow as pa

from bench import messages, verify
from bench.inputs import Workload
from bench.jvm import Meter
from bench.lab import Lab, Target, lab_of
from bench.measure import Contender, Race, Setup, Usage
from bench.windows import Windowed
from stack.process import spawn

RATE, BURST = 50_000, 500
KEPT = ["event_id", "event_time", "user_id", "url", "price"]
FILTER = "kind <> 'view'"


def latency(lab: Lab, clicks: Workload, table: str) -> Usage:
    """The wall time returned is the 99th percentile from produce to visible in the catalog.

    The topic has one partition, so the table's row count says which records are visible.
    """
    topic, feed = lab.new_topic(1), messages.as_json(clicks)
    source = f"kafka://{lab.brokers}/{topic}"
    sent: list[float] = []
    seen: list[tuple[int, float]] = []

    def produce() -> None:
        began = time.monotonic()
        while burst := list(itertools.islice(feed, BURST)):
            # A producer that falls behind adds its delay to the figure.
            due = began + len(sent) / RATE
            time.sleep(max(0, due - time.monotonic()))
            sent.extend([due] * len(burst))
            for _, value in burst:
                lab.producer.produce(topic, value)
            lab.producer.poll(0)

    def has_all() -> bool:
        seen.append((lab.committed(table), time.monotonic()))
        return seen[-1][0] >= clicks.rows

    command = lab.command(table, "--from", source, checkpoint_ms=1000)
    with spawn(command, lab.log("ingest")) as process, ThreadPoolExecutor() as pool:
        lab.send(topic, [next(feed)], partitions=1)
        process.wait_until(lambda: lab.committed(table))
        meter, producing = Meter(process), pool.submit(produce)
        process.wait_until(has_all, every=0.02)
        producing.result()
        usage = meter.read()
    waits = [seen[bisect.bisect_left(seen, (n, 0))][1] - at for n, at in enumerate(sent, 2)]
    return replace(usage, wall=statistics.quantiles(waits, n=100)[-1])


def backfill(lab: Lab, count: int) -> Contender:
    length = max(1, lab.clicks.rows * 100 // count)  # Clicks are 100 ms apart.
    job = Windowed("logged_in", length, length)
    rows = job.reference(lab.rows)
    target = Target(job.schema, verify.digest(rows, job.schema))
    flags = ("--from", str(lab.clicks.file()), *job.flags())
    return lab.ingest(target, None, *flags, name=f"{count:,} windows")


def races(setup: Setup) -> Iterator[Race]:
    lab = lab_of(setup)
    clicks, file = lab.clicks, ("--from", str(lab.clicks.file()))
    whole = Target(clicks.schema, clicks.digest)
    plain = lab.ingest(whole, None, *file, name="from a file")
    topics = [lab.ingest(whole, feed, name=f"from Kafka, {feed}") for feed in ("JSON", "Avro")]
    yield Race("clicks by source", [plain, *topics])

    schema = pa.schema(clicks.schema.field(name) for name in KEPT)
    kept = Target(schema, verify.digest(lab.rows.filter(FILTER), schema))
    query = f"SELECT {', '.join(KEPT)} FROM input WHERE {FILTER}"
    filtered = lab.ingest(kept, None, *file, "--sql", query, name="filter and projection")
    yield Race("clicks through SQL", [replace(plain, name="plain load"), filtered])

    yield Race(f"a backfill of {clicks.rows:,} clicks", [backfill(lab, n) for n in (100, 100_000)])

    paced = clicks if clicks.rows <= 20 * RATE else Workload("clicks", 20 * RATE)
    target = Target(paced.schema, paced.digest)
    yield Race(
        f"produce to visible at {RATE:,} records a second and a checkpoint of 1 s",
        [lab.contender("ingest, p99 as wall time", target, partial(latency, lab, paced))],
    )
