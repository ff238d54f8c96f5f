"""Changes the fields of a row, and words the change for the history."""

from collections.abc import Mapping
from typing import Any


def assign(row: object, changes: Mapping[str, Any]) -> dict[str, Any]:
    """Set the fields, and return the old values of those that differ."""
    before = {field: getattr(row, field) for field, value in changes.items() if getattr(row, field) != value}
    for field in before:
        setattr(row, field, changes[field])
    return before


def summarize(row: object, before: Mapping[str, Any]) -> str:
    def shown(value: object) -> object:
        return "the default" if value in (None, "") else value

    return (
        ", ".join(f"{field} from {shown(old)} to {shown(getattr(row, field))}" for field, old in before.items()) + "."
    )
