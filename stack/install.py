"""Installs each tool once into the cache, at a pinned version, and returns its path."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from stack.settings import CACHE, ROOT, SHARED

ICEBERG = SHARED["ICEBERG_VERSION"]
KAFKA = SHARED["KAFKA_VERSION"]
FLINK = "2.1.3"  # The newest that Iceberg has a runtime for.
CONNECT = "4.3.2"  # The newest that Iceberg's sink runs in.
UV = "uv==0.14.1"
HADOOP = [
    f"org.apache.hadoop:hadoop-client-{part}:{SHARED['HADOOP_VERSION']}"
    for part in ("api", "runtime")
]
SLF4J = "org.slf4j:slf4j-simple:2.0.20"
COPY_DEPENDENCIES = "org.apache.maven.plugins:maven-dependency-plugin:3.11.0:copy-dependencies"


class StackError(Exception):
    """A tool could not be installed or started. The message says what to do."""


def run(*command: str | Path) -> None:
    """Runs an installer, and shows its output only when it fails."""
    if shutil.which(command[0]) is None:
        raise StackError(f"{command[0]} is not on PATH: install it (see docs/development.md)")
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode:
        raise StackError(f"{' '.join(map(str, command))} failed:\n{done.stdout[-4000:]}")


def once(name: str, pins: Sequence[str], build: Callable[[Path], None]) -> Path:
    """Builds CACHE/name unless it is complete for these pins. Other processes wait their turn."""
    CACHE.mkdir(parents=True, exist_ok=True)
    home = CACHE / name
    stamp = home / ".installed"
    digest = hashlib.sha256("\n".join(pins).encode()).hexdigest()
    with (CACHE / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not stamp.exists() or stamp.read_text() != digest:
            print(f"installing {name} into {home}", file=sys.stderr)
            shutil.rmtree(home, ignore_errors=True)
            build(home)
            stamp.write_text(digest)
    return home


def conda(package: str, version: str) -> Path:
    """The prefix of a conda-forge package."""
    spec = f"{package}={version}"

    def build(home: Path) -> None:
        run("micromamba", "create", "-q", "-y", "-p", home, "-c", "conda-forge", spec)

    return once(package, [spec], build)


def venv(name: str, requirements: Sequence[str]) -> Path:
    """The interpreter of a virtual environment. uv fills it several times faster than pip."""
    version = (ROOT / ".python-version").read_text().strip()

    def build_uv(home: Path) -> None:
        run(sys.executable, "-m", "venv", home)
        run(home / "bin/pip", "install", UV)

    def build(home: Path) -> None:
        uv = once("uv", [UV], build_uv) / "bin/uv"
        run(uv, "venv", "--no-project", "--python", version, home)
        run(uv, "pip", "install", "--python", home / "bin/python", *requirements)

    return once(name, [version, *requirements], build) / "bin/python"


def copy_jars(home: Path, artifacts: Sequence[str], *, transitive: bool) -> None:
    """Copies Maven artifacts, named group:artifact:version[:classifier], into home/lib."""
    tags = ("groupId", "artifactId", "version", "classifier")
    everything = "<groupId>*</groupId><artifactId>*</artifactId>"
    alone = f"<exclusions><exclusion>{everything}</exclusion></exclusions>"
    dependencies = "".join(
        "<dependency>"
        + "".join(f"<{t}>{v}</{t}>" for t, v in zip(tags, artifact.split(":"), strict=False))
        + ("" if transitive else alone)
        + "</dependency>"
        for artifact in artifacts
    )
    home.mkdir()
    pom = home / "pom.xml"
    pom.write_text(
        "<project><modelVersion>4.0.0</modelVersion><groupId>stack</groupId>"
        f"<artifactId>{home.name}</artifactId><version>1</version>"
        f"<dependencies>{dependencies}</dependencies></project>"
    )
    # Maven's local repository is not safe for two processes at once.
    with (CACHE / "maven.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        options = ("-DoutputDirectory=lib", "-DincludeScope=runtime")
        run("mvn", "-B", "-q", "-f", pom, COPY_DEPENDENCIES, *options)


def jars(name: str, artifacts: Sequence[str], *, transitive: bool = True) -> Path:
    """A folder of jars."""
    return once(name, artifacts, lambda h: copy_jars(h, artifacts, transitive=transitive)) / "lib"


def go_build(package: str, folder: Path) -> Path:
    """Builds one of this repository's commands into the folder."""
    binary = folder / Path(package).name
    run("go", "build", "-C", ROOT, "-o", binary, package)
    return binary


def ingest(folder: Path) -> Path:
    """The binary under test: the one that STACK_BINARY names, or else a fresh build."""
    given = os.environ.get("STACK_BINARY")
    return Path(given).resolve() if given else go_build("./cmd/ingest", folder)


def python() -> Path:
    """The interpreter that has the readers, pytest, the linters and Jupyter."""
    lines = (ROOT / "stack/requirements.txt").read_text().splitlines()
    return venv("venv", [line for line in lines if not line.startswith("#")])


def minio() -> Path:
    return conda("minio-server", SHARED["MINIO_VERSION"]) / "bin/minio"


def golangci_lint() -> Path:
    """Built here, since it must know the Go release that go.mod names."""
    package = "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.16.0"

    def build(home: Path) -> None:
        run("env", f"GOBIN={home}/bin", "go", "install", package)

    return once("golangci-lint", [package], build) / "bin/golangci-lint"


def compose() -> Path:
    return next(conda("docker-compose", "5.5.1").glob("**/docker-compose"))


def promtool() -> Path:
    """The system's, or Debian's, unpacked: installing that package would start a server."""

    def build(home: Path) -> None:
        home.mkdir()
        if os.geteuid() == 0:
            run("apt-get", "update")
        # Debian 12 has it in prometheus, and later releases in a package of its own.
        packages = "?or(?name(^prometheus$),?name(^promtool$))"
        run("env", "-C", home, "apt-get", "download", packages)
        for package in home.glob("*.deb"):
            run("dpkg-deb", "--extract", package, home)

    return Path(shutil.which("promtool") or once("promtool", [], build) / "usr/bin/promtool")


def chromium() -> Path:
    """The system's browser. Root on Debian, as in CI, gets the distribution's if there is none."""
    for name in ("chromium", "chromium-browser", "google-chrome"):
        if found := shutil.which(name):
            return Path(found)
    if os.geteuid() != 0:
        raise StackError("chromium is not on PATH: install it with your package manager")
    run("apt-get", "update")
    run("apt-get", "install", "-y", "--no-install-recommends", "chromium")
    return Path("/usr/bin/chromium")


def rest_catalog() -> Path:
    """The jars of Apache's REST catalog, with our launcher compiled among them."""
    version = SHARED["REST_CATALOG_VERSION"]
    launcher = ROOT / "stack/RestCatalog.java"
    artifacts = [
        *(f"org.apache.iceberg:iceberg-{part}:{version}" for part in ("core", "aws", "aws-bundle")),
        f"org.apache.iceberg:iceberg-core:{version}:tests",
        "org.eclipse.jetty:jetty-servlet:11.0.26",
        "org.xerial:sqlite-jdbc:3.54.1.0",
        SLF4J,
    ]

    def build(home: Path) -> None:
        copy_jars(home, artifacts, transitive=True)
        run("javac", "-proc:none", "-cp", home / "lib/*", "-d", home / "lib", launcher)

    return once("rest-catalog", [*artifacts, launcher.read_text()], build) / "lib"


def kafka() -> Path:
    """The broker's jars."""
    return jars("kafka", [f"org.apache.kafka:kafka_2.13:{KAFKA}", "org.slf4j:slf4j-simple:1.7.36"])


def spark_jars() -> Path:
    """What PySpark needs to read and write Iceberg on S3. Its own Hadoop fails on Java 25."""
    parts = ("spark-runtime-4.1_2.13", "aws-bundle")
    artifacts = [f"org.apache.iceberg:iceberg-{part}:{ICEBERG}" for part in parts]
    return jars("spark-jars", [*artifacts, *HADOOP], transitive=False)


def spark_kafka_jars() -> Path:
    """What Spark needs to read Kafka and Avro."""
    artifacts = [
        "org.apache.spark:spark-sql-kafka-0-10_2.13:4.1.4",
        "org.apache.spark:spark-token-provider-kafka-0-10_2.13:4.1.4",
        "org.apache.spark:spark-avro_2.13:4.1.4",
        "org.apache.commons:commons-pool2:2.13.1",
        f"org.apache.kafka:kafka-clients:{KAFKA}",
    ]
    return jars("spark-kafka-jars", artifacts, transitive=False)


def flink() -> Path:
    """The jars of the Flink distribution, which PyFlink ships as a package of their own."""
    home = venv("flink", [f"apache-flink-libraries=={FLINK}"]).parent.parent
    return next(home.glob("lib/*/site-packages/pyflink/lib"))


def flink_jars() -> Path:
    """Flink's connectors for Kafka, Avro and Iceberg on S3."""
    artifacts = [
        "org.apache.flink:flink-sql-connector-kafka:5.0.0-2.2",
        "org.apache.flink:flink-sql-avro-confluent-registry:2.1.0",
        f"org.apache.iceberg:iceberg-flink-runtime-2.1:{ICEBERG}",
        f"org.apache.iceberg:iceberg-aws-bundle:{ICEBERG}",
        "commons-logging:commons-logging:1.4.0",
        *HADOOP,
    ]
    return jars("flink-jars", artifacts, transitive=False)


def datafaker() -> Path:
    return jars("datafaker", ["net.datafaker:datafaker:2.7.0"])


def connect() -> Path:
    """The jars of a Kafka Connect worker and the Iceberg sink."""
    parts = ("kafka-connect", "parquet", "orc", "aws", "aws-bundle")
    artifacts = [
        SLF4J,
        "com.fasterxml.jackson.core:jackson-annotations:2.23",  # Iceberg's, newer than Kafka's.
        f"org.apache.kafka:connect-runtime:{CONNECT}",
        *(f"org.apache.iceberg:iceberg-{part}:{ICEBERG}" for part in parts),
    ]
    return jars("connect", [*artifacts, *HADOOP])


TOOLS: dict[str, Callable[[], Path]] = {
    tool.__name__.replace("_", "-"): tool
    for tool in (
        python,
        minio,
        rest_catalog,
        kafka,
        spark_jars,
        spark_kafka_jars,
        golangci_lint,
        compose,
        promtool,
        chromium,
        flink,
        flink_jars,
        datafaker,
        connect,
    )
}
