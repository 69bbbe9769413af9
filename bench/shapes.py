"""The inputs of the wide suite. Each is a query, so its true rows are known without parsing."""

import json
from collections.abc import Iterable
from dataclasses import astuple, dataclass, replace
from functools import cached_property
from pathlib import Path

import pyarrow as pa

from bench import verify
from stack import engines, install

Columns = dict[str, str]


def number(salt: object, below: int) -> str:
    """SQL for a seeded number that depends on the row's number, i."""
    return f"(hash(i, '{salt}') % {below})::BIGINT"


def choice(salt: object, *values: str) -> str:
    return f"{list(values)}[1 + {number(salt, len(values))}]"


def phrase(salt: str, length: str, *words: str) -> str:
    word = f"{list(words)}[1 + (hash(i * 7919 + w, '{salt}') % {len(words)})::BIGINT]"
    return f"array_to_string([{word} FOR w IN range({length})], ' ')"


def mixed(count: int) -> Columns:
    """Counters, labels, measurements and flags, in turn."""
    kinds = (
        lambda n: number(n, 10 ** (2 + n % 5)),
        lambda n: f"'tag-' || {number(n, 20 + 7 * n)}",
        lambda n: f"({number(n, 5000)} * 2 + 1) / 100",
        lambda n: f"{number(n, 3)} = 0",
    )
    return {f"field_{n}": kinds[n % len(kinds)](n) for n in range(count)}


def members(names: Iterable[str]) -> list[str]:
    """SQL for each "name":value, which is null where the value is."""
    return [f"""'"{name}":' || to_json({name})""" for name in names]


def shuffled(columns: Columns) -> str:
    pairs = ", ".join(f"[hash(id, {n})::TEXT, {m}]" for n, m in enumerate(members(columns)))
    return f"'{{' || array_to_string([p[2] FOR p IN list_sort([{pairs}])], ',') || '}}'"


def without_nulls(columns: Columns) -> str:
    return f"'{{' || concat_ws(',', {', '.join(members(columns))}) || '}}'"


def nested(depth: int) -> str:
    child = f", child: {nested(depth - 1)}" if depth else ""
    if depth % 4 == 1:
        child = f", children: [{nested(depth - 1)}]"
    return f"{{size: {number(depth, 1000)}, kind: {choice(depth, 'leaf', 'node', 'link')}{child}}}"


@dataclass(frozen=True)
class Shape:
    """`share` divides the benchmark's rows. `line`, if given, is SQL that spells the row `r`.

    Rows for which `good` is false are in the file, but are not to reach the table.
    """

    name: str
    columns: Columns
    share: int
    extension: str = "jsonl"
    line: str = ""
    good: str = "true"
    rows_per_file: int = 0


@dataclass(frozen=True)
class Input:
    shape: Shape
    size: int

    @property
    def rows(self) -> int:
        return max(self.size // self.shape.share, 100)

    @property
    def query(self) -> str:
        columns = ", ".join(f"{sql} AS {name}" for name, sql in self.shape.columns.items())
        return f"SELECT {columns} FROM range({self.rows}) AS numbers(i)"

    @cached_property
    def schema(self) -> pa.Schema:
        return engines.duck().sql(self.query).limit(0).to_arrow_table().schema

    @property
    def digest(self) -> verify.Digest:
        return verify.Digest(*json.loads((self._home / "digest").read_text()))

    @property
    def path(self) -> Path:
        """A file, or a glob of several."""
        stem = "*/*" if self.shape.rows_per_file else "rows"
        return self._home / f"{stem}.{self.shape.extension}"

    @cached_property
    def _home(self) -> Path:
        return install.once(f"wide-{self.shape.name}-{self.rows}", [repr(self)], self._write)

    def _write(self, home: Path) -> None:
        home.mkdir()
        shape, db = self.shape, engines.duck()
        db.execute(f"CREATE TABLE r AS {self.query}")
        digest = verify.digest(db.sql(f"FROM r WHERE {shape.good}"), self.schema)
        (home / "digest").write_text(json.dumps(astuple(digest)))
        rows, options = "r", "FORMAT csv"
        if shape.line or shape.extension != "csv":
            header = f"""AS "{",".join(shape.columns)}" """
            rows = f"(SELECT {shape.line or 'to_json(r)'} {header} FROM r)"
            options += f", QUOTE '', ESCAPE '', HEADER {shape.extension == 'csv'}"
        whole = home / f"rows.{shape.extension}"
        db.execute(f"COPY {rows} TO '{whole}' ({options})")
        if shape.rows_per_file:
            lines = whole.read_bytes().splitlines(keepends=True)
            count = len(lines) // shape.rows_per_file
            for n in range(count):
                path = home / str(n % 50) / f"{n}.{shape.extension}"
                path.parent.mkdir(exist_ok=True)
                path.write_bytes(b"".join(lines[n::count]))
            whole.unlink()


ORDER = {
    "id": "i",
    "placed": "make_timestamp(1772323200000000 + i * 250000)",
    "shop": number("shop", 2000),
    "customer": f"'c-' || {number('customer', 200_000)}",
    "state": choice("state", "new", "paid", "paid", "shipped", "returned"),
    "city": f"'City ' || {number('city', 900)}",
    "items": f"1 + {number('items', 9)}",
    "weight": f"({number('weight', 40_000)} * 2 + 1) / 1000",
    "gift": f"{number('gift', 10)} = 0",
    "note": phrase("note", "3", "leave", "at", "the", "door", "ring", "twice", "fragile", "asap"),
}
SPARSE = {"id": "i"} | {
    name: f"CASE WHEN {number(name, 100)} < 8 THEN {sql} END" for name, sql in mixed(120).items()
}
PROSE = [f"{a}{b}" for a in ("re", "con", "de", "pro", "in", "") for b in ("duct", "form", "sist")]
FOREIGN = ("naïve", "Привет", "世界", "🙂", '"so"', "C:\\tmp", "a\tb", "x\ny", "é", "مرحبا", "ok")
MONEY = {
    f"amount_{n}": f"({number(n, 10 ** (4 + 2 * n))}::DECIMAL(14, 0) * 0.0001)::DECIMAL(18, 4)"
    for n in range(6)
}
FLOATS = {f"x{n}": f"(hash(i, {n}) / 2 ** 64 - 0.5) * 1e{3 * n - 9}" for n in range(8)}


def escapes() -> Shape:
    # Python's spelling of a list has escapes that SQL lacks, so these words go in as JSON.
    words = f"from_json('{json.dumps(FOREIGN)}', '[\"TEXT\"]')"
    word = f"{words}[1 + (hash(i * 7919 + w) % {len(FOREIGN)})::BIGINT]"
    columns = {"id": "i", "text": f"array_to_string([{word} FOR w IN range(30)], ' ')"}
    line = "to_json(r)"
    for text in ("é", "Привет", "🙂"):
        line = f"replace({line}, '{text}', '{json.dumps(text)[1:-1]}')"
    return Shape("escapes", columns, 8, line=line)


ORDERS = Shape("orders", ORDER, 3)
SHUFFLED = Shape("shuffled", ORDER, 4, line=shuffled(ORDER))
SPARSE_RECORDS = Shape("sparse", SPARSE, 6, line=without_nulls(SPARSE))
COLUMNS = Shape("columns", mixed(500), 120)
COLUMNS_CSV = Shape("columns-csv", mixed(500), 60, "csv")
NESTED = Shape("nested", {"id": "i", "tree": nested(16)}, 10)
LONG = Shape("long", {"id": "i", "body": phrase("body", f"500 + {number('n', 3000)}", *PROSE)}, 300)
ESCAPES = escapes()
DOUBLES = Shape("floats", FLOATS, 4)
DECIMALS = Shape("decimals", MONEY, 2, "csv")
GZIP = Shape("gzip", ORDER, 3, "jsonl.gz")
SMALL_FILES = Shape("small-files", ORDER, 10, rows_per_file=30)
TINY = replace(ORDERS, name="tiny", share=1 << 40)
REJECTS = Shape(
    "rejects",
    ORDER,
    3,
    "csv",
    "concat_ws(',', id, placed, shop, customer, state, city,"
    " if(id % 10 < 7, items::TEXT, 'several'), weight, gift, note)",
    good="id % 10 < 7",
)
