"""python -m bench [SUITE...]"""

import argparse
import json
import os
import platform
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path

from bench import measure, report
from bench.suites import SUITES
from stack import install

Medians = dict[str, dict[str, list[measure.Result]]]


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench")
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(SUITES)} (default: all)")
    parser.add_argument("--rows", type=int, default=3_000_000, help="rows of the clicks workload")
    parser.add_argument("--runs", type=int, default=3, help="runs behind each median")
    parser.add_argument("--match", default="", help="only races whose name has this text")
    parser.add_argument("--skip", action="append", default=[], help="leave a contender out")
    parser.add_argument("--json", type=Path, help="also write the medians to this file")
    args = parser.parse_args()
    if unknown := set(args.suites) - set(SUITES):
        parser.error(f"no suite {', '.join(unknown)}; choose from {', '.join(SUITES)}")
    return args


def run_suite(
    name: str, setup: measure.Setup, args: argparse.Namespace, medians: Medians
) -> list[str]:
    """Prints and saves each result as it comes. Returns the races that failed."""
    print(f"## {name}\n", flush=True)
    results, failed = medians.setdefault(name, {}), []
    for race in SUITES[name](setup):
        contenders = [c for c in race.contenders if c.name not in args.skip]
        if args.match not in race.name or not contenders:
            continue
        try:
            results[race.name] = measure.run(replace(race, contenders=contenders), args.runs)
        except Exception as error:  # One peer's failure must not cost the other results.
            print(f"{race.name}\n\nFailed: {error!s:.6000}\n", flush=True)
            failed.append(f"{name}: {race.name}")
            continue
        print(f"{race.name}\n\n{report.race_table(results[race.name])}", flush=True)
        if args.json:
            args.json.write_text(json.dumps(medians, default=asdict, indent=2) + "\n")
    contested = [r for r in results.values() if len(r) > 1 and r[0].name == "ingest"]
    if len(contested) > 1:
        print(report.summary_table(contested))
    return failed


def main() -> None:
    args = arguments()
    peers = ", ".join(f"{name} {version(name)}" for name in ("duckdb", "polars", "pyiceberg"))
    print(f"{os.cpu_count()} {platform.machine()} cores; median of {args.runs}; {peers}\n")
    medians: Medians = {}
    failed = []
    with tempfile.TemporaryDirectory() as folder, ExitStack() as held:
        try:
            setup = measure.Setup(install.ingest(Path(folder)), args.rows, held)
            for name in args.suites or SUITES:
                failed += run_suite(name, setup, args, medians)
        except (measure.BenchError, install.StackError) as error:
            sys.exit(str(error))
    if failed:
        sys.exit("these races failed:\n" + "\n".join(failed))


if __name__ == "__main__":
    main()
