"""To Kubernetes a null is an absent field."""

from typing import Any


def without_nulls(value: Any, *, in_lists: bool = True) -> Any:
    """A copy of decoded JSON or YAML without its null fields and, unless `in_lists` is off, its null items."""
    if isinstance(value, dict):
        return {key: without_nulls(each, in_lists=in_lists) for key, each in value.items() if each is not None}
    if isinstance(value, list):
        return [without_nulls(each, in_lists=in_lists) for each in value if each is not None or not in_lists]
    return value
