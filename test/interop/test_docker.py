"""The files under docker/, checked as far as that can be done with no Docker engine."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from stack import install
from stack.settings import ROOT, SHARED, WAREHOUSE

DOCKER = ROOT / "docker"


@pytest.fixture(scope="module")
def services():
    command = [install.compose(), "--profile", "kafka", "config", "--format", "json"]
    done = subprocess.run(command, cwd=DOCKER, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]


def test_servers_are_health_checked_and_published_on_loopback_only(services):
    published = {}
    for name, service in services.items():
        for port in service.get("ports", []):
            assert port["host_ip"] == "127.0.0.1", name
            assert service["healthcheck"]["test"], name
            published.setdefault(name, []).append(int(port["published"]))
    assert published == {
        "minio": [9000, 9001],
        "catalog": [8181],
        "jupyter": [8888],
        "ingest": [8081],
        "kafka": [9092],
    }


def test_compose_uses_the_versions_and_settings_of_the_native_stack(services):
    assert services["catalog"]["image"].endswith(":" + SHARED["REST_CATALOG_VERSION"])
    assert services["kafka"]["image"].endswith(":" + SHARED["KAFKA_VERSION"])
    assert services["minio"]["build"]["args"]["MINIO_VERSION"] == SHARED["MINIO_VERSION"]
    assert services["jupyter"]["build"]["args"]["ICEBERG_VERSION"] == SHARED["ICEBERG_VERSION"]
    for name in ("ingest", "jupyter"):
        assert services[name]["environment"]["INGEST_WAREHOUSE"] == WAREHOUSE


@pytest.mark.parametrize("name", ["Dockerfile", "minio.Dockerfile"])
def test_dockerfiles_pass_hadolint(name):
    hadolint = Path(sys.executable).parent / "hadolint"
    done = subprocess.run([hadolint, DOCKER / name], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_deployments_variables_are_flags_of_ingest(binary):
    deployment = yaml.safe_load((DOCKER / "kubernetes.yaml").read_text())
    (container,) = deployment["spec"]["template"]["spec"]["containers"]
    usage = subprocess.check_output([binary, "run", "--help"], text=True)
    for variable in container["env"]:
        assert "--" + variable["name"].removeprefix("INGEST_").lower().replace("_", "-") in usage
