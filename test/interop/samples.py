"""Values at the edges of each Iceberg type."""

from datetime import UTC, date, datetime, time
from decimal import Decimal
from uuid import UUID

NAN, INF = float("nan"), float("inf")


def decimals(precision):
    """Where the two's complement changes width or sign, and the limits, at scale 2."""
    limit = 10**precision - 1
    return [Decimal(f"{unscaled}e-2") for unscaled in (-limit, -256, -128, -1, 0, 127, 128, limit)]


TIMESTAMPS = [
    datetime(1, 1, 1),
    datetime(1582, 10, 10, 12),  # A day that the Julian-Gregorian hybrid calendar lacks.
    datetime(1677, 1, 1, 1),  # Before, and below after, the range of int64 nanoseconds.
    datetime(1969, 12, 31, 23, 59, 59, 999999),
    datetime(1970, 1, 1),
    datetime(2263, 6, 30, 23, 30),
    datetime(9999, 12, 31, 23, 59, 59, 999999),
]

# Bounds are cut to 16 characters, and the 16th of an upper bound is then incremented.
STRINGS = [
    "",
    "Éowyn",
    "a" * 15 + "\ud7ff" + "tail",
    "b" * 15 + "\U0010ffff" + "tail",
    "c" * 15 + "😀" + "tail",
    "\U0010ffff" * 17,
    "long " * 20_000,
]

SCALARS = {
    "boolean": [False, True],
    "int": [-(2**31), -10, -1, 0, 2**31 - 1],
    "long": [-(2**63), 0, 2**53, 2**53 + 1, 2**63 - 1],
    "float": [NAN, -INF, -1.5, 0.25, 16777216.0, INF],
    "double": [NAN, -INF, -1.7976931348623157e308, 5e-324, 0.30000000000000004, INF],
    **{f"decimal({precision}, 2)": decimals(precision) for precision in (9, 18, 19, 38)},
    "date": [moment.date() for moment in TIMESTAMPS],
    "time": [time(0), time(12, 30, 0, 1), time(23, 59, 59, 999999)],
    "timestamp": TIMESTAMPS,
    "timestamptz": [moment.replace(tzinfo=UTC) for moment in TIMESTAMPS],
    "string": STRINGS,
    # Java orders UUIDs by signed halves; Parquet and the other engines by unsigned bytes.
    "uuid": [UUID(first + "0" * 29 + "1") for first in ("00", "7f", "80", "ff")],
    "fixed[3]": [b"\0\0\0", b"\x7f\x80\x00", b"\xff\xff\xff"],
    "binary": [b"", b"\0", b"\x80abc", b"a" + b"\xff" * 20, b"\xff" * 20],
}

NESTED = {
    "list<long>": [[], [None], [0, None, 2**53 + 1]],
    "list<list<string>>": [[], [[]], [None, ["", None, "x"], []]],
    "map<string, double>": [{}, {"": None}, {"a": -0.0, "b": NAN}],
    "map<int, list<date>>": [{}, {-1: [date(1500, 3, 1)], 0: [], 1: None}],
    "struct<a: int, b: struct<c: string>>": [
        {"a": None, "b": None},
        {"a": 0, "b": {"c": None}},
        {"a": 1, "b": {"c": ""}},
    ],
    "list<struct<price: decimal(38, 2), tags: map<string, boolean>>>": [
        [],
        [None, {"price": None, "tags": None}],
        [{"price": Decimal("-2.56"), "tags": {"on": False}}, {"price": Decimal(0), "tags": {}}],
    ],
}


def column(values, first_id=0):
    """Rows of (id, v)."""
    return [{"id": i, "v": value} for i, value in enumerate(values, first_id)]


def wide(types, count):
    """A schema with a column of each type, and rows that cycle through its values and null."""
    schema = ", ".join(f"c{n} {name}" for n, name in enumerate(types))
    cycles = [[*values, None] for values in types.values()]
    rows = [
        {"id": i} | {f"c{n}": cycle[i % len(cycle)] for n, cycle in enumerate(cycles)}
        for i in range(count)
    ]
    return f"id long not null, {schema}", rows


def without(types, name):
    return {key: values for key, values in types.items() if key != name}
