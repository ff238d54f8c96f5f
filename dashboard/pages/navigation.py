"""The top bar. Its groups answer, in turn: what is wrong now, what would fit, and what was done."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from dashboard.pages.links import url


class _Entry(NamedTuple):
    label: str
    name: str  # Of its URL.
    about: str
    also: tuple[str, ...] = ()  # The first parts of the paths of its other pages.


_GROUPS = (
    (
        _Entry("Fleet", "fleet", "Whether each cluster takes work", ("clusters",)),
        _Entry("Pending", "pending", "What waits, and why"),
        _Entry("Queues", "queues", "The quota of batch queues"),
        _Entry("Findings", "findings", "Orphan pods, leaks and other faults"),
    ),
    (
        _Entry("Capacity", "capacity", "Free room, nodes, namespaces and reservations", ("nodes", "reservations")),
        _Entry("Fit", "fit", "Where a workload would run"),
        _Entry("What if", "what_if", "Rehearse a drain or a loss"),
    ),
    (
        _Entry("Overrides", "overrides", "Holds, protections, silences and windows"),
        _Entry("Incidents", "incidents", "Past trouble, availability and alerts", ("alerts",)),
        _Entry("History", "history", "Every action and change"),
        _Entry("Settings", "policy", "Policy, groups, modes and hub links"),
    ),
)


class Badge(NamedTuple):
    number: int = 0
    tone: str = ""


class Section(NamedTuple):
    label: str
    url: str
    about: str
    current: bool
    starts_group: bool
    badge: int
    tone: str


def sections(path: str, badges: Mapping[str, Badge], hidden: Collection[str]) -> list[Section]:
    """A hidden entry still shows on its own page."""
    here = path.strip("/").partition("/")[0]
    shown: list[Section] = []
    for group in _GROUPS:
        for entry in group:
            current = here in (url(entry.name).strip("/"), *entry.also)
            if current or entry.name not in hidden:
                starts_group = bool(shown) and entry is group[0]
                badge = badges.get(entry.name, Badge())
                shown.append(Section(entry.label, url(entry.name), entry.about, current, starts_group, *badge))
    return shown
