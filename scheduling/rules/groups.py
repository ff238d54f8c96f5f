"""Which group a cluster is in, and how its modes follow that group."""

from collections.abc import Collection, Iterable, Mapping, Set
from enum import StrEnum
from fnmatch import fnmatchcase
from operator import gt, lt
from typing import NamedTuple

from msgspec import Struct

MODE_FIELDS = ("taint_mode", "cleanup_mode")
OBSERVE = "observe"
_RANKS = {OBSERVE: 0, "manual": 1, "enforce": 2}


# For each mode, the thresholds that can bring on its automatic writes, and the comparison of new to old that does.
_WRITES_SOONER = {
    "taint_mode": {"min_ready_percent": gt, "stalled_after_seconds": lt, "taint_after_seconds": lt},
    "cleanup_mode": {"cleanup_after_seconds": lt, "max_deletes_per_hour": gt},
}


class Source(StrEnum):
    """Where a cluster's threshold or mode comes from."""

    DEFAULT = "default"
    GROUP = "group"
    CLUSTER = "cluster"


class Match(Struct, frozen=True, omit_defaults=True):
    names: tuple[str, ...] = ()  # Names or patterns. One must fit one of the cluster's contexts.
    labels: dict[str, str] = {}  # All must hold.

    def fits_names(self, names: Collection[str]) -> bool:
        return not self.names or any(name == each or fnmatchcase(name, each) for each in self.names for name in names)


class Group(Struct, frozen=True, omit_defaults=True):
    name: str
    match: Match = Match()
    policy: dict[str, int] = {}
    modes: dict[str, str] = {}


NO_GROUP = Group("")


def group_of(groups: Iterable[Group], names: Collection[str], labels: Mapping[str, str]) -> Group:
    """The first that matches."""
    matching = (each for each in groups if each.match.labels.items() <= labels.items() and each.match.fits_names(names))
    return next(matching, NO_GROUP)


def labels_could_lower(groups: Iterable[Group], group: Group, names: Collection[str]) -> bool:
    """Whether labels that we have not read yet could put the cluster in an earlier group that allows less."""
    for earlier in groups:
        if earlier.name == group.name:
            break
        lower = any(allows_more(mode, earlier.modes.get(field, OBSERVE)) for field, mode in group.modes.items())
        if lower and earlier.match.fits_names(names):
            return True
    return False


def changed_labels(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    keys = sorted(key for key in {*old, *new} if old.get(key) != new.get(key))
    return [f"{key} from {old.get(key, 'none') or repr('')} to {new.get(key, 'none') or repr('')}" for key in keys]


def format_labels(labels: Mapping[str, str]) -> str:
    return ", ".join(f"{key}={value}" for key, value in sorted(labels.items()))


def allows_more(mode: str, than: str) -> bool:
    return _RANKS[mode] > _RANKS[than]


class Terms(NamedTuple):
    """What a group gives besides modes."""

    thresholds: Mapping[str, int]
    windows: Set[tuple[str, str]]  # Each window's name, with each kind of override that it places.


def writes_more(field: str, mode: str, old: Terms, new: Terms) -> list[str]:
    """The differences that could cause a write in this mode, where the old terms would cause none."""
    if mode == OBSERVE:
        return []
    found = [
        f"{name} from {old.thresholds[name]} to {new.thresholds[name]}"
        for name, sooner in _WRITES_SOONER[field].items()
        if sooner(new.thresholds[name], old.thresholds[name]) and (mode == "enforce" or name == "max_deletes_per_hour")
    ]
    holding_back, causing = ("untaint", ("taint", "untaint")) if field == "taint_mode" else ("protect", ())
    found += [f"losing the window {name}" for name, kind in sorted(old.windows - new.windows) if kind == holding_back]
    return found + [f"the window {name}" for name, kind in sorted(new.windows - old.windows) if kind in causing]


def follow_group(
    mode: str, source: Source, given: str | None, *, may_rise: bool, newly_applied: bool = False
) -> tuple[str, Source]:
    """A mode and its source, for a cluster whose group gives `given`. A mode drops at once, but rises only if it may.

    A cluster's own mode wins, except that a `newly_applied` one replaces an own mode that allows as much or more.
    """
    if source is Source.CLUSTER and not (newly_applied and given and not allows_more(given, mode)):
        return mode, source
    wanted = given or OBSERVE
    if allows_more(wanted, mode) and not may_rise:
        return mode, source
    return wanted, Source.GROUP if given else Source.DEFAULT


def source_when_set(mode: str, given: str | None) -> Source:
    """An admin who picks the mode that the group gives lets the cluster follow its group."""
    if mode != (given or OBSERVE):
        return Source.CLUSTER
    return Source.GROUP if given else Source.DEFAULT
