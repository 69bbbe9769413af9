"""Paths, pinned versions and demo credentials. docker/.env is the source of those it shares."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("STACK_CACHE", ROOT / ".cache")).resolve()

SHARED = dict(
    line.split("=", 1)
    for line in (ROOT / "docker/.env").read_text().splitlines()
    if line and not line.startswith("#")
)

ACCESS_KEY = SHARED["S3_ACCESS_KEY"]
SECRET_KEY = SHARED["S3_SECRET_KEY"]
REGION = SHARED["S3_REGION"]
BUCKET = SHARED["S3_BUCKET"]
WAREHOUSE = f"s3://{BUCKET}/wh/"

# Static keys and a region, so that no AWS client goes looking for an instance role.
AWS_ENV = {
    "AWS_ACCESS_KEY_ID": ACCESS_KEY,
    "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
    "AWS_REGION": REGION,
    "AWS_EC2_METADATA_DISABLED": "true",
}

# Test servers do little work: start fast, stay small.
SMALL_JVM = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData")
# Arrow's allocator, in Spark and in Iceberg, fails on Java 25 without this.
ALLOW_UNSAFE = "--sun-misc-unsafe-memory-access=allow"


def environment(extra: dict[str, str] | None = None) -> dict[str, str]:
    """This process's environment for a child, less the user's own AWS and ingest settings."""
    own = ("AWS_", "INGEST_", "MINIO_")
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(own)}
    return inherited | AWS_ENV | (extra or {})
