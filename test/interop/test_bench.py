"""A tiny run keeps the benchmark working. It checks every output, and never speed."""

import json
import subprocess
import sys
from dataclasses import replace

import pytest

from bench import measure
from bench.inputs import Workload
from bench.suites import files
from stack.settings import ROOT, environment


def test_the_light_suites_run_and_their_outputs_agree(binary, tmp_path):
    suites = ["inferred", "declared", "formats", "scaling", "wide", "streams"]
    results = tmp_path / "results.json"
    done = subprocess.run(
        [sys.executable, "-m", "bench", *suites, "--rows=3000", "--runs=1", f"--json={results}"],
        cwd=ROOT,
        env=environment({"STACK_BINARY": str(binary)}),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    medians = json.loads(results.read_text())
    assert [len(medians[suite]) for suite in suites] == [4, 4, 6, 1, 19, 4]
    clicks = medians["inferred"]["clicks-3000.jsonl, schema inferred"]
    assert [(r["name"], r["rows"]) for r in clicks] == [
        (name, 3000) for name in ("ingest", "DuckDB", "Polars", "PyIceberg")
    ]


def test_one_changed_value_fails_the_race(tmp_path):
    clicks = Workload("clicks", 3000)
    changed = tmp_path / "changed.jsonl"
    changed.write_text(clicks.file().read_text().replace('"country":"US"', '"country":"UY"', 1))
    honest = files.peer("DuckDB", clicks, clicks.file(), "declared")
    wrong = replace(files.peer("DuckDB", clicks, changed, "declared"), name="wrong")
    with pytest.raises(measure.BenchError, match=r"wrong wrote Digest\(rows=3000"):
        measure.run(measure.Race("clicks", [honest, wrong]), runs=1)
