"""A suite yields races. It may hold servers open around its yields."""

from collections.abc import Callable, Iterator

from bench.measure import Race, Setup
from bench.suites import files, upserts

SUITES: dict[str, Callable[[Setup], Iterator[Race]]] = {
    "inferred": files.inferred,
    "declared": files.declared,
    "formats": files.formats,
    "scaling": files.scaling,
    "upserts": upserts.races,
}
