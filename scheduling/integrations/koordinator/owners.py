"""Which reservations a pod owns, by their `spec.owners`."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

import msgspec

from scheduling.integrations.koordinator.reservation import Reservation
from scheduling.kinds.common.podspec import LabelSelector, Shape
from scheduling.rules.selectors import flattened, matches
from scheduling.simulator.podset import PodSet
from scheduling.simulator.state.nodesets import NodeSet, union

_IndexKey = str | tuple[str, str] | None  # A name or uid, a label, or nothing.


class _Reference(Shape, frozen=True):
    kind: str = ""
    namespace: str = ""
    name: str = ""
    uid: str = ""


class _Entry(Shape, frozen=True):
    """A pod must meet every part of an entry, and any one entry."""

    object: _Reference | None = None
    controller: _Reference | None = None
    label_selector: LabelSelector | None = None


class Owners:
    def __init__(self, reservations: Iterable[Reservation | None]) -> None:
        """One reservation, or none, for each position."""
        # Many reservations often share one entry.
        self._entries: defaultdict[_IndexKey, dict[bytes, tuple[_Entry, NodeSet]]] = defaultdict(dict)
        for position, reservation in enumerate(reservations):
            for raw in reservation.may_claim if reservation else ():
                with suppress(msgspec.ValidationError):  # Koordinator ignores an entry it cannot parse.
                    entry = msgspec.convert(raw, _Entry)
                    indexed, text = self._entries[_index_key(entry)], msgspec.json.encode(entry)
                    indexed[text] = entry, indexed.get(text, (entry, 0))[1] | 1 << position

    def owned_by(self, pod_set: PodSet) -> NodeSet:
        pod = _Reference("Pod", pod_set.namespace, pod_set.pod_name, pod_set.pod_uid)
        owner = pod_set.owner
        controller = _Reference(owner.kind, pod_set.namespace, owner.name, owner.uid) if owner else None
        keys = {None, pod.name, pod.uid, *((owner.name, owner.uid) if owner else ()), *pod_set.labels.items()}
        return union(
            nodes
            for key in keys
            for entry, nodes in self._entries.get(key, {}).values()
            if _refers(entry.object, pod)
            and _refers(entry.controller, controller)
            and (entry.label_selector is None or matches(flattened(entry.label_selector), pod_set.labels))
        )


def _index_key(entry: _Entry) -> _IndexKey:
    """One thing that every pod which meets the entry has, so that no pod is compared with thousands of entries."""
    for reference in (entry.object, entry.controller):
        if reference and (reference.name or reference.uid):
            return reference.name or reference.uid
    labels = entry.label_selector.match_labels if entry.label_selector else None
    return next(iter(labels.items())) if labels else None


def _refers(wanted: _Reference | None, actual: _Reference | None) -> bool:
    if wanted is None or actual is None:
        return wanted is None
    pairs = zip(msgspec.structs.astuple(wanted), msgspec.structs.astuple(actual), strict=True)
    return all(want in ("", have) for want, have in pairs)
