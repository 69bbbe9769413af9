"""Runs the ingest binary as a user does."""

import base64
import itertools
import json
import math
import subprocess
from datetime import date, time
from decimal import Decimal

from stack.process import spawn
from stack.settings import environment


def to_json(value):
    """Python values as ingest's JSON input spells them."""
    match value:
        case dict():
            return {key: to_json(item) for key, item in value.items()}
        case list():
            return [to_json(item) for item in value]
        case float() if not math.isfinite(value):
            return json.dumps(value)
        case bytes():
            return base64.b64encode(value).decode()
        case date() | time():
            return value.isoformat()
        case None | bool() | int() | float():
            return value
        case Decimal():
            return format(value, "f")
    return str(value)


class Ingest:
    """Runs commands in a folder, with INGEST_* variables that name a catalog and a namespace."""

    def __init__(self, binary, folder, env):
        self.binary = binary
        self.folder = folder
        self.env = env
        self._numbers = itertools.count()

    def run(self, *args, stdin="", code=0):
        """Runs to the end, and checks the exit code."""
        done = subprocess.run(
            [self.binary, *map(str, args)],
            cwd=self.folder,
            env=environment(self.env),
            input=stdin,
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert done.returncode == code, done.stderr
        return done

    def start(self, *args):
        """A context manager that yields a background `stack.process.Process`."""
        log = self.folder / f"ingest-{next(self._numbers)}.log"
        return spawn([self.binary, *map(str, args)], log, self.env)

    def status(self, table):
        return json.loads(self.run("status", "--table", table, "--json").stdout)

    def file(self, rows):
        """Writes a new JSON Lines file. A row given as bytes is written as it is."""
        path = self.folder / f"input-{next(self._numbers)}.jsonl"
        with path.open("wb") as out:
            for row in rows:
                if not isinstance(row, bytes):
                    row = json.dumps(to_json(row), ensure_ascii=False).encode()
                out.write(row + b"\n")
        return path

    def load(self, table, schema, rows, *flags):
        """Loads the rows in a run of their own, which leaves the files as it wrote them."""
        source = ("--from", self.file(rows), "--schema", schema)
        return self.run(*source, "--table", table, "--maintain", "off", *flags)
