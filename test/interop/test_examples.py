"""The commands in each example's README, run in order, against the same sums made in Python."""

import csv
import json
import math
import os
import re
import shutil
import signal
import subprocess
from collections import Counter, defaultdict
from contextlib import contextmanager
from datetime import datetime
from itertools import pairwise

import pytest
from confluent_kafka import Consumer, KafkaError, TopicPartition

from stack.process import spawn
from stack.settings import ROOT, environment

BROKER = "localhost:9092"


class Readme:
    """Hands out a README's commands one by one, in a copy of its folder."""

    def __init__(self, name, binary, tmp_path, broker=None):
        self.folder = tmp_path / name
        left_over = shutil.ignore_patterns("warehouse", "telemetry")
        shutil.copytree(ROOT / "examples" / name, self.folder, ignore=left_over)
        blocks = re.findall(r"```sh\n(.*?)```", (self.folder / "README.md").read_text(), re.S)
        self.commands = "".join(blocks).replace("\\\n", " ").splitlines()
        self.broker = broker
        (tmp_path / "bin").mkdir()
        (tmp_path / "bin/ingest").symlink_to(binary)
        self.env = {"PATH": f"{tmp_path / 'bin'}:{os.environ['PATH']}"}

    def take(self):
        command = self.commands.pop(0)
        if self.broker:
            command = command.replace(BROKER, self.broker)
        assert "localhost" not in command
        return command

    def run(self, command=None):
        done = subprocess.run(
            ["bash", "-c", command or self.take()],
            cwd=self.folder,
            env=environment(self.env),
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def rows(self, command=None):
        return [json.loads(line) for line in self.run(command).splitlines()]

    @contextmanager
    def until_ctrl_c(self):
        """Yields the next command's process, and a function that gives the rows it has printed."""
        name = self.folder / f"command-{len(self.commands)}"
        out = name.with_suffix(".out")
        out.touch()
        command = ["bash", "-c", f"exec {self.take()} >> {out.name}"]
        with spawn(command, name.with_suffix(".log"), self.env) as process:
            yield process, lambda: [json.loads(line) for line in out.read_text().split("\n")[:-1]]
            process.check()
            process.popen.send_signal(signal.SIGINT)
            assert process.popen.wait(60) == 0, process.output()


def records(kafka, topic):
    """What a read-committed consumer finds in a topic of one partition."""
    settings = {"bootstrap.servers": kafka, "group.id": "examples", "enable.partition.eof": True}
    consumer = Consumer(settings | {"enable.auto.commit": False})
    consumer.assign([TopicPartition(topic, 0, 0)])
    found = []
    while not found or not found[-1].error():
        found += consumer.consume(10_000, timeout=0.2)
    consumer.close()
    assert found.pop().error().code() == KafkaError._PARTITION_EOF
    return found


def seconds(text):
    return int(datetime.fromisoformat(text).timestamp())


def window_of(message):
    return message.timestamp()[1] // 10_000 * 10


def windows_in(rows):
    return sorted({seconds(row["window_start"]) for row in rows})


def great_circle_km(a, b):
    """From the chord between two points, which shares no formula with the example."""

    def on_sphere(point):
        lat, long = math.radians(point["lat"]), math.radians(point["long"])
        return math.cos(lat) * math.cos(long), math.cos(lat) * math.sin(long), math.sin(lat)

    return 2 * 6372.8 * math.asin(math.dist(on_sphere(a), on_sphere(b)) / 2)


def test_sensor_distances(binary, tmp_path, kafka):
    readme = Readme("sensor-distances", binary, tmp_path, kafka)
    with readme.until_ctrl_c() as (sensors, _):
        sensors.wait_until(lambda: "reading" in sensors.output())
        readme.run()
        with readme.until_ctrl_c() as (job, printed):
            job.wait_until(lambda: len(windows_in(printed())) >= 2, every=1)
        with readme.until_ctrl_c() as (job, _):
            count = """ingest query "SELECT count(DISTINCT window_start) AS n FROM distances" """
            job.wait_until(lambda: "SHOW" not in readme.run(count + "2>&1 || true"), every=1)
            job.wait_until(lambda: readme.rows(count)[0]["n"] >= 2, every=1)
    stored, rejects = readme.rows(), readme.rows()
    assert not readme.commands

    reports, trails = [], defaultdict(list)
    for message in records(kafka, "sensors"):
        if message.value() != b"not JSON":
            reports.append(report := json.loads(message.value()))
            assert message.key() is None and list(report) == ["long", "lat", "status", "id"]
            if report["status"] == "ok":
                trails[window_of(message), report["id"]].append(report)
    assert {report["id"] for report in reports} == set(range(500))
    assert 0.08 < sum(report["status"] == "failed" for report in reports) / len(reports) < 0.12
    for trail in trails.values():
        for axis in ("lat", "long"):
            assert max(p[axis] for p in trail) - min(p[axis] for p in trail) <= 0.002

    for rows in (printed(), stored):
        keys = [key for key in sorted(trails) if key[0] <= windows_in(rows)[-1]]
        assert [(seconds(row["window_start"]), row["id"]) for row in rows] == keys
        walked = [sum(great_circle_km(*step) for step in pairwise(trails[key])) for key in keys]
        assert [row["distance"] for row in rows] == pytest.approx(walked, abs=1e-9)
    sent = [json.loads(message.value()) for message in records(kafka, "distances")]
    assert sent == [[row["id"], row["distance"]] for row in printed()]
    assert [message.value() for message in records(kafka, "distances_rejects")] == [b"not JSON"]
    assert [row["record"] for row in rejects] == ["not JSON"]


def test_device_telemetry(binary, tmp_path):
    readme = Readme("device-telemetry", binary, tmp_path)
    readme.run()
    names = ["ts", "device", "co", "humidity", "light", "lpg", "motion", "smoke", "temp"]
    files = sorted((readme.folder / "telemetry").iterdir())
    rows = [row for file in files for row in csv.DictReader(file.read_text().splitlines(), names)]
    assert len(files) > 1 and len(rows) == 10_000

    def warm(is_warm):
        picked = [row for row in rows if is_warm(row["temp"])]
        return [{name: row[name] for name in ("ts", "device", "temp")} for row in picked]

    def by_time(rows):
        return sorted(rows, key=lambda row: row["ts"])

    assert re.findall(r"^  (\w+) string$", readme.run(), re.M) == names
    assert readme.rows() == rows[:5]
    assert [row["device"] for row in readme.rows()] == sorted({row["device"] for row in rows})
    as_text = readme.rows()
    assert by_time(as_text) == by_time(warm(lambda temp: temp >= "20"))
    assert any(row["temp"] == "9.5" for row in as_text)
    plans = readme.run()
    assert re.findall(r"^Query plan: (\w+)", plans, re.M) == ["parsed", "optimized", "physical"]
    assert "'20'" in plans
    assert by_time(readme.rows()) == by_time(warm(lambda temp: float(temp) >= 20))
    assert not readme.commands


def top_five(logins):
    """(window, login) pairs to the rows that rank them."""
    counts = defaultdict(Counter)
    for window, login in logins:
        counts[window][login] += 1
    return [
        (window, *entry)
        for window in sorted(counts)
        for entry in sorted(counts[window].items(), key=lambda entry: (-entry[1], entry[0]))[:5]
    ]


def ranking(rows):
    return [(seconds(row["window_start"]), row["login"], row["events"]) for row in rows]


def test_top_publishers(binary, tmp_path, kafka):
    readme = Readme("top-publishers", binary, tmp_path, kafka)
    readme.run()
    past = [json.loads(message.value()) for message in records(kafka, "github")]
    assert len(past) == 3000
    assert ranking(readme.rows()) == top_five(
        (seconds(event["created_at"]) // 10 * 10, event["actor"]["login"]) for event in past
    )

    with readme.until_ctrl_c(), readme.until_ctrl_c() as (job, printed):
        job.wait_until(lambda: len(windows_in(printed())) >= 2, every=1)
    assert not readme.commands
    first, *whole = windows_in(printed())
    live = records(kafka, "github")[len(past) :]
    logins = [(window_of(m), json.loads(m.value())["actor"]["login"]) for m in live]
    assert [row for row in ranking(printed()) if row[0] != first] == top_five(
        pair for pair in logins if first < pair[0] <= whole[-1]
    )
    sent = Counter(logins)
    assert all(events <= sent[window, login] for window, login, events in ranking(printed()))
