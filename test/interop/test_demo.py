"""`make demo`'s stack serves what it promises, and the notebooks show what they say."""

import re

import nbformat
import pytest
from nbclient import NotebookClient

from readers import PyIceberg
from stack import demo as native
from stack import services
from stack.process import answers
from stack.settings import ROOT, environment


@pytest.fixture(scope="module")
def demo(binary, tmp_path_factory):
    any_ports = dict.fromkeys(native.PORTS, 0)
    with native.demo(binary, tmp_path_factory.mktemp("demo"), any_ports, kafka=True) as running:
        yield running


@pytest.fixture(params=["make demo", "ingest serve"])
def catalog(request, binary, tmp_path):
    if request.param == "make demo":
        yield request.getfixturevalue("demo").catalog
    else:
        with services.ingest_serve(binary, tmp_path) as served:
            yield served


def execute(name, env):
    """Runs a notebook from top to bottom, and returns what each cell shows, by cell id."""
    notebook = nbformat.read(ROOT / "notebooks" / name, as_version=4)
    NotebookClient(notebook, timeout=300).execute(cwd=ROOT / "notebooks", env=environment(env))
    shown = {}
    for cell in notebook.cells:
        shown[cell.id] = parts = {"stdout": "", "stderr": ""}
        for output in cell.get("outputs", []):
            parts.update(output.get("data", {}))
            if output.output_type == "stream":
                parts[output.name] += output.text
    return shown


def numbers(cell):
    return [int(digits) for digits in re.findall(r"\d+", cell["stdout"])]


def table(cell):
    """The header and the rows of a shown DataFrame."""
    head, body = cell["text/html"].split("<tbody>")
    rows = [re.findall(r"<td>(.*?)</td>", row) for row in body.split("<tr>")[1:]]
    return re.findall(r"<th>(.+?)</th>", head), rows


def test_both_notebooks_show_the_stream(binary, catalog):
    env = catalog.env() | native.notebook_env(binary)

    shown = execute("spark.ipynb", env)
    header, rows = table(shown["sightings"])
    assert (header, len(rows)) == (["character", "location", "event_time"], 10)
    counts = numbers(shown["growth"])
    assert len(counts) == 4
    assert counts == sorted(set(counts))
    _, snapshots = table(shown["snapshots"])
    then, now = numbers(shown["travel"])
    assert then == int(snapshots[-1][-1]) < now
    assert len(table(shown["top"])[1]) == 10
    assert "image/png" in shown["chart"]
    assert shown["stop"]["stdout"] == "exit code 0\n"

    shown = execute("python.ipynb", env)
    assert "event_time: required timestamptz" in shown["connect"]["stdout"]
    assert len(table(shown["sightings"])[1]) == 10
    assert sum(int(count) for _, count in table(shown["centuries"])[1]) >= now
    assert numbers(shown["filter"])[0] > 0
    assert shown["agree"]["stdout"] == shown["filter"]["stdout"]


def test_every_printed_link_answers(demo):
    assert [name for name, link in demo.links.items() if not answers(link)] == []


def test_the_sensor_example_fills_its_table(demo):
    lake = PyIceberg(demo.catalog, "iot")

    def filled():
        for job in demo.jobs:
            job.check()
        return lake.count("sensor_positions")

    demo.jobs[0].wait_until(filled)
    for row in lake.arrow("sensor_positions").to_pylist():
        assert (row["window_end"] - row["window_start"]).total_seconds() == 10
        assert row["reports"] > 0
        assert -90 <= row["lat"] <= 90
