"""The choices that a real control plane leaves to chance, made repeatably."""

from collections.abc import Iterable
from random import Random
from typing import TypeVar

T = TypeVar("T")


class Chance:
    """Seed 0 always takes the first option and seed 1 the last, to try both extremes. The rest are random."""

    def __init__(self, seed: int) -> None:
        self.seed = seed
        self.consulted = False  # If it stays so, no other seed gives another outcome.
        self._random = Random(seed) if seed > 1 else None

    def pick(self, options: int) -> int:
        """An index."""
        if options < 2:
            return 0
        self.consulted = True
        return self._random.randrange(options) if self._random else self.seed * (options - 1)

    def about(self, duration: float) -> float:
        """Mostly within a factor of two of it."""
        return duration * self._random.lognormvariate(0, 0.5) if self._random else duration

    def shuffled(self, items: Iterable[T]) -> list[T]:
        result = list(items)
        self.consulted |= len(result) > 1
        if self._random:
            self._random.shuffle(result)
        return result[::-1] if self.seed == 1 else result
