"""The clicks workload as Kafka messages. Each comes with a number that picks its partition."""

import json
import struct
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import feather

from bench.inputs import Workload
from stack import install

Messages = Iterator[tuple[int, bytes]]

AVRO_TYPES = {
    "event_id": "long",
    "event_time": {"type": "long", "logicalType": "timestamp-millis"},
    "user_id": "long",
    **dict.fromkeys(("session", "kind", "url"), "string"),
    "referrer": ["null", "string"],
    **dict.fromkeys(("country", "agent"), "string"),
    "price": "double",
    "quantity": "long",
    "logged_in": "boolean",
}
AVRO_SCHEMA = json.dumps(
    {
        "type": "record",
        "name": "Click",
        "fields": [{"name": name, "type": kind} for name, kind in AVRO_TYPES.items()],
    }
)
SCHEMA_ID = 1


def as_json(clicks: Workload) -> Messages:
    with clicks.file().open("rb") as lines:
        yield from enumerate(line.rstrip() for line in lines)


def as_upserts(clicks: Workload) -> Messages:
    """The second half of the clicks take the event_id of the first, and so replace them."""
    for number, line in as_json(clicks):
        key = number % (clicks.rows // 2)
        yield key, b'{"event_id":%d,%s' % (key, line.partition(b",")[2])


def as_avro(clicks: Workload) -> Messages:
    """In the registry's wire format. They are slow to make, and so are kept in the cache."""

    def build(home: Path) -> None:
        home.mkdir()
        values = pa.array((encode(json.loads(line)) for _, line in as_json(clicks)), pa.binary())
        feather.write_feather(pa.table({"value": values}), home / "messages")

    pins = [Path(__file__).read_text(), str(clicks.digest)]
    home = install.once(f"input-clicks-{clicks.rows}.messages", pins, build)
    batches = feather.read_table(home / "messages")["value"].chunks
    return enumerate(value for batch in batches for value in batch.to_pylist())


def encode(click: dict[str, Any]) -> bytes:
    """Apache's Python library would take minutes for a million clicks."""
    out = bytearray(struct.pack(">bi", 0, SCHEMA_ID))

    def natural(number: int) -> None:
        number <<= 1
        while number > 0x7F:
            out.append(number & 0x7F | 0x80)
            number >>= 7
        out.append(number)

    for name, kind in AVRO_TYPES.items():
        value = click[name]
        if name == "referrer":
            natural(value is not None)
        if name == "event_time":
            natural(round(datetime.fromisoformat(value).timestamp() * 1000))
        elif kind == "long":
            natural(value)
        elif kind == "double":
            out += struct.pack("<d", value)
        elif kind == "boolean":
            out.append(value)
        elif value is not None:
            natural(len(text := value.encode()))
            out += text
    return bytes(out)
