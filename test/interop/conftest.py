"""Servers and engines start on first use and last for the session. Each test has a namespace."""

import subprocess
import uuid

import pytest

from readers import DuckDB, PyIceberg, Spark
from runner import Ingest
from stack import engines, install, services
from stack.settings import ROOT


@pytest.fixture(scope="session")
def binary(tmp_path_factory):
    return install.ingest(tmp_path_factory.mktemp("bin"))


@pytest.fixture(scope="session")
def clone(tmp_path_factory):
    """A fresh clone of the last commit. It is shared, so that Go compiles it once."""
    folder = tmp_path_factory.mktemp("clone") / "ingest"
    subprocess.run(["git", "clone", "--quiet", ROOT.as_uri(), folder], check=True)
    return folder


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    """The S3 endpoint."""
    with services.minio(tmp_path_factory.mktemp("minio")) as endpoint:
        yield endpoint


@pytest.fixture(scope="session")
def rest_catalog(tmp_path_factory, minio):
    with services.rest_catalog(tmp_path_factory.mktemp("rest"), minio) as catalog:
        yield catalog


@pytest.fixture(scope="session")
def served_catalog(tmp_path_factory, binary):
    with services.ingest_serve(binary, tmp_path_factory.mktemp("serve")) as catalog:
        yield catalog


@pytest.fixture(scope="session")
def served_on_minio(tmp_path_factory, binary, minio):
    with services.ingest_serve(binary, tmp_path_factory.mktemp("serve"), minio) as catalog:
        yield catalog


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    """The broker's host:port."""
    with services.kafka(tmp_path_factory.mktemp("kafka")) as broker:
        yield broker


@pytest.fixture(scope="session")
def spark_session(tmp_path_factory):
    session = engines.spark(tmp_path_factory.mktemp("spark"))
    yield session
    session.stop()


@pytest.fixture
def catalog(request):
    """Apache's catalog on MinIO, unless the test names another fixture as its parameter."""
    return request.getfixturevalue(getattr(request, "param", "rest_catalog"))


@pytest.fixture
def namespace():
    return f"test_{uuid.uuid4().hex[:12]}"


@pytest.fixture
def ingest(binary, catalog, namespace, tmp_path):
    return Ingest(binary, tmp_path, catalog.env() | {"INGEST_DATABASE": namespace})


@pytest.fixture
def pyiceberg(catalog, namespace):
    return PyIceberg(catalog, namespace)


@pytest.fixture
def duck(catalog, namespace):
    return DuckDB(catalog, namespace)


@pytest.fixture
def spark(spark_session, catalog, namespace):
    return Spark(spark_session, catalog, namespace)


@pytest.fixture
def readers(pyiceberg, duck, spark):
    return [pyiceberg, duck, spark]
