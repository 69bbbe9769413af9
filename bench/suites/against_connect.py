"""Kafka to a table, against a standalone Kafka Connect worker with the Iceberg sink.

The sink commits only by the clock, so its wall time is rounded up to the checkpoint interval.
"""

import json
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache, partial
from urllib.request import Request

from bench import jvm, messages
from bench.lab import CHECKPOINT_MS, LOADS, Lab, lab_of
from bench.measure import BenchError, Race, Setup, Usage
from stack import install
from stack.process import HOST, Process, answers, free_port, read, spawn

NAME = f"Kafka Connect {install.CONNECT}"
CONVERTERS = {
    "JSON": {
        "value.converter": "org.apache.kafka.connect.json.JsonConverter",
        "value.converter.schemas.enable": "false",
    },
    "Avro": {
        "value.converter": "FlatAvroConverter",
        "value.converter.schema": messages.AVRO_SCHEMA,
    },
}


@dataclass(frozen=True)
class Worker:
    lab: Lab
    process: Process
    url: str
    startup: float

    def write(self, feed: str, topic: str, table: str) -> Usage:
        settings = {
            "connector.class": "org.apache.iceberg.connect.IcebergSinkConnector",
            "tasks.max": str(jvm.CORES),
            "topics": topic,
            "iceberg.tables": table,
            "iceberg.control.topic": self.lab.new_topic(1),
            "iceberg.control.commit.interval-ms": str(CHECKPOINT_MS),
            "iceberg.kafka.bootstrap.servers": self.lab.brokers,
            **{f"iceberg.catalog.{key}": value for key, value in self.lab.java_catalog().items()},
            **CONVERTERS[feed],
        }
        url, body = f"{self.url}/{table}", json.dumps(settings).encode()
        read(Request(f"{url}/config", body, {"Content-Type": "application/json"}, method="PUT"))
        meter = jvm.Meter(self.process)
        try:
            self.process.wait_until(lambda: self._has_all(table), seconds=300, every=0.25)
            return meter.read(self.startup)
        finally:
            read(Request(url, method="DELETE"))

    def _has_all(self, table: str) -> bool:
        # The log, because a call for the status would add to the worker's CPU time.
        if failure := self.process.output().partition("unrecoverable exception")[2]:
            raise BenchError(f"a task of {NAME} failed{failure[:4000]}")
        return self.lab.committed(table) >= self.lab.clicks.rows


def classpath() -> str:
    return jvm.classpath("connect", ["FlatAvroConverter"], [install.connect()])


@contextmanager
def worker(lab: Lab) -> Iterator[Worker]:
    log, address = lab.log("connect"), f"http://{HOST}:{free_port()}"
    bytes_converter = "org.apache.kafka.connect.converters.ByteArrayConverter"
    settings = {
        "bootstrap.servers": lab.brokers,
        "listeners": address,
        "key.converter": bytes_converter,
        "value.converter": bytes_converter,
        "offset.storage.file.filename": "offsets",
        # An idle task hears of a commit only when it wakes to flush, by default once a minute.
        "offset.flush.interval.ms": 500,
        "plugin.discovery": "service_load",
        "consumer.max.poll.records": 5000,
    }
    log.parent.mkdir()
    config = log.with_name("worker.properties")
    config.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
    command = ["java", *jvm.FLAGS, "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]
    command += ["-cp", classpath(), "org.apache.kafka.connect.cli.ConnectStandalone", config.name]
    launched = time.monotonic()
    with spawn(command, log) as process:
        process.wait_until(lambda: answers(f"{address}/health"))
        yield Worker(lab, process, f"{address}/connectors", time.monotonic() - launched)


def races(setup: Setup) -> Iterator[Race]:
    lab = lab_of(setup)
    with ExitStack() as running:
        started = cache(lambda: running.enter_context(worker(lab)))

        def write(feed: str, table: str) -> Usage:
            topic = lab.topic(feed)
            return started().write(feed, topic, table)

        for load in LOADS:
            target = lab.target(load)
            name = NAME + (", a lighter converter than Confluent's" if load.feed == "Avro" else "")
            peer = lab.contender(name, target, partial(write, load.feed), load.feed)
            yield Race(load.name, [lab.ingest(target, load.feed), peer])
