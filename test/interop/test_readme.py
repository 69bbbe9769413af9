"""Every command in the README is run as it is written, but for the addresses of the servers."""

import gzip
import json
import os
import re
import signal
import subprocess
from contextlib import contextmanager, suppress

import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewTopic

from readers import PyIceberg
from runner import Ingest
from stack.process import HOST, answers, free_port, spawn
from stack.settings import ROOT, environment

BLOCKS = re.findall(r"^ *```(\w*)\n(.*?)^ *```", (ROOT / "README.md").read_text(), re.M | re.S)
COMMANDS = [
    line.strip()
    for language, block in BLOCKS
    if language in ("", "sh", "bash", "console")
    for line in block.replace("\\\n", " ").splitlines()
    if line.strip() and not line.lstrip().startswith("#")
]

# .ci/run is, or runs, the first two. test_docker.py and test_demo.py stand in for the others.
COVERED_ELSEWHERE = {"go test ./...", ".ci/run", "cd docker && docker compose up", "make demo"}

SIGHTINGS = "lor.character_sightings"


class Shell:
    """A user's shell in a fresh clone, with Go's bin folder on the PATH."""

    def __init__(self, clone, binary, logs):
        self.folder, self.logs = clone, logs
        self.bin = clone.parent / "bin"
        self.env = {"GOBIN": str(self.bin), "PATH": f"{self.bin}:{os.environ['PATH']}"}
        self.ingest = Ingest(binary, clone, {})

    def run(self, command):
        done = subprocess.run(
            ["bash", "-c", command],
            cwd=self.folder,
            env=environment(self.env),
            capture_output=True,
            text=True,
            timeout=900,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    @contextmanager
    def until_ctrl_c(self, command, addresses=()):
        """Runs a stream for the length of the block. Only the test's own servers are reached."""
        for written, real in dict(addresses).items():
            assert written in command
            command = command.replace(written, real)
        assert "localhost" not in command
        script = f"cd '{self.folder}' && exec {command}"
        with spawn(["setsid", "bash", "-c", script], self.logs / "stream.log", self.env) as stream:
            try:
                yield stream
                stream.check()
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(stream.popen.pid, signal.SIGINT)
            # Interrupted, `go run` always exits 1, and prints its child's code unless that is 0.
            assert stream.popen.wait(120) == int(command.startswith("go run ")), stream.output()
            assert "exit status" not in stream.output()

    def rows(self, table):
        """The rows of a table in ./warehouse; 0 before it exists."""
        command = [self.ingest.binary, "status", "--table", table, "--json"]
        done = subprocess.run(command, cwd=self.folder, env=environment(), capture_output=True)
        return 0 if done.returncode else json.loads(done.stdout)["rows"]

    def query(self, sql):
        return [json.loads(line) for line in self.ingest.run("query", sql).stdout.splitlines()]


def topics(kafka, *names):
    """Creates the topics, and returns a function that sends a JSON record."""
    admin = AdminClient({"bootstrap.servers": kafka})
    for created in admin.create_topics([NewTopic(name, 1) for name in names]).values():
        created.result()
    producer = Producer({"bootstrap.servers": kafka})

    def send(topic, record):
        producer.produce(topic, json.dumps(record))
        assert producer.flush(60) == 0

    return send


def main_job(shell, command, request):
    with shell.until_ctrl_c(command) as stream:
        stream.wait_until(lambda: SIGHTINGS in stream.output(), 900)
        stream.wait_until(lambda: shell.rows(SIGHTINGS))


def install(shell, command, request):
    shell.run(command)
    assert shell.run("command -v ingest").strip() == str(shell.bin / "ingest")


def query(shell, command, request):
    rows = [json.loads(line) for line in shell.run(command).splitlines()]
    assert len(rows) == min(10, shell.rows(SIGHTINGS)) > 0
    assert list(rows[0]) == ["character", "location", "event_time"]


def status(shell, command, request):
    assert re.search(rf"(?i)rows\W+{shell.rows(SIGHTINGS)}\b", shell.run(command))


def load_files(shell, command, request):
    (shell.folder / "logs").mkdir()
    for day in (1, 2):
        click = json.dumps({"event_time": f"2026-03-0{day}T12:00:00Z", "url": "/"}) + "\n"
        text = click * 50 + "not JSON\n"
        (shell.folder / f"logs/{day}.jsonl.gz").write_bytes(gzip.compress(text.encode()))
        shell.run(command)
        assert (shell.rows("clicks"), shell.rows("clicks_rejects")) == (50 * day, day)


def mirror(shell, command, request):
    kafka = request.getfixturevalue("kafka")
    send = topics(kafka, "orders", "refunds")
    for topic in ("orders", "refunds"):
        for op, before, after in (
            ("c", None, {"id": 1, "state": "new"}),
            ("c", None, {"id": 2, "state": "new"}),
            ("u", {"id": 1, "state": "new"}, {"id": 1, "state": topic}),
            ("d", {"id": 2, "state": "new"}, None),
        ):
            send(topic, {"op": op, "before": before, "after": after, "source": {"table": topic}})
    with shell.until_ctrl_c(command, {"localhost:9092": kafka}) as stream:
        stream.wait_until(lambda: shell.rows("orders") and shell.rows("refunds"))
    for topic in ("orders", "refunds"):
        assert shell.query(f"SELECT id, state FROM {topic}") == [{"id": 1, "state": topic}]


def busiest_users(shell, command, request):
    kafka = request.getfixturevalue("kafka")
    send = topics(kafka, "events")

    def printed():
        for login in ("frodo", "frodo", "frodo", "sam"):
            send("events", {"actor": {"login": login}})
        return [json.loads(row) for row in re.findall(r"^\{.*\}$", stream.output(), re.M)]

    with shell.until_ctrl_c(command, {"localhost:9092": kafka}) as stream:
        stream.wait_until(lambda: any(row["n"] > 3 for row in printed()))
        rows = printed()
    busiest = max(rows, key=lambda row: row["n"])
    window = [row for row in rows if row["window_start"] == busiest["window_start"]]
    assert list(busiest) == ["window_start", "window_end", "login", "n"]
    assert [row["login"] for row in window] == ["frodo", "sam"]


def rest_and_minio(shell, command, request):
    catalog = request.getfixturevalue("rest_catalog")
    lake, port = PyIceberg(catalog, "lor"), free_port()
    if lake.catalog.table_exists(SIGHTINGS):
        lake.catalog.drop_table(SIGHTINGS)
    addresses = {
        "--http :8081": f"--http :{port}",
        "http://localhost:8181": catalog.uri,
        "http://localhost:9000": catalog.s3_endpoint,
    }
    with shell.until_ctrl_c(command, addresses) as stream:
        stream.wait_until(lambda: lake.count("character_sightings"))
        assert answers(f"http://{HOST}:{port}/")
        assert answers(f"http://{HOST}:{port}/metrics")
    assert lake.rows("character_sightings")
    lake.catalog.drop_table(SIGHTINGS)


# How to run a command and judge it, by the first of these that it holds.
WAYS = {
    "--uri ": rest_and_minio,
    "--cdc debezium": mirror,
    "--window ": busiest_users,
    "--from 'logs/": load_files,
    "go run ./cmd/ingest ": main_job,
    "go install ./cmd/ingest": install,
    "ingest query ": query,
    "ingest status ": status,
}


def way_to_run(command):
    return next((way for mark, way in WAYS.items() if mark in command), None)


@pytest.fixture(scope="module")
def shell(clone, binary, tmp_path_factory):
    return Shell(clone, binary, tmp_path_factory.mktemp("readme"))


def test_every_command_has_a_way_to_run_and_every_way_a_command():
    commands = [command for command in COMMANDS if command not in COVERED_ELSEWHERE]
    assert [command for command in commands if not way_to_run(command)] == []
    assert set(map(way_to_run, commands)) == set(WAYS.values())


def test_the_commands_work_from_top_to_bottom(shell, request, subtests):
    for command in filter(way_to_run, COMMANDS):
        with subtests.test(command):
            way_to_run(command)(shell, command, request)
