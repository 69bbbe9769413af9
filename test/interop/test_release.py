"""Each way of installing ingest runs the main job outside the checkout."""

import subprocess

import pytest

from runner import Ingest
from stack.settings import ROOT


@pytest.fixture(scope="module")
def dist(binary, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run([ROOT / "packaging/dist.sh", binary, "1.2.3", folder], check=True)
    return folder


def assert_runs_the_main_job(binary, folder):
    ingest = Ingest(binary, folder, {"INGEST_DATABASE": "lor"})
    ingest.run("--table", "character_sightings", "--count", 20, "--event_interval", 0)
    assert ingest.status("character_sightings")["rows"] == 20


@pytest.mark.parametrize(
    ("pattern", "unpack"), [("*.tar.gz", ["tar", "-xf"]), ("*.deb", ["dpkg-deb", "-x"])]
)
def test_a_package_has_a_working_binary_and_completions(dist, tmp_path, pattern, unpack):
    (package,) = dist.glob(pattern)
    target = ["."] if package.suffix == ".deb" else []
    subprocess.run([*unpack, package, *target], cwd=tmp_path, check=True)
    (prefix,) = tmp_path.iterdir()
    completions = [*prefix.glob("share/*/*completions*/*ingest*")]
    assert [path.stat().st_size > 0 for path in completions] == [True] * 3
    assert_runs_the_main_job(prefix / "bin/ingest", tmp_path)


def test_make_stamps_the_version_into_a_fresh_clone(tmp_path):
    clone = tmp_path / "clone"
    subprocess.run(["git", "clone", "--quiet", ROOT.as_uri(), clone], check=True)
    subprocess.run(["make", "build", "VERSION=1.2.3"], cwd=clone, check=True)
    assert "1.2.3" in subprocess.check_output([clone / "bin/ingest", "version"], text=True)
    assert_runs_the_main_job(clone / "bin/ingest", tmp_path)
