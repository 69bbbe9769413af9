"""A suite yields races. It may hold servers open around its yields."""

from collections.abc import Callable, Iterator

from bench.measure import Race, Setup
from bench.suites import (
    against_connect,
    against_flink,
    against_spark,
    files,
    restarts,
    streams,
    upkeep,
    upserts,
    wide,
)

SUITES: dict[str, Callable[[Setup], Iterator[Race]]] = {
    "inferred": files.inferred,
    "declared": files.declared,
    "formats": files.formats,
    "scaling": files.scaling,
    "wide": wide.races,
    "upserts": upserts.races,
    "compaction": upkeep.compaction,
    "checkpoints": upkeep.many_checkpoints,
    "streams": streams.races,
    "flink": against_flink.races,
    "restarts": restarts.races,
    "spark": against_spark.races,
    "connect": against_connect.races,
}
