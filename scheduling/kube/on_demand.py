"""Decides when and how far to read the kinds that depend on others, such as Events on what is stuck."""

import math
import re
import time
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from scheduling.kinds.common.kind import Kind
from scheduling.kube.reflector import Reflector

# In probe intervals. Most waits end by themselves at once, and each new list makes the server scan all its Events.
_START_AFTER = 1 / 3
_STOP_AFTER = 4
_LABEL_VALUE = re.compile(r"[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?", re.ASCII)


def needed_since(kind: Kind[Any], reflectors: Mapping[str, Reflector]) -> float:
    """On the monotonic clock, for the first of the objects that this kind explains. Infinite if none needs it."""
    explained = (reflectors[name] for name in kind.explains if name in reflectors)
    return min((each.store.since(kind.when) for each in explained if not each.problem), default=math.inf)


def is_needed(kind: Kind[Any], reflectors: Mapping[str, Reflector]) -> bool:
    return not kind.explains or needed_since(kind, reflectors) < math.inf


def narrowed(kind: Kind[Any], reflectors: Mapping[str, Reflector]) -> Kind[Any] | None:
    """With the selector for the objects that other kinds select. None if they select none."""
    if not kind.selected_by:
        return kind
    stores = [reflectors[name].store for name in kind.selected_by if name in reflectors]
    selected = {value for store in stores for each in store.contents().objects.values() for value in each.selects}
    values = ",".join(sorted(filter(_LABEL_VALUE.fullmatch, selected)))
    return replace(kind, label_selector=f"{kind.selected_label} in ({values})") if values else None


class Demand:
    def __init__(self) -> None:
        self._needed_until: dict[str, float] = {}

    def among(
        self, kinds: Iterable[Kind[Any]], reflectors: Mapping[str, Reflector], probe_seconds: float
    ) -> list[Kind[Any]]:
        """The kinds that should have a reflector now."""
        now, wanted = time.monotonic(), []
        for kind in filter(None, (narrowed(each, reflectors) for each in kinds)):
            if kind.explains and now - needed_since(kind, reflectors) >= _START_AFTER * probe_seconds:
                self._needed_until[kind.name] = now + _STOP_AFTER * probe_seconds
            if not kind.explains or now < self._needed_until.get(kind.name, -math.inf):
                wanted.append(kind)
        return wanted
