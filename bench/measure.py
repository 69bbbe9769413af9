"""Runs the contenders of a race in turn, checks what each wrote, and takes medians."""

import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import astuple, dataclass, field
from pathlib import Path

from bench.verify import Digest, Output
from stack.settings import CACHE, ROOT, environment


class BenchError(Exception):
    """A contender failed, or wrote the wrong rows."""


@dataclass(frozen=True)
class Usage:
    """Seconds and bytes. Wall and CPU time leave out an interpreter's or a JVM's start-up."""

    wall: float
    cpu: float
    memory: float
    startup: float = 0


@dataclass(frozen=True)
class Contender:
    """`run` does the work in an empty folder. Its output must have the `expected` digest."""

    name: str
    run: Callable[[Path], tuple[Usage, Output]]
    expected: Digest


@dataclass(frozen=True)
class Race:
    """Ratios are taken against the first contender."""

    name: str
    contenders: Sequence[Contender]


@dataclass(frozen=True)
class Result:
    name: str
    rows: int
    usage: Usage
    size: float


@dataclass(frozen=True)
class Setup:
    """What every suite is given. `rows` is the size of the clicks workload."""

    binary: Path
    rows: int
    held: ExitStack = field(default_factory=ExitStack)  # Servers that outlast a suite.


def timed(command: Sequence[str | Path], folder: Path) -> tuple[Usage, str]:
    """Runs a command to its end, and returns its usage and its standard output."""
    report = folder / "usage"
    done = subprocess.run(
        [sys.executable, "-I", "-S", ROOT / "bench/launch.py", report, *command],
        cwd=folder,
        env=environment(),
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise BenchError(f"{' '.join(map(str, command))} failed:\n{done.stderr[-4000:]}")
    return Usage(*map(float, report.read_text().split())), done.stdout


def trial(contender: Contender) -> tuple[Usage, int]:
    # Not the system's temporary folder, which may be in memory and would hide the cost of fsync.
    with tempfile.TemporaryDirectory(dir=CACHE, prefix="trial-") as folder:
        usage, output = contender.run(Path(folder))
    if output.digest != contender.expected:
        raise BenchError(f"{contender.name} wrote {output.digest}, not {contender.expected}")
    return usage, output.size


def run(race: Race, runs: int) -> list[Result]:
    """Contenders alternate, so that a slow spell of the machine falls on all of them."""
    rounds = [[trial(contender) for contender in race.contenders] for _ in range(runs)]
    results = []
    for contender, trials in zip(race.contenders, zip(*rounds, strict=True), strict=True):
        figures = zip(*(astuple(usage) for usage, _ in trials), strict=True)
        size = statistics.median(size for _, size in trials)
        usage = Usage(*map(statistics.median, figures))
        results.append(Result(contender.name, contender.expected.rows, usage, size))
    return results
