"""To Kubernetes a null is an absent field."""

from typing import Any

import msgspec


def without_nulls(value: Any, *, in_lists: bool = True) -> Any:
    """A copy of decoded JSON or YAML without its null fields and, unless `in_lists` is off, its null items."""
    if isinstance(value, dict):
        return {key: without_nulls(each, in_lists=in_lists) for key, each in value.items() if each is not None}
    if isinstance(value, list):
        return [without_nulls(each, in_lists=in_lists) for each in value if each is not None or not in_lists]
    return value


def json_without_nulls(raw: msgspec.Raw) -> msgspec.Raw:
    """The result is JSON again, since a schema may keep a part as raw JSON."""
    return msgspec.Raw(msgspec.json.encode(without_nulls(msgspec.json.decode(raw))))
