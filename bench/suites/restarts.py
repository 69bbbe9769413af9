"""How long a cold process takes to commit rows from Kafka: at first, and after `kill -9`.

Flink's cluster is within its one JVM, and comes back from its last checkpoint on local disk.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial

from bench import flink, messages
from bench.inputs import Workload
from bench.jvm import Meter
from bench.lab import Lab, Target, lab_of
from bench.measure import Race, Setup, Usage
from bench.suites import against_flink
from stack.process import Process, spawn

CHECKPOINT_MS = 100
CLICKS = Workload("clicks", 2000)

Start = Callable[[Lab, str, str], AbstractContextManager[Process]]


def start_ingest(lab: Lab, topic: str, table: str) -> AbstractContextManager[Process]:
    source = f"kafka://{lab.brokers}/{topic}"
    command = lab.command(table, "--from", source, checkpoint_ms=CHECKPOINT_MS)
    return spawn(command, lab.log("ingest"))


@contextmanager
def start_flink(lab: Lab, topic: str, table: str) -> Iterator[Process]:
    folder = lab.home / f"checkpoints-{table}"
    settings = against_flink.checkpoints(folder, CHECKPOINT_MS)
    if kept := [path.parent for path in folder.glob("*/chk-*/_metadata")]:
        last = max(kept, key=lambda path: int(path.name.removeprefix("chk-")))
        settings["execution.state-recovery.path"] = last.as_uri()
    statements = [
        against_flink.source(lab, topic, flink.JSON),
        *against_flink.insert(lab, table, "SELECT * FROM clicks", against_flink.NO_SHUFFLE),
    ]
    with flink.engine(lab.log("flink"), flink.classpath()) as engine:
        engine.submit(flink.job(statements, settings))
        yield engine.process


def last_life(lab: Lab, start: Start, lives: int, table: str) -> Usage:
    """Each life finds its share of the clicks waiting, commits them, and is killed."""
    topic, clicks, share = lab.new_topic(), list(messages.as_json(CLICKS)), CLICKS.rows // lives
    # Asking the catalog takes CPU from the contender, so a slow starter is asked about less often.
    every = 0.02 if start is start_ingest else 0.2
    for before in range(0, CLICKS.rows, share):
        lab.send(topic, clicks[before : before + share])
        with start(lab, topic, table) as process:
            meter = Meter(process)
            process.wait_until(partial(has, lab, table, before + 1), seconds=300, every=every)
            usage = meter.read()
            process.wait_until(partial(has, lab, table, before + share), seconds=300)
            process.popen.kill()
    return usage


def has(lab: Lab, table: str, rows: int) -> bool:
    return lab.committed(table) >= rows


def races(setup: Setup) -> Iterator[Race]:
    lab, target = lab_of(setup), Target(CLICKS.schema, CLICKS.digest)
    for name, lives in (("start to first commit", 1), ("kill -9 to next commit", 2)):
        ours, theirs = (partial(last_life, lab, s, lives) for s in (start_ingest, start_flink))
        yield Race(
            f"{name}, from Kafka at a checkpoint of {CHECKPOINT_MS} ms",
            [
                lab.contender("ingest", target, ours, warm_up="the servers, for both"),
                lab.contender(flink.NAME, target, theirs),
            ],
        )
