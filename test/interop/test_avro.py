"""Avro written by Apache's own library, under an evolving schema, reads back value for value."""

import base64
import io
import json
import random
import threading
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from uuid import UUID

import avro.datafile
import avro.io
import avro.schema
import pytest
from confluent_kafka import Producer

from readers import assert_rows

PASSWORD = "dummy-password"


def record(name, /, **fields):
    listed = [{"name": field, "type": kind} for field, kind in fields.items()]
    return {"type": "record", "name": name, "fields": listed}


def logical(base, name, **more):
    return {"type": base, "logicalType": name, **more}


KEPT = {
    "id": "long",
    "name": ["null", "string"],
    "flag": "boolean",
    "ratio": "double",
    "raw": "bytes",
    "digest": {"type": "fixed", "name": "Digest", "size": 4},
    "race": {"type": "enum", "name": "Race", "symbols": ["ELF", "DWARF", "ENT"]},
    "born": logical("int", "date"),
    "alarm": logical("long", "time-micros"),
    "seen": logical("long", "timestamp-micros"),
    "sent": logical("long", "timestamp-millis"),
    "token": logical("string", "uuid"),
    "tags": {"type": "array", "items": ["null", "string"]},
    "counts": {"type": "map", "values": "long"},
}
# The second version widens three types, drops a field, and adds one at the top and one within.
FIRST = record(
    "Sighting",
    **KEPT,
    steps="int",
    weight="float",
    price=logical("bytes", "decimal", precision=9, scale=2),
    place=record("Place", x="int"),
    dropped="string",
)
SECOND = record(
    "Sighting",
    added=["null", "long"],
    place=record("Place", label="string", x="int"),
    price=logical("bytes", "decimal", precision=28, scale=2),
    weight="double",
    steps="long",
    **KEPT,
)


def sighting(schema, number):
    rng = random.Random(number)
    seen = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=rng.randint(-(2**51), 2**51))
    row = {
        "id": number,
        "name": rng.choice([None, "", "Éowyn", "日本語 😀", "007"]),
        "flag": rng.random() < 0.5,
        "ratio": rng.choice([rng.random(), -0.0, float("nan"), float("inf"), 5e-324]),
        "raw": rng.randbytes(rng.randrange(5)),
        "digest": rng.randbytes(4),
        "race": rng.choice(["ELF", "DWARF", "ENT"]),
        "born": date.fromordinal(rng.randint(1, date.max.toordinal())),
        "alarm": time(rng.randrange(24), 59, 59, rng.randrange(10**6)),
        "seen": seen,
        "sent": seen.replace(microsecond=rng.randrange(1000) * 1000),
        "token": str(UUID(int=rng.getrandbits(128), version=4)),
        "tags": rng.choices(["a", "", None], k=rng.randrange(4)),
        "counts": dict(rng.sample([("least", -(2**63)), ("most", 2**63 - 1)], rng.randrange(3))),
    }
    if schema is FIRST:
        return row | {
            "steps": rng.randint(-(2**31), 2**31 - 1),
            "weight": rng.randrange(1000) / 8,
            "price": Decimal(rng.randint(1 - 10**9, 10**9 - 1)).scaleb(-2),
            "place": {"x": number},
            "dropped": "soon gone",
        }
    return row | {
        "steps": rng.randint(-(2**63), 2**63 - 1),
        "weight": rng.random(),
        "price": Decimal(rng.randint(1 - 10**28, 10**28 - 1)).scaleb(-2),
        "place": {"label": "Bree", "x": number},
        "added": rng.choice([None, number]),
    }


def in_table(rows):
    """The rows with null for what their version of the schema lacks."""
    lacking = {"added": None, "dropped": None}
    return [lacking | row | {"place": {"label": None} | row["place"]} for row in rows]


class Registry(ThreadingHTTPServer):
    """The one call of a schema registry's API that a consumer needs, behind a password."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), RegistryHandler)
        self.schemas = []
        self.url = f"http://reader:{PASSWORD}@127.0.0.1:{self.server_port}"

    def encode(self, schema, value):
        text = json.dumps(schema)
        if text not in self.schemas:
            self.schemas.append(text)
        out = io.BytesIO()
        out.write(b"\0" + (self.schemas.index(text) + 1).to_bytes(4))
        avro.io.DatumWriter(avro.schema.parse(text)).write(value, avro.io.BinaryEncoder(out))
        return out.getvalue()


class RegistryHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        paths = {f"/schemas/ids/{n}": text for n, text in enumerate(self.server.schemas, 1)}
        login = "Basic " + base64.b64encode(f"reader:{PASSWORD}".encode()).decode()
        if self.headers["Authorization"] != login:
            status, body = 401, {"error_code": 401}
        elif self.path in paths:
            status, body = 200, {"schema": paths[self.path]}
        else:
            status, body = 404, {"error_code": 40403}
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


@pytest.fixture
def registry():
    with Registry() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def consume(ingest, kafka, registry, namespace):
    """Produces (key, value) pairs to the test's topic, and loads what is new in it."""

    def run(messages, *flags):
        producer = Producer({"bootstrap.servers": kafka})
        for key, value in messages:
            producer.produce(namespace, value, key, partition=0)
        assert producer.flush(60) == 0
        source = ("--from", f"kafka://{kafka}/{namespace}", "--schema-registry", registry.url)
        done = ingest.run(*source, "--until-end", "--table", "t", *flags)
        assert PASSWORD not in done.stderr

    return run


def test_messages_read_back_under_an_evolving_schema(consume, registry, pyiceberg, duck):
    rows = []
    # Old and new producers overlap in the second run.
    for schemas in ([FIRST] * 200, [FIRST, SECOND] * 200):
        batch = [(schema, sighting(schema, n)) for n, schema in enumerate(schemas, len(rows))]
        consume([(None, registry.encode(schema, row)) for schema, row in batch])
        rows += [row for _, row in batch]
    assert_rows([pyiceberg, duck], "t", in_table(rows))

    unknown = b"\0\0\0\0\x63\x02"
    consume([(None, unknown)])
    assert [reject["raw"] for reject in pyiceberg.rows("t_rejects")] == [unknown]


@pytest.mark.parametrize("codec", ["null", "deflate", "bzip2", "zstandard"])
def test_files_read_back_under_an_evolving_schema(ingest, pyiceberg, duck, tmp_path, codec):
    rows = []
    for version, schema in enumerate([FIRST, SECOND]):
        batch = [sighting(schema, len(rows) + n) for n in range(1500)]
        parsed = avro.schema.parse(json.dumps(schema))
        out = (tmp_path / f"{version}.avro").open("wb")
        with avro.datafile.DataFileWriter(out, avro.io.DatumWriter(), parsed, codec) as writer:
            for row in batch:
                writer.append(row)
        ingest.run("--from", "*.avro", "--table", "t")
        rows += batch
    assert_rows([pyiceberg, duck], "t", in_table(rows))


def test_a_file_that_grew_goes_on_at_its_next_block(ingest, pyiceberg, tmp_path):
    path = tmp_path / "growing.avro"
    rows = [sighting(FIRST, n) for n in range(20)]
    parsed = avro.schema.parse(json.dumps(FIRST))
    with avro.datafile.DataFileWriter(path.open("wb"), avro.io.DatumWriter(), parsed) as writer:
        for half in (rows[:10], rows[10:]):
            for row in half:
                writer.append(row)
            writer.flush()
            ingest.run("--from", path, "--table", "t")
    assert_rows([pyiceberg], "t", rows)


def test_debezium_events_keep_a_copy_of_the_source(consume, registry, pyiceberg, duck):
    micros = {"type": "long", "connect.name": "io.debezium.time.MicroTimestamp"}
    value = record("Value", id="int", story=["null", "string"], at=["null", micros])
    envelope = record("Envelope", before=["null", value], after=["null", "Value"], op="string")

    def key(number):
        return registry.encode(record("Key", id="int"), {"id": number})

    def event(op, number, story=None, at=None):
        row = {"id": number, "story": story, "at": at}
        before, after = (row, None) if op == "d" else (None, row)
        return key(number), registry.encode(envelope, {"before": before, "after": after, "op": op})

    flags = ("--cdc", "debezium", "--upsert-key", "id")
    unchanged = "__debezium_unavailable_value"
    consume([event("r", number, f"story {number}", 0) for number in range(1, 5)], *flags)
    changes = [event("u", 1, unchanged, 1), event("d", 2), (key(2), None), (key(3), None)]
    consume([*changes, event("c", 5, "new", 0), event("u", 5, unchanged, 5)], *flags)
    assert_rows(
        [pyiceberg, duck],
        "t",
        [
            {"id": number, "story": story, "at": datetime(1970, 1, 1, microsecond=at)}
            for number, story, at in [(1, "story 1", 1), (4, "story 4", 0), (5, "new", 5)]
        ],
    )
