"""Which devices a request selects. Devices that differ only in what no expression names are judged once."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from scheduling.kinds.node import Taint
from scheduling.rules.checkpoints import checkpoint

MAX_EVALUATIONS = 2048  # For one pod's claims in one cluster. Each takes up to a millisecond.
_WORD = re.compile(r"\w+", re.ASCII)


class Device(NamedTuple):
    """As far as one pod's claims can tell it from others."""

    driver: str
    values: tuple[tuple[str, str], ...]  # Keys and values as in a slice's columns.
    taints: tuple[Taint, ...]
    unmodelled: str
    slice: int  # Among those of its node.


class CannotTell(Exception):
    """Its text is a sentence for the answer."""


def names_in(texts: Iterable[str]) -> frozenset[str]:
    """Every word, which is more than all the attributes and capacities that they name."""
    return frozenset(word for text in texts for word in _WORD.findall(text))


@lru_cache(4 * MAX_EVALUATIONS)
def _evaluate(expression: str, driver: str, values: tuple[tuple[str, str], ...]) -> bool | str:
    from scheduling.integrations.dra import cel

    checkpoint()
    return cel.evaluate(expression, driver, dict(values), names_in([expression]))


class Matcher:
    def __init__(self) -> None:
        self._results: dict[tuple[object, ...], bool | str] = {}

    def selects(self, expressions: Iterable[str], device: Device) -> bool:
        """As in the scheduler, the first that does not match spares the others."""
        for expression in expressions:
            key = expression, device.driver, device.values
            if key not in self._results:
                if len(self._results) >= MAX_EVALUATIONS:
                    raise CannotTell(f"Its selectors would take more than {MAX_EVALUATIONS:,} evaluations.")
                self._results[key] = _evaluate(*key)
            if isinstance(result := self._results[key], str):
                shown = " ".join(expression.split())
                shown = shown if len(shown) <= 160 else f"{shown[:160]}…"
                raise CannotTell(f"We cannot judge the device selector `{shown}`: {result}.")
            if not result:
                return False
        return True
