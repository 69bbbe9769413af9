"""A local Spark with the full JIT, which takes the jobs of bench/java/SparkJobs.java."""

from contextlib import AbstractContextManager
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path

from bench import jvm
from bench.lab import Lab
from stack import install
from stack.process import HOST

NAME = f"Spark {version('pyspark')}"


def classpath() -> str:
    own = Path(str(files("pyspark"))) / "jars"
    libraries = [install.spark_jars(), own, install.spark_kafka_jars()]
    return jvm.classpath("spark", ["Jobs", "SparkJobs"], libraries)


def engine(lab: Lab) -> AbstractContextManager[jvm.Engine]:
    settings = {
        "master": f"local[{jvm.CORES}]",
        "app.name": "bench",
        "driver.host": HOST,
        "driver.bindAddress": HOST,
        "ui.enabled": "false",
        "log.level": "WARN",
        "sql.session.timeZone": "UTC",
        "sql.shuffle.partitions": str(jvm.CORES),
        "sql.catalog.lake": "org.apache.iceberg.spark.SparkCatalog",
        **{f"sql.catalog.lake.{key}": value for key, value in lab.java_catalog().items()},
    }
    arguments = [f"-Dspark.{key}={value}" for key, value in settings.items()]
    return jvm.engine([*jvm.FLAGS, *arguments, "-cp", classpath(), "SparkJobs"], lab.log("spark"))
