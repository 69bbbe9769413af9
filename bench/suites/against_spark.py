"""Kafka to a table, against Spark Structured Streaming with all the backlog in one batch."""

from collections.abc import Iterator
from contextlib import ExitStack
from functools import cache, partial

from bench import messages, spark
from bench.inputs import INSTANT, declaration
from bench.lab import LOADS, Lab, lab_of
from bench.measure import Race, Setup, Usage


def query(lab: Lab, feed: str) -> str:
    if feed == "Avro":  # Spark has no client for the registry, so it skips the schema's id.
        decoded = f"from_avro(substring(value, 6), '{messages.AVRO_SCHEMA}', map())"
    else:
        columns = ", ".join(
            f"{field.name} {'timestamp' if field.type == INSTANT else declaration(field.type)}"
            for field in lab.clicks.schema
        )
        decoded = f"from_json(CAST(value AS STRING), '{columns}')"
    return f"SELECT click.* FROM (SELECT {decoded} AS click FROM topic)"


def races(setup: Setup) -> Iterator[Race]:
    lab = lab_of(setup)
    with ExitStack() as running:
        engine = cache(lambda: running.enter_context(spark.engine(lab)))

        def write(feed: str, table: str) -> Usage:
            job = ["stream", lab.brokers, lab.topic(feed), query(lab, feed), f"lake.{table}"]
            return engine().run(job)

        for load in LOADS:
            target = lab.target(load)
            peer = lab.contender(spark.NAME, target, partial(write, load.feed), load.feed)
            yield Race(load.name, [lab.ingest(target, load.feed), peer])
