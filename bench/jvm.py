"""Starts a JVM peer, hands it jobs, and reads what it used from /proc."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import psutil

from bench.measure import BenchError, Usage
from stack import install
from stack.process import Process, spawn
from stack.settings import ALLOW_UNSAFE, ROOT

CORES = max(2, os.cpu_count() or 2)
# The full JIT, and the collector that costs least CPU. Compiler threads stay, to be counted.
FLAGS = ("-Xmx1g", "-XX:+UseParallelGC", "-XX:-UseDynamicNumberOfCompilerThreads")
# What the start scripts of Flink and Spark would open.
OPENS = ("java.lang", "java.lang.invoke", "java.net", "java.nio", "java.util", "sun.nio.ch")


def classpath(name: str, classes: Sequence[str], libraries: Sequence[Path]) -> str:
    """Folders of jars, and these classes of bench/java compiled against them."""
    sources = [ROOT / f"bench/java/{source}.java" for source in classes]
    jars = ":".join(f"{library}/*" for library in libraries)

    def build(home: Path) -> None:
        # Flink reads a function's class file itself, and knows no newer ones.
        install.run("javac", "--release=21", "-proc:none", "-cp", jars, "-d", home, *sources)

    return f"{install.once(f'java-{name}', [jars, *map(Path.read_text, sources)], build)}:{jars}"


def cpu_seconds(pid: int) -> float:
    """Less the JIT compiler's, whose work ends in a job that runs for days."""
    process = psutil.Process(pid)
    total = float(sum(process.cpu_times()[:2]))
    for thread in process.threads():
        try:
            name = Path(f"/proc/{pid}/task/{thread.id}/comm").read_text()
        except OSError:  # The thread has ended, so it was no compiler.
            continue
        if "CompilerThre" in name:
            total -= thread.user_time + thread.system_time
    return total


class Meter:
    """What a running process uses from now on. Memory is its peak since it started."""

    def __init__(self, process: Process) -> None:
        self.pid = process.popen.pid
        self.wall, self.cpu = time.monotonic(), cpu_seconds(self.pid)

    def read(self, startup: float = 0) -> Usage:
        wall = time.monotonic() - self.wall
        peak = Path(f"/proc/{self.pid}/status").read_text().partition("VmHWM:")[2].split()[0]
        return Usage(wall, cpu_seconds(self.pid) - self.cpu, int(peak) * 1024, startup)


class Engine:
    """The other end of bench/java/Jobs.java.

    Start-up lasts until the first job is planned. Memory is that job's peak, since later jobs
    would be charged for what earlier ones left behind.
    """

    def __init__(self, process: Process) -> None:
        self.process = process
        self.launched = time.monotonic()
        self.first: Usage | None = None
        self.jobs = 0

    def submit(self, parts: Sequence[str]) -> Path:
        job = self.process.log.with_name(f"{self.jobs}.job")
        self.jobs += 1
        job.with_suffix(".new").write_text("\0".join(parts))
        job.with_suffix(".new").rename(job)
        return job

    def check(self, job: Path) -> None:
        if (failed := job.with_suffix(".failed")).exists():
            causes = [line for line in failed.read_text().splitlines() if line[:1] != "\t"]
            raise BenchError(f"{self.process.log.stem} failed:\n" + "\n".join(causes)[-4000:])

    def run(self, parts: Sequence[str]) -> Usage:
        """Runs a job to its end. The usage leaves out its planning."""
        job = self.submit(parts)
        self._await(job, ".started")
        meter = Meter(self.process)
        self._await(job, ".done")
        usage = meter.read(meter.wall - self.launched)
        self.first = self.first or usage
        return replace(self.first, wall=usage.wall, cpu=usage.cpu)

    def _await(self, job: Path, mark: str) -> None:
        def marked() -> bool:
            self.check(job)
            return job.with_suffix(mark).exists()

        self.process.wait_until(marked, seconds=300, every=0.01)


@contextmanager
def engine(arguments: Sequence[str], log: Path) -> Iterator[Engine]:
    """The log's folder must be new."""
    opens = [f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in OPENS]
    with spawn(["java", ALLOW_UNSAFE, *opens, *arguments], log) as process:
        yield Engine(process)
