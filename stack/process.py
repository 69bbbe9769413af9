"""Background processes: start one, wait until it answers, stop it."""

import socket
import subprocess
import time
import urllib.request
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from stack.install import StackError
from stack.settings import environment

HOST = "127.0.0.1"
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def free_port(port: int = 0) -> int:
    """A free loopback port: the given one, or any."""
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((HOST, port))
        except OSError as error:
            raise StackError(f"port {port}: {error.strerror}; stop what holds it") from error
        return int(probe.getsockname()[1])


def read(url: str | urllib.request.Request, seconds: float = 60) -> bytes:
    """The answer of a loopback server."""
    with DIRECT.open(url, timeout=seconds) as response:
        return bytes(response.read())


def answers(url: str) -> bool:
    """Whether a GET of a loopback URL succeeds."""
    try:
        read(url, seconds=5)
    except OSError:
        return False
    return True


class Process:
    """A running child whose output goes to a log file."""

    def __init__(self, popen: subprocess.Popen[bytes], log: Path) -> None:
        self.popen = popen
        self.log = log

    def output(self) -> str:
        return self.log.read_text(errors="replace")

    def check(self) -> None:
        """Fails with the end of the log if the child has exited."""
        if self.popen.poll() is not None:
            raise self._failure(f"exited with {self.popen.returncode}")

    def wait_until(
        self, condition: Callable[[], object], seconds: float = 180, every: float = 0.1
    ) -> None:
        """Polls the condition for as long as the child runs."""
        deadline = time.monotonic() + seconds
        while not condition():
            self.check()
            if time.monotonic() > deadline:
                raise self._failure(f"was still awaited after {seconds} s")
            time.sleep(every)

    def stop(self) -> int:
        """Sends SIGTERM, then SIGKILL if that is ignored, and returns the exit code."""
        self.popen.terminate()
        try:
            return self.popen.wait(60)
        except subprocess.TimeoutExpired:
            self.popen.kill()
            return self.popen.wait()

    def _failure(self, what: str) -> StackError:
        return StackError(f"{self.log.stem} {what}; {self.log} ends:\n{self.output()[-4000:]}")


@contextmanager
def spawn(
    command: Sequence[str | Path], log: Path, env: dict[str, str] | None = None
) -> Iterator[Process]:
    """Runs a command in the log's folder for the length of the block."""
    log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("wb") as output:
        popen = subprocess.Popen(
            command,
            cwd=log.parent,
            env=environment(env),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
    process = Process(popen, log)
    try:
        yield process
    finally:
        process.stop()
