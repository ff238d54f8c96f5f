"""Lets cached objects share equal labels and amounts, which saves most of their memory."""

from functools import lru_cache
from sys import intern

from scheduling.kinds.common.meta import Metadata
from scheduling.kinds.common.podspec import Labels
from scheduling.kinds.common.quantities import Amounts

# Replicas share their labels, spec and owner. They are listed side by side, so small caches catch nearly all.
SHARED_CACHE_SIZE = 2048


@lru_cache(SHARED_CACHE_SIZE)
def _shared_labels(items: tuple[tuple[str, str], ...]) -> Labels:
    return {intern(key): intern(value) for key, value in items}


def labels_of(metadata: Metadata) -> Labels:
    return _shared_labels(tuple(metadata.labels.items()) if metadata.labels else ())


@lru_cache(SHARED_CACHE_SIZE)
def shared_amounts(items: tuple[tuple[str, int], ...]) -> Amounts:
    return {intern(name): value for name, value in items}
