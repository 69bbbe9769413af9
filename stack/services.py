"""MinIO, Apache's REST catalog and Kafka on loopback. Each keeps its data in a given folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from stack import install
from stack.process import HOST, answers, free_port, spawn
from stack.settings import ACCESS_KEY, BUCKET, REGION, SECRET_KEY, SMALL_JVM, WAREHOUSE


@dataclass(frozen=True)
class Catalog:
    """Where a REST catalog and its warehouse are. Without an endpoint, the files are local."""

    uri: str
    warehouse: str
    s3_endpoint: str | None = None

    def env(self) -> dict[str, str]:
        """The variables that point ingest and the notebooks at this catalog."""
        env = {"INGEST_URI": self.uri, "INGEST_WAREHOUSE": self.warehouse}
        return env | ({"INGEST_S3_ENDPOINT": self.s3_endpoint} if self.s3_endpoint else {})


@contextmanager
def minio(home: Path, port: int = 0, console_port: int | None = None) -> Iterator[str]:
    """Yields the endpoint of a MinIO server that has the warehouse bucket."""
    (home / "data" / BUCKET).mkdir(parents=True, exist_ok=True)
    address = f"{HOST}:{free_port(port)}"
    command = [str(install.minio()), "server", "data", "--certs-dir", "certs", "--address", address]
    command += ["--console-address", f"{HOST}:{free_port(console_port or 0)}"]
    env = {
        "MINIO_ROOT_USER": ACCESS_KEY,
        "MINIO_ROOT_PASSWORD": SECRET_KEY,
        "MINIO_REGION": REGION,
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off" if console_port is None else "on",
    }
    with spawn(command, home / "minio.log", env) as server:
        server.wait_until(lambda: answers(f"http://{address}/minio/health/cluster"))
        yield f"http://{address}"


@contextmanager
def rest_catalog(home: Path, s3_endpoint: str, port: int = 0) -> Iterator[Catalog]:
    """Yields Apache's Java REST catalog, with its tables in SQLite and its files on MinIO."""
    lib = install.rest_catalog()
    port = free_port(port)
    properties = {
        "catalog-impl": "org.apache.iceberg.jdbc.JdbcCatalog",
        "uri": "jdbc:sqlite:catalog.db",
        "clients": "1",  # SQLite takes one writer at a time.
        "jdbc.schema-version": "V1",
        "warehouse": WAREHOUSE,
        "io-impl": "org.apache.iceberg.aws.s3.S3FileIO",
        "s3.endpoint": s3_endpoint,
        "s3.path-style-access": "true",
    }
    command = ["java", *SMALL_JVM, "-Xmx384m", "-cp", f"{lib}:{lib}/*", "RestCatalog", str(port)]
    command += [f"{key}={value}" for key, value in properties.items()]
    uri = f"http://{HOST}:{port}"
    with spawn(command, home / "catalog.log") as server:
        server.wait_until(lambda: answers(f"{uri}/v1/config"))
        yield Catalog(uri, WAREHOUSE, s3_endpoint)


@contextmanager
def kafka(home: Path, port: int = 0, jvm: tuple[str, ...] = SMALL_JVM) -> Iterator[str]:
    """Yields the address of a single Kafka node that is both broker and controller."""
    java = ["java", *jvm, "-Xmx512m", "-cp", f"{install.kafka()}/*"]
    broker, controller = f"{HOST}:{free_port(port)}", f"{HOST}:{free_port()}"
    properties = {
        "process.roles": "broker,controller",
        "node.id": 1,
        "controller.quorum.voters": f"1@{controller}",
        "controller.listener.names": "CONTROLLER",
        "listeners": f"PLAINTEXT://{broker},CONTROLLER://{controller}",
        "log.dirs": home / "data",
        "log.cleaner.dedupe.buffer.size": 8 << 20,
        "offsets.topic.num.partitions": 1,
        "offsets.topic.replication.factor": 1,
        "transaction.state.log.num.partitions": 1,
        "transaction.state.log.replication.factor": 1,
        "transaction.state.log.min.isr": 1,
        "group.initial.rebalance.delay.ms": 0,
        "group.min.session.timeout.ms": 1000,
    }
    home.mkdir(parents=True, exist_ok=True)
    config = home / "server.properties"
    config.write_text("".join(f"{key}={value}\n" for key, value in properties.items()))
    if not (home / "data/meta.properties").exists():
        cluster = "aW5nZXN0LXRlc3Qta2Fma2"
        install.run(*java, "kafka.tools.StorageTool", "format", "-t", cluster, "-c", config)
    with spawn([*java, "kafka.Kafka", config], home / "kafka.log") as server:
        server.wait_until(lambda: "Kafka Server started" in server.output())
        yield broker


@contextmanager
def ingest_serve(binary: Path, home: Path, s3_endpoint: str | None = None) -> Iterator[Catalog]:
    """Yields `ingest serve` over the embedded catalog, with its files in `home` or on MinIO."""
    address = f"{HOST}:{free_port()}"
    warehouse = f"s3://{BUCKET}/served/" if s3_endpoint else str(home / "warehouse")
    command = [str(binary), "serve", "--warehouse", warehouse, "--http", address]
    command += ["--s3-endpoint", s3_endpoint] if s3_endpoint else []
    with spawn(command, home / "serve.log") as server:
        server.wait_until(lambda: answers(f"http://{address}/v1/config"))
        yield Catalog(f"http://{address}", warehouse, s3_endpoint)
