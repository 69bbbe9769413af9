"""python -m bench.soak [MINUTES]: upserts and upkeep from real Kafka, watched for leaks."""

import json
import random
import re
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic
from pyiceberg.catalog.sql import SqlCatalog

from stack import install, services
from stack.process import HOST, Process, answers, free_port, read, spawn

TOPIC, KEYS, RECORDS_A_SECOND, PERIODS = "soak", 50_000, 1000, 6
GAUGES = {
    "Resident MiB": ("process_resident_memory_bytes", 2**20),
    "Goroutines": ("go_goroutines", 1),
    "File handles": ("process_open_fds", 1),
}
# An hour of history would not expire within the soak.
FLAGS = "--upsert-key id --checkpoint 1s --table-property history.expire.max-snapshot-age-ms=60000"


def gauges(url: str) -> list[float]:
    text = read(url).decode()
    values = dict(re.findall(r"^(\w+) (\S+)$", text, re.MULTILINE))
    return [float(values[name]) / unit for name, unit in GAUGES.values()]


def feed(broker: str, ingest: Process, url: str, seconds: int) -> tuple[dict[int, int], int]:
    """Prints the gauges' medians for each period. Returns each key's version, and the records."""
    producer = Producer({"bootstrap.servers": broker, "enable.idempotence": True})
    draw, began = random.Random(1), time.monotonic()
    versions: dict[int, int] = {}
    sent = 0
    print("| Minute |", " | ".join(GAUGES), "|")
    for period in range(1, PERIODS + 1):
        samples = []
        while (elapsed := time.monotonic() - began) < seconds * period / PERIODS:
            while sent < elapsed * RECORDS_A_SECOND:
                key, sent = draw.randrange(KEYS), sent + 1
                value = None
                if draw.random() < 0.05:
                    versions.pop(key, None)
                else:
                    value, versions[key] = json.dumps({"id": key, "version": sent}), sent
                producer.produce(TOPIC, value, json.dumps({"id": key}))
            producer.flush()
            ingest.check()
            samples.append(gauges(url))
            time.sleep(1)
        medians = (f"{median(column):.0f}" for column in zip(*samples, strict=True))
        print(f"| {elapsed / 60:.0f} |", " | ".join(medians), "|", flush=True)
    return versions, sent


def soak(home: Path, seconds: int) -> bool:
    binary, address = install.ingest(home), f"{HOST}:{free_port()}"
    with services.kafka(home / "kafka") as broker:
        admin = AdminClient({"bootstrap.servers": broker})
        admin.create_topics([NewTopic(TOPIC, 6)])[TOPIC].result()
        command = [str(binary), "--from", f"kafka://{broker}/{TOPIC}", "--table", TOPIC]
        command += ["--schema", "id long, version long", *FLAGS.split()]
        with spawn([*command, "--http", address], home / "ingest.log") as ingest:
            ingest.wait_until(lambda: answers(f"http://{address}/readyz"))
            versions, sent = feed(broker, ingest, f"http://{address}/metrics", seconds)
        with spawn([*command, "--until-end"], home / "rest.log") as rest:
            rest.popen.wait()
    catalog = SqlCatalog("default", uri=f"sqlite:///{home}/warehouse/catalog.db")
    rows = catalog.load_table(f"default.{TOPIC}").scan().to_arrow().to_pylist()
    equal = sorted((row["id"], row["version"]) for row in rows) == sorted(versions.items())
    print(f"{sent:,} records, {len(rows):,} rows; the table equals the map: {equal}")
    print(*ingest.output().splitlines()[-5:], sep="\n")
    return equal


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        minutes = float(sys.argv[1]) if sys.argv[1:] else 30
        sys.exit(not soak(Path(folder), int(minutes * 60)))
