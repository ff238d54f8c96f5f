"""The objects of a manifest that fit does not place, and whether one looks as if it makes pods."""

import re
from dataclasses import dataclass, field

from scheduling.rules.checkpoints import checkpoint
from scheduling.rules.text import join_and

MAX_NAMED = 20

# As operators name them. A maximum asks for no pod.
_COUNT = re.compile(r"(?!max)\w{0,40}(?:replicas|replicacount|instances)|count|members|size", re.IGNORECASE)


def has_containers(value: object) -> bool:
    if isinstance(value, dict):
        return isinstance(value.get("containers"), list) or any(map(has_containers, value.values()))
    return isinstance(value, list) and any(map(has_containers, value))


def seems_to_make_pods(value: object) -> bool:
    """Whether it holds resource requests, a pod template, or a count of replicas or instances."""
    checkpoint()
    if isinstance(value, dict):
        return any(_is_a_sign(key, each) or seems_to_make_pods(each) for key, each in value.items())
    return isinstance(value, list) and any(map(seems_to_make_pods, value))


def _is_a_sign(key: str, value: object) -> bool:
    if isinstance(value, dict):
        if key.lower().endswith("resources"):
            return bool(value.keys() & {"requests", "limits", "cpu", "memory"})
        return key in ("podTemplate", "podSpec") or (key == "requests" and bool(value.keys() & {"cpu", "memory"}))
    if isinstance(value, list):
        return bool(value) and key in ("containers", "instances")
    is_count = type(value) is int or (isinstance(value, str) and value.isdecimal())
    return is_count and value not in (0, "0") and bool(_COUNT.fullmatch(key))


@dataclass(slots=True)
class Titles:
    """The first few of any number of objects."""

    named: list[str] = field(default_factory=list)
    more: int = 0

    def add(self, title: str) -> None:
        if len(self.named) < MAX_NAMED:
            self.named.append(title)
        else:
            self.more += 1

    def parts(self) -> tuple[str, ...]:
        return (*self.named, f"{self.more:,} more") if self.more else tuple(self.named)

    def sentence(self, opening: str) -> list[str]:
        return [f"{opening}: {join_and(self.parts())}."] if self.named else []
