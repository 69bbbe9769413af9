"""Each way of installing ingest runs the main job outside the checkout."""

import subprocess

import pytest

from runner import Ingest
from stack.settings import environment


@pytest.fixture(scope="module")
def dist(clone):
    subprocess.run(["make", "dist", "VERSION=1.2.3"], cwd=clone, check=True)
    return clone / "dist"


def assert_runs_the_main_job(binary, folder):
    ingest = Ingest(binary, folder, {"INGEST_DATABASE": "lor"})
    ingest.run("--table", "character_sightings", "--count", 20, "--event_interval", 0)
    assert ingest.status("character_sightings")["rows"] == 20


@pytest.mark.parametrize(
    ("pattern", "unpack"), [("*.tar.gz", ["tar", "-xf"]), ("*.deb", ["dpkg-deb", "-x"])]
)
def test_a_package_has_a_working_stamped_binary_and_completions(dist, tmp_path, pattern, unpack):
    (package,) = dist.glob(pattern)
    target = ["."] if package.suffix == ".deb" else []
    subprocess.run([*unpack, package, *target], cwd=tmp_path, check=True)
    (prefix,) = tmp_path.iterdir()
    completions = [*prefix.glob("share/*/*completions*/*ingest*")]
    assert [path.stat().st_size > 0 for path in completions] == [True] * 3
    assert "ingest 1.2.3 " in subprocess.check_output([prefix / "bin/ingest", "version"], text=True)
    assert_runs_the_main_job(prefix / "bin/ingest", tmp_path)


def test_go_install_in_a_clone_gives_a_working_binary(clone, tmp_path):
    folder = clone.parent / "bin"
    env = environment({"GOBIN": str(folder)})
    subprocess.run(["go", "install", "./cmd/ingest"], cwd=clone, env=env, check=True)
    assert_runs_the_main_job(folder / "ingest", tmp_path)
