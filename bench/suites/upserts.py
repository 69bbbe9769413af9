"""Upserts from a file: each key once, then as many updates of keys picked at random."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from bench import verify
from bench.inputs import DOUBLE, INSTANT, LONG, TEXT
from bench.measure import Contender, Race, Setup, Usage, timed
from stack import engines, install

SCHEMA = pa.schema({"id": LONG, "updated": INSTANT, "status": TEXT, "amount": DOUBLE})
UPSERT = ("--upsert-key", "id")


class Changes:
    def __init__(self, keys: int) -> None:
        self.keys = keys
        self.numbered = f"""
            SELECT n, if(n < {keys}, n, hash(n) % {keys})::BIGINT AS id FROM range({2 * keys}) t(n)
        """

    def rows(self, numbered: str) -> str:
        return f"""
            SELECT id, TIMESTAMPTZ '2026-03-01 00:00:00Z' + to_milliseconds(n) AS updated,
                ['open', 'paid', 'sent', 'closed'][1 + (hash(n, 1) % 4)::INT] AS status,
                (hash(n, 2) % 100000) / 100 AS amount
            FROM ({numbered})
        """

    def digest(self, numbered: str) -> verify.Digest:
        return verify.digest(engines.duck().sql(self.rows(numbered)), SCHEMA)

    def file(self, name: str, where: str) -> Path:
        name = f"{name}-{self.keys}.jsonl"
        query = self.rows(f"FROM ({self.numbered}) WHERE {where}")

        def write(home: Path) -> None:
            home.mkdir()
            options = "FORMAT json, TIMESTAMPFORMAT '%Y-%m-%dT%H:%M:%S.%gZ'"
            engines.duck().execute(f"COPY ({query}) TO '{home / name}' ({options})")

        return install.once(f"input-{name}", [query], write) / name


def ingest(
    setup: Setup, name: str, expected: verify.Digest, sources: list[Path], *flags: str
) -> Contender:
    """Loads each source in a run of its own, and times the last."""

    def run(folder: Path) -> tuple[Usage, verify.Output]:
        for source in sources:
            command = [str(setup.binary), "--from", str(source), "--table", "t", *flags]
            usage, _ = timed([*command, "--maintain", "off"], folder)
        return usage, verify.embedded_table(folder / "warehouse", "default.t", SCHEMA)

    return Contender(name, run, expected)


def races(setup: Setup) -> Iterator[Race]:
    changes = Changes(setup.rows * 20 // 3)
    everything = changes.file("changes", "true")
    # The last record once more changes nothing, but takes the whole index to find.
    last = changes.file("last-change", f"n = {2 * changes.keys - 1}")
    appended = changes.digest(changes.numbered)
    latest = changes.digest(f"SELECT max(n) AS n, id FROM ({changes.numbered}) GROUP BY id")
    ample, scarce = ("--memory", "1GiB"), ("--memory", "64MiB")
    yield Race(
        f"{changes.keys:,} keys and as many updates",
        [
            ingest(setup, "appends", appended, [everything], *ample),
            ingest(setup, "upserts", latest, [everything], *UPSERT, *ample),
            ingest(setup, "upserts in 64 MiB", latest, [everything], *UPSERT, *scarce),
            ingest(setup, "restart, one update", latest, [everything, last], *UPSERT, *ample),
        ],
    )
