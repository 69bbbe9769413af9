"""Windowed jobs over clicks: for ingest, for Flink SQL, and for DuckDB as the reference."""

from dataclasses import dataclass

import duckdb
import pyarrow as pa

from bench.inputs import DOUBLE, INSTANT, LONG, SCHEMAS

MAX_DELAY_SECONDS = 5
TOTALS = {"clicks": "count(*)", "items": "sum(quantity)", "dearest": "max(price)"}
TYPES = SCHEMAS["clicks"] | {"clicks": LONG, "items": LONG, "dearest": DOUBLE}


@dataclass(frozen=True)
class Windowed:
    """Totals for each key and window; with `top`, the counts of the busiest keys alone."""

    key: str
    length_ms: int
    slide_ms: int
    top: int = 0

    @property
    def totals(self) -> dict[str, str]:
        return {"clicks": TOTALS["clicks"]} if self.top else TOTALS

    @property
    def inputs(self) -> list[str]:
        return ["event_time", self.key, *(() if self.top else ("quantity", "price"))]

    @property
    def schema(self) -> pa.Schema:
        columns = {name: TYPES[name] for name in (self.key, *self.totals)}
        return pa.schema({"window_start": INSTANT, "window_end": INSTANT} | columns)

    @property
    def _columns(self) -> str:
        return ", ".join([self.key, *(f"{sql} AS {name}" for name, sql in self.totals.items())])

    def flags(self) -> list[str]:
        query = f"SELECT {self._columns} FROM input GROUP BY 1"
        if self.top:
            query += f" ORDER BY clicks DESC, 1 LIMIT {self.top}"
        return [
            *("--window", f"{self.length_ms}ms", "--slide", f"{self.slide_ms}ms"),
            *("--event-time", "event_time", "--max-delay", f"{MAX_DELAY_SECONDS}s", "--sql", query),
        ]

    def flink(self) -> str:
        """A query over the table `clicks`, with Flink's window table functions."""
        length, slide = (
            f"INTERVAL '{ms // 1000}' SECOND(3)" for ms in (self.length_ms, self.slide_ms)
        )
        function, sizes = ("TUMBLE", length) if length == slide else ("HOP", f"{slide}, {length}")
        return self._grouped(f"TABLE({function}(TABLE clicks, DESCRIPTOR(event_time), {sizes}))")

    def reference(self, clicks: duckdb.DuckDBPyRelation) -> duckdb.DuckDBPyRelation:
        """Copies each row into its windows, and groups them in one batch."""
        start = f"(epoch_ms(event_time) // {self.slide_ms} - back) * {self.slide_ms}"
        rows = clicks.query(
            "clicks",
            self._grouped(
                f"(SELECT *, epoch_ms({start}) AS window_start,"
                f" epoch_ms({start} + {self.length_ms}) AS window_end"
                f" FROM clicks, range({self.length_ms // self.slide_ms}) AS copies(back))"
            ),
        )
        assert rows is not None  # A SELECT has a result.
        return rows

    def _grouped(self, rows: str) -> str:
        window = "window_start, window_end"
        query = f"SELECT {window}, {self._columns} FROM {rows} GROUP BY {window}, {self.key}"
        if not self.top:
            return query
        place = f"row_number() OVER (PARTITION BY {window} ORDER BY clicks DESC, {self.key})"
        ranked = f"SELECT *, {place} AS place FROM ({query})"
        return f"SELECT {', '.join(self.schema.names)} FROM ({ranked}) WHERE place <= {self.top}"


JOBS = {
    "tumbling": Windowed("country", 60_000, 60_000),
    "sliding": Windowed("country", 300_000, 60_000),
    "top-N": Windowed("url", 600_000, 600_000, top=5),
}
