"""Results as Markdown tables."""

import statistics
from collections.abc import Sequence

from bench.measure import Result

MIB = 1 << 20
HEADER = ("", "Rows", "Wall s", "CPU s", "Peak MiB", "Output MiB", "Start-up s")


def markdown(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    ruled = [rows[0], ["-" * width for width in widths], *rows[1:]]
    return "".join(f"| {' | '.join(map(str.ljust, row, widths, strict=True))} |\n" for row in ruled)


def figures(result: Result) -> tuple[float, ...]:
    return result.usage.wall, result.usage.cpu, result.usage.memory / MIB, result.size / MIB


def race_table(results: Sequence[Result]) -> str:
    """Each figure, with its ratio to the first contender's."""
    rows: list[Sequence[str]] = [HEADER]
    for result in results:
        cells = [
            f"{value:.2f}" + ("" if result is results[0] else f" ({value / base:.2f}x)")
            for value, base in zip(figures(result), figures(results[0]), strict=True)
        ]
        startup = f"{result.usage.startup:.2f}" if result.usage.startup else "included"
        rows.append([result.name, f"{result.rows:,}", *cells, startup])
    return markdown(rows)


def summary_table(races: Sequence[Sequence[Result]]) -> str:
    """Per figure, the best peer's ratio to the first contender, over all the races."""
    ratios = [
        [min(peers) / first for first, *peers in zip(*map(figures, results), strict=True)]
        for results in races
    ]
    rows = [["Best peer / ingest", "Wall", "CPU", "Peak memory", "Output"]]
    for name, combine in (("geometric mean", statistics.geometric_mean), ("lowest", min)):
        rows.append([name, *(f"{combine(column):.2f}x" for column in zip(*ratios, strict=True))])
    return markdown(rows)
