"""Flink SQL jobs, as bench/java/FlinkJobs.java takes them."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

import pyarrow as pa

from bench import jvm
from bench.inputs import BOOLEAN, DOUBLE, INSTANT, LONG, TEXT
from bench.windows import MAX_DELAY_SECONDS
from stack import install
from stack.process import HOST

NAME = f"Flink {install.FLINK}"
TYPES = {
    TEXT: "STRING",
    LONG: "BIGINT",
    DOUBLE: "DOUBLE",
    BOOLEAN: "BOOLEAN",
    INSTANT: "TIMESTAMP_LTZ(3)",
}
JSON = {"format": "json", "json.timestamp-format.standard": "ISO-8601"}
WATERMARK = f"WATERMARK FOR event_time AS event_time - INTERVAL '{MAX_DELAY_SECONDS}' SECOND"
SETTINGS = {
    "parallelism.default": str(jvm.CORES),
    "pipeline.object-reuse": "true",
    "restart-strategy.type": "none",
    "table.local-time-zone": "UTC",
    "table.exec.sink.upsert-materialize": "none",
    **dict.fromkeys(("rest.address", "rest.bind-address", "jobmanager.bind-host"), HOST),
    **dict.fromkeys(("taskmanager.host", "taskmanager.bind-host"), HOST),
}


def classpath() -> str:
    """With the connectors and the faker."""
    libraries = [install.flink(), install.flink_jars(), install.datafaker()]
    return jvm.classpath("flink", ["Jobs", "FlinkJobs", "Sightings"], libraries)


def engine(
    log: Path, path: str, flags: Sequence[str] = jvm.FLAGS
) -> AbstractContextManager[jvm.Engine]:
    return jvm.engine([*flags, "-cp", path, "FlinkJobs"], log)


def job(statements: Sequence[str], settings: Mapping[str, str], numbers: int = 0) -> list[str]:
    lines = "\n".join(f"{key}={value}" for key, value in {**SETTINGS, **settings}.items())
    return [lines, str(numbers), *statements]


def options(values: Mapping[str, str]) -> str:
    return ", ".join(f"'{key}' = '{value}'" for key, value in values.items())


def table(name: str, fields: Sequence[pa.Field], connector: Mapping[str, str], *more: str) -> str:
    # Flink's format for the registry's Avro has no type for an instant.
    types = TYPES | ({INSTANT: "TIMESTAMP(3)"} if connector["format"] != "json" else {})
    columns = [f"`{field.name}` {types[field.type]}" for field in fields]
    return f"CREATE TABLE {name} ({', '.join([*columns, *more])}) WITH ({options(connector)})"
