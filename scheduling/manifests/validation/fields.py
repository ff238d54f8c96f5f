"""Checks a workload's field names and types against the schema, as `kubectl apply` has the API server do."""

from collections.abc import Iterator
from difflib import get_close_matches
from functools import cache
from typing import Any

from scheduling.kinds.common.quantities import QuantityError, nanos
from scheduling.manifests.documents import Field
from scheduling.manifests.validation.schema import OBJECTS, MapOf, Marker, OneOf, Since
from scheduling.rules.text import join_and
from scheduling.simulator.newer_servers import NEWEST_MINOR

# A mapping with one of these fields has kept its shape for years, so anything else in it is a mistake.
_SETTLED = {"operator", "requests", "matchExpressions", "podAffinity", "kind", "maxSkew"}
_MAX_UNKNOWN = 20


def check_fields(field: Field, shape: Any, newer: list[tuple[Field, int]]) -> None:
    """Adds to `newer` each field that only later releases can have, with the first minor version that may."""
    if isinstance(shape, type):
        if not isinstance(field.value, shape) or (shape is int and isinstance(field.value, bool)):
            field.convert(shape)
    elif isinstance(shape, dict):
        for key in field.mapping():
            if key in shape:
                check_fields(field[key], shape[key], newer)
            else:
                _refuse_if_mistaken(field[key], key, shape, sum(minor > NEWEST_MINOR for _, minor in newer))
                newer.append((field[key], NEWEST_MINOR + 1))
    elif isinstance(shape, list):
        for item in field:
            check_fields(item, shape[0], newer)
    elif isinstance(shape, MapOf):
        for key in field.mapping():
            check_fields(field[key], shape.values, newer)
    elif isinstance(shape, Since):
        newer.append((field, shape.minor))
        check_fields(field, shape.shape, newer)
    elif isinstance(shape, OneOf):
        check_choice(field, "", *shape.words.split())
    elif shape is Marker.QUANTITY:
        quantity(field)
    elif not isinstance(field.value, str):
        field.convert(int)


def check_choice(field: Field, *choices: str) -> None:
    if (text := field.read(str, "")) not in choices:
        words = ", ".join(filter(None, choices))
        raise field.error(
            f"{text[:40]!r} is not one of {words}." if text else f"this must be given, as one of {words}."
        )


def quantity(field: Field) -> int:
    """In billionths."""
    if isinstance(field.value, bool | dict | list):
        raise field.error("expected a quantity, such as 500m or 2Gi.")
    try:
        value = nanos(field.value)
    except QuantityError as error:
        raise field.error(f"{error}.") from error
    if value < 0:
        raise field.error("a quantity must not be negative.")
    return value


def require(field: Field, *keys: str) -> None:
    for key in keys:
        if field[key].value in (None, "", []):
            raise field[key].error("this field is required.")


def check_range(field: Field, least: int, most: int = 2**31 - 1) -> None:
    if field and not least <= field.value <= most:
        bounds = f"from {least} to {most}" if field.value > most or most < 2**31 - 1 else f"at least {least}"
        raise field.error("this must not be negative." if bounds == "at least 0" else f"this must be {bounds}.")


def check_unique(fields: list[Field]) -> None:
    seen = set()
    for field in filter(lambda each: each.value, fields):
        if field.value in seen:
            raise field.error(f"{field.value[:63]!r} is used twice.")
        seen.add(field.value)


def _refuse_if_mistaken(field: Field, key: str, shape: dict[str, Any], unknown: int) -> None:
    """Kubernetes keeps adding fields, so one that is like none that we know may be new."""
    by_lower = {name.lower(): name for name in shape}
    if similar := get_close_matches(key[:60].lower(), by_lower, 1, 0.82):
        raise field.error(f"unknown field. Did you mean {by_lower[similar[0]]}?")
    if key in _all_names():
        raise field.error("this field does not belong here. Check its indentation.")
    if shape.keys() & _SETTLED:
        raise field.error(f"unknown field. Here there can be {join_and(sorted(shape))}.")
    if unknown >= _MAX_UNKNOWN or not key.isalnum():
        raise field.error("unknown field.")


@cache
def _all_names() -> frozenset[str]:
    def names(shape: Any) -> Iterator[str]:
        if isinstance(shape, dict):
            for name, each in shape.items():
                yield name
                yield from names(each)
        elif isinstance(shape, list):
            yield from names(shape[0])

    return frozenset({"cpu", "memory", *(name for each in OBJECTS.values() for name in names(each))})
