"""Checks the size of YAML before anything is built from it: deep nesting overflows the stack, and aliases multiply."""

from enum import Enum, auto
from typing import Any

import yaml


class Excess(Enum):
    DEPTH = auto()
    VALUES = auto()
    CIRCULAR_ALIAS = auto()
    UNDEFINED_ALIAS = auto()


class YamlLimitError(Exception):
    """It has no message, since only the caller knows whether the text may be quoted."""

    def __init__(self, excess: Excess, event: Any) -> None:
        self.excess = excess
        self.mark = event.start_mark


def check_yaml_limits(data: bytes, *, max_depth: int, max_values: int) -> None:
    """Depth and values are counted with aliases expanded. It reads the stream of events, which costs no memory."""
    values = 0
    anchored: dict[str | None, tuple[int, int]] = {}  # How many values each anchor stands for, and how deep they go.
    opened: list[tuple[str | None, int]] = []
    deepest = [0]
    for event in yaml.parse(data, yaml.CSafeLoader):
        if isinstance(event, yaml.ScalarEvent):
            values += 1
            anchored[event.anchor] = (1, 0)
        elif isinstance(event, yaml.CollectionStartEvent):
            anchored.pop(event.anchor, None)
            opened.append((event.anchor, values))
            deepest.append(len(opened))
            values += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            (anchor, before), depth = opened.pop(), deepest.pop()
            anchored[anchor] = (values - before, depth - len(opened))
            deepest[-1] = max(deepest[-1], depth)
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchored:
                circular = any(anchor == event.anchor for anchor, _ in opened)
                raise YamlLimitError(Excess.CIRCULAR_ALIAS if circular else Excess.UNDEFINED_ALIAS, event)
            size, depth = anchored[event.anchor]
            values, deepest[-1] = values + size, max(deepest[-1], len(opened) + depth)
        if deepest[-1] > max_depth:
            raise YamlLimitError(Excess.DEPTH, event)
        if values > max_values:
            raise YamlLimitError(Excess.VALUES, event)
