"""PyIceberg, DuckDB and Spark, connected to a REST catalog. None shares code with ingest."""

import os
import sys
from importlib.resources import files
from pathlib import Path

import duckdb
from pyiceberg.catalog.rest import RestCatalog
from pyspark.sql import SparkSession

from stack import install
from stack.process import HOST
from stack.services import Catalog
from stack.settings import ACCESS_KEY, ALLOW_UNSAFE, AWS_ENV, REGION, SECRET_KEY, SMALL_JVM


def pyiceberg(catalog: Catalog) -> RestCatalog:
    properties = {
        "s3.access-key-id": ACCESS_KEY,
        "s3.secret-access-key": SECRET_KEY,
        "s3.region": REGION,
    }
    if catalog.s3_endpoint:
        properties["s3.endpoint"] = catalog.s3_endpoint
    return RestCatalog("lake", uri=catalog.uri, **properties)


def duck(catalog: Catalog | None = None) -> duckdb.DuckDBPyConnection:
    """A DuckDB in UTC that never downloads extensions, with the catalog attached as `lake`."""
    db = duckdb.connect(config={"autoinstall_known_extensions": False})
    for name in ("avro", "httpfs", "iceberg"):
        package = Path(str(files(f"duckdb_extension_{name}")))
        db.load_extension(str(next(package.glob("**/*.duckdb_extension"))))
    db.execute("SET TimeZone = 'UTC'")
    if catalog is None:
        return db
    if catalog.s3_endpoint:
        db.execute(
            "CREATE SECRET (TYPE s3, KEY_ID ?, SECRET ?, REGION ?, ENDPOINT ?,"
            " URL_STYLE 'path', USE_SSL false)",
            [ACCESS_KEY, SECRET_KEY, REGION, catalog.s3_endpoint.removeprefix("http://")],
        )
    db.execute(
        f"ATTACH '' AS lake (TYPE iceberg, ENDPOINT '{catalog.uri}',"
        " AUTHORIZATION_TYPE 'none', ACCESS_DELEGATION_MODE 'none')"
    )
    return db


def spark(home: Path) -> SparkSession:
    """A small local Spark, in UTC. Give it catalogs with `attach`."""
    os.environ.update(AWS_ENV, SPARK_LOCAL_IP=HOST, PYSPARK_PYTHON=sys.executable)
    settings: dict[str, str | int | float | bool | None] = {
        "spark.master": "local[1]",
        "spark.driver.host": HOST,
        "spark.driver.memory": "2g",
        "spark.driver.extraClassPath": f"{install.spark_jars()}/*",
        "spark.driver.extraJavaOptions": " ".join([*SMALL_JVM, ALLOW_UNSAFE]),
        "spark.ui.enabled": False,
        "spark.ui.showConsoleProgress": False,
        "spark.log.level": "ERROR",
        "spark.sql.shuffle.partitions": 1,
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.warehouse.dir": str(home),
        "spark.sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
    }
    return SparkSession.builder.config(map=settings).getOrCreate()


def attach(session: SparkSession, catalog: Catalog) -> str:
    """Registers the catalog in Spark and returns its name there."""
    name = f"lake_{catalog.uri.rpartition(':')[2]}"
    options = {"type": "rest", "uri": catalog.uri, "cache-enabled": "false"}
    if catalog.s3_endpoint:
        options |= {"s3.endpoint": catalog.s3_endpoint, "s3.path-style-access": "true"}
    session.conf.set(f"spark.sql.catalog.{name}", "org.apache.iceberg.spark.SparkCatalog")
    for key, value in options.items():
        session.conf.set(f"spark.sql.catalog.{name}.{key}", value)
    return name
