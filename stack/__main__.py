"""python3 -m stack install TOOL... | up SERVICE..."""

import argparse
import signal
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from stack import install, services
from stack.settings import AWS_ENV


def install_tools(names: list[str]) -> None:
    with ThreadPoolExecutor() as pool:
        for path in pool.map(lambda name: install.TOOLS[name](), names):
            print(path)


def up(names: list[str]) -> None:
    """Serves on free ports, from a temporary folder, until interrupted."""
    with ExitStack() as running:
        home = Path(running.enter_context(tempfile.TemporaryDirectory(prefix="stack-")))
        env = dict(AWS_ENV)
        if "minio" in names or "catalog" in names:
            endpoint = running.enter_context(services.minio(home / "minio"))
            env["INGEST_S3_ENDPOINT"] = endpoint
            if "catalog" in names:
                env |= running.enter_context(services.rest_catalog(home / "rest", endpoint)).env()
        if "kafka" in names:
            env["KAFKA_BROKERS"] = running.enter_context(services.kafka(home / "kafka"))
        for key, value in env.items():
            print(f"export {key}={value}")
        print(f"# ready; logs are under {home}; Ctrl-C stops and deletes everything", flush=True)
        signal.pause()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m stack")
    verbs = parser.add_subparsers(dest="verb", required=True)
    verbs.add_parser("install", help="install tools and print their paths").add_argument(
        "names", nargs="+", choices=list(install.TOOLS)
    )
    verbs.add_parser("up", help="start services and print their variables").add_argument(
        "names", nargs="+", choices=["minio", "catalog", "kafka"]
    )
    args = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        if args.verb == "install":
            install_tools(args.names)
        else:
            up(args.names)
    except install.StackError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
