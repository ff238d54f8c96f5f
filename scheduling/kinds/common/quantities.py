"""Kubernetes quantities (`250m`, `1.5Gi`, `1e3`), read exactly and written as people write them."""

import re
from collections.abc import Iterable, Mapping
from fractions import Fraction
from functools import lru_cache
from math import ceil

Quantity = str | int | float
Quantities = dict[str, Quantity]  # As an object spells them.
Amounts = dict[str, int]  # cpu in millicores, all else in its base unit.

LARGEST = 2**63 - 1  # Kubernetes caps quantities here.
_NANO = 10**9  # The finest precision that Kubernetes keeps.
_LONGEST = 128
_SYNTAX = re.compile(r"([+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+))(?:([KMGTPE]i|[numkMGTPE])|[eE]([+-]?[0-9]+))?")
_DECIMAL = {"n": -9, "u": -6, "m": -3, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_BINARY = {"Ki": 2**10, "Mi": 2**20, "Gi": 2**30, "Ti": 2**40, "Pi": 2**50, "Ei": 2**60}


class QuantityError(ValueError):
    pass


@lru_cache(maxsize=4096)
def nanos(quantity: Quantity) -> int:
    """The quantity in billionths of its unit, so that sums are exact."""
    text = str(quantity).strip()
    match = _SYNTAX.fullmatch(text) if len(text) <= _LONGEST else None
    if match is None:
        raise QuantityError(f"{text[:40]!r} is not a quantity (write it like 500m, 2, 1.5Gi or 500M)")
    number, suffix, exponent = match.groups()
    # Past these bounds the result is capped or rounded anyway, and 10**exponent would take forever.
    power = max(-2 * _LONGEST, min(2 * _LONGEST, int(exponent))) if exponent else _DECIMAL.get(suffix, 0)
    value = Fraction(number) * _BINARY.get(suffix, 1) * Fraction(10) ** power
    size = min(ceil(abs(value) * _NANO), LARGEST * _NANO)
    return -size if value < 0 else size


def exact(quantities: Quantities) -> dict[str, int]:
    return {name: nanos(quantity) for name, quantity in quantities.items()}


def rounded_up(exact_values: Mapping[str, int]) -> Amounts:
    return {
        name: min(-(-value // (_NANO // 1000 if name == "cpu" else _NANO)), LARGEST)
        for name, value in exact_values.items()
    }


def amounts(quantities: Quantities) -> Amounts:
    return rounded_up(exact(quantities))


def total(parts: Iterable[Mapping[str, int]]) -> Amounts:
    result: Amounts = {}
    for part in parts:
        for name, value in part.items():
            result[name] = result.get(name, 0) + value
    return result


def minus(left: Amounts, right: Amounts) -> Amounts:
    """The difference for every name on either side. It may be negative."""
    return {name: left.get(name, 0) - right.get(name, 0) for name in left | right}


def nonzero(values: Amounts) -> Amounts:
    return {name: value for name, value in values.items() if value}


@lru_cache(maxsize=256)
def is_gpu(name: str) -> bool:
    """Whether a resource counts whole GPUs. Koordinator's own GPU resource counts hundredths, so it does not."""
    return name.endswith(("/gpu", "/i915")) and not name.startswith("koordinator.sh/")


def gpus(values: Amounts) -> int:
    return sum(map(values.__getitem__, filter(is_gpu, values)))


def format_quantity(name: str, amount: int) -> str:
    """An amount for people to read: `250m`, `3.5`, `1.5 Gi`."""
    if name == "cpu":
        return f"{amount}m" if 0 < abs(amount) < 1000 else _trimmed(amount / 1000, 3)
    if name.endswith(("memory", "storage")) or name.startswith("hugepages-"):
        for suffix, size in reversed(_BINARY.items()):
            if abs(amount) >= size:
                return f"{_trimmed(amount / size, 2)} {suffix}"
        return f"{amount} B" if amount else "0"
    return str(amount)


def format_amounts(values: Amounts) -> str:
    """Several amounts in a sentence: `2 cpu, 4 Gi memory`."""
    return (
        ", ".join(f"{format_quantity(name, value)} {name}" for name, value in sorted(nonzero(values).items()))
        or "nothing"
    )


def _trimmed(value: float, places: int) -> str:
    return f"{value:.{places}f}".rstrip("0").rstrip(".")
