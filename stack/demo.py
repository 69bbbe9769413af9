"""The stack of docker/compose.yaml without Docker: the same versions, settings and jobs."""

import argparse
import os
import secrets
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from stack import install, services
from stack.process import HOST, Process, answers, free_port, spawn
from stack.settings import CACHE, ROOT, SHARED

PORTS = {key: int(value) for key, value in SHARED.items() if key.endswith("_PORT")}
JUPYTER = [sys.executable, "-m", "jupyterlab", f"--config={ROOT}/docker/jupyter.json"]
JUPYTER += [f"--notebook-dir={ROOT}/notebooks", f"--ip={HOST}"]
JUPYTER += ["--allow-root"] if os.geteuid() == 0 else []


@dataclass(frozen=True)
class Demo:
    catalog: services.Catalog
    links: dict[str, str]
    jobs: list[Process]


def notebook_env(binary: Path) -> dict[str, str]:
    """What the Jupyter image has built in: ingest on PATH, and Iceberg's jars."""
    path = os.pathsep.join(
        [str(binary.parent), str(Path(sys.executable).parent), *os.get_exec_path()]
    )
    return {"PATH": path, "ICEBERG_JARS": str(install.spark_jars())}


@contextmanager
def sensors(binary: Path, home: Path, broker: str, env: dict[str, str]) -> Iterator[list[Process]]:
    """The jobs of the compose file's kafka profile."""
    admin = AdminClient({"bootstrap.servers": broker})
    if "sensors" not in admin.list_topics(timeout=60).topics:
        admin.create_topics([NewTopic("sensors", 1)])["sensors"].result()
    del admin  # It would log the broker's shutdown.
    with ExitStack() as running:
        yield [
            running.enter_context(
                spawn(
                    [binary, "--config", ROOT / f"docker/jobs/{name}.yaml"],
                    home / f"{name}.log",
                    job_env | {"KAFKA_BROKERS": broker},
                )
            )
            for name, job_env in (("sensor-readings", {}), ("sensor-windows", env))
        ]


@contextmanager
def demo(binary: Path, home: Path, ports: Mapping[str, int], *, kafka: bool) -> Iterator[Demo]:
    """Runs the stack with its data in `home`. Port 0 means any free port."""
    with ExitStack() as running:
        start = running.enter_context
        console = free_port(ports["MINIO_CONSOLE_PORT"])
        endpoint = start(services.minio(home / "minio", ports["MINIO_PORT"], console))
        catalog = start(services.rest_catalog(home / "catalog", endpoint, ports["CATALOG_PORT"]))

        status = f"{HOST}:{free_port(ports['STATUS_PORT'])}"
        flags = ["--database", "lor", "--table", "character_sightings", "--http", status]
        jobs = [start(spawn([binary, *flags], home / "ingest.log", catalog.env()))]
        jobs[0].wait_until(lambda: answers(f"http://{status}/readyz"))
        if kafka:
            broker = start(services.kafka(home / "kafka", ports["KAFKA_PORT"]))
            jobs += start(sensors(binary, home, broker, catalog.env()))

        port, token = free_port(ports["JUPYTER_PORT"]), secrets.token_hex(16)
        env = catalog.env() | notebook_env(binary) | {"JUPYTER_TOKEN": token}
        lab = start(spawn([*JUPYTER, f"--port={port}"], home / "jupyter.log", env))
        lab.wait_until(lambda: answers(f"http://{HOST}:{port}/api"))
        links = {
            "Notebooks": f"http://{HOST}:{port}/?token={token}",
            "Status page": f"http://{status}/",
            "MinIO console": f"http://{HOST}:{console}/",
            "REST catalog": f"{catalog.uri}/v1/namespaces",
        }
        yield Demo(catalog, links, [*jobs, lab])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m stack.demo", description=__doc__)
    parser.add_argument("--kafka", action="store_true", help="add a broker and the sensor example")
    parser.add_argument("--jupyter-only", action="store_true", help="use the catalog at INGEST_URI")
    args = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    home = CACHE / "demo"
    try:
        binary = install.ingest(home / "bin")
        if args.jupyter_only:
            sys.exit(subprocess.call(JUPYTER, env=os.environ | notebook_env(binary)))
        with demo(binary, home, PORTS, kafka=args.kafka) as running:
            for name, link in running.links.items():
                print(f"{name:14} {link}")
            print(f"Data and logs are in {home}. Ctrl-C stops the demo.", flush=True)
            while True:
                for job in running.jobs:
                    job.check()
                time.sleep(1)
    except install.StackError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        print("Stopped.")


if __name__ == "__main__":
    main()
