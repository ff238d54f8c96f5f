"""The cached objects of one kind. An update that changes no cached field is dropped."""

import math
import threading
import time
from dataclasses import dataclass
from typing import Any

from scheduling.kinds.common.meta import Unreadable
from scheduling.kinds.inactive import Inactive
from scheduling.kinds.pod import as_counted_by, decoded_as_not_ready


@dataclass(frozen=True, slots=True)
class Contents:
    objects: dict[str, Any]
    unreadable: tuple[Unreadable, ...]
    inactive: dict[str, Inactive]


_SET_ASIDE = (Unreadable, Inactive)  # They exist, but are not among the objects.
_PROPERTIES = ("stuck", "uses_devices")  # Of cached objects. Other kinds are read only while some object has one.


class Store:
    def __init__(self) -> None:
        self.changes_seen = 0
        self.changes_dropped = 0
        self._lock = threading.Lock()
        self._objects: dict[str, Any] = {}
        self._aside: dict[str, Unreadable | Inactive] = {}
        # For each property, since when each object has had it, on the monotonic clock. The earliest come first.
        self._since: dict[str, dict[str, float]] = {}
        self._contents: Contents | None = None
        self._minor = 0
        self._not_ready: set[str] = set()  # Of pods. It is kept apart, so that probes leave `contents` as it is.

    @property
    def not_ready(self) -> frozenset[str]:
        with self._lock:
            return frozenset(self._not_ready)

    def since(self, name: str) -> float:
        """When the first of the objects with this property got it. Infinite if none has it."""
        with self._lock:
            return next(iter(self._since.get(name, {}).values()), math.inf)

    def shared(self, key: str, item: Any) -> Any:
        """The cached object if it equals this one. A second list then needs little more memory."""
        old = self._objects.get(key)
        return old if old == item and decoded_as_not_ready(old) == decoded_as_not_ready(item) else item

    def replace(self, listed: dict[str, Any]) -> None:
        """Take a whole list. None stands for no object."""
        aside = {key: item for key, item in listed.items() if isinstance(item, _SET_ASIDE)}
        objects = {key: item for key, item in listed.items() if item is not None and key not in aside}
        not_ready = {key for key, item in objects.items() if decoded_as_not_ready(item)}
        with self._lock:
            self._not_ready = not_ready
            if (objects, aside) != (self._objects, self._aside):
                self._objects, self._aside, self._contents = objects, aside, None
                # A list does not say for how long.
                having = (
                    (name, [key for key, item in objects.items() if getattr(item, name, False)]) for name in _PROPERTIES
                )
                self._since = {name: dict.fromkeys(keys, -math.inf) for name, keys in having if keys}

    def apply(self, key: str, item: Any) -> None:
        """Take one change. None removes the object."""
        with self._lock:
            self.changes_seen += 1
            if decoded_as_not_ready(item):
                self._not_ready.add(key)
            else:
                self._not_ready.discard(key)
            if item == self._objects.get(key, self._aside.get(key)):
                self.changes_dropped += 1
                return
            self._contents = None
            for name in _PROPERTIES:
                if getattr(item, name, False):
                    self._since.setdefault(name, {}).setdefault(key, time.monotonic())
                elif name in self._since:
                    self._since[name].pop(key, None)
            self._aside.pop(key, None)
            if item is None or isinstance(item, _SET_ASIDE):
                self._objects.pop(key, None)
            if item is not None:
                (self._aside if isinstance(item, _SET_ASIDE) else self._objects)[key] = item

    def contents(self, minor: int = 0) -> Contents:
        """A copy that no thread changes. It is the same object for as long as nothing that matters has changed.

        For pods, give the server's minor version, which decides how their requests are counted.
        """
        with self._lock:
            if self._contents is None or minor != self._minor:
                objects = self._objects | as_counted_by(minor, self._objects)
                unreadable = tuple(each for each in self._aside.values() if isinstance(each, Unreadable))
                inactive = {key: each for key, each in self._aside.items() if isinstance(each, Inactive)}
                self._contents, self._minor = Contents(objects, unreadable, inactive), minor
            return self._contents
