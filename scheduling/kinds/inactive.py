"""A finished pod, or a workload that is being deleted. It is not among its kind's objects, but its name is taken."""

import re
from typing import Any

import msgspec

from scheduling.kinds.common.kind import Kind
from scheduling.kinds.common.meta import Cached, Identity, Metadata
from scheduling.kinds.common.podspec import Shape
from scheduling.kinds.pod import PODS


class Inactive(Cached, frozen=True):
    ending: str = ""  # As a `Controller` has it. Empty if it is being deleted.


class _Status(Shape, frozen=True):
    phase: str


class _PodSchema(Shape, frozen=True):
    status: _Status


DELETING = Inactive()
_BY_PHASE = {"Succeeded": Inactive("completed"), "Failed": Inactive("failed")}


def as_inactive(kind: Kind[Any], identity: Identity, raw: msgspec.Raw) -> Inactive | None:
    """For an object that its kind leaves out. Nobody applies one that has an owner, so few of those are kept."""
    if not isinstance(identity, Metadata):
        return None
    if identity.owner_references and not (kind is PODS and _may_block_a_stateful_set(identity)):
        return None
    if identity.deletion_timestamp:
        return DELETING
    return _BY_PHASE[msgspec.json.decode(raw, type=_PodSchema).status.phase] if kind is PODS else None


def _may_block_a_stateful_set(pod: Metadata) -> bool:
    """Whether its name ends as if in an ordinal. A StatefulSet deletes its own pods once they have finished."""
    return bool(re.search(r"-\d{1,4}$", pod.name)) and all(each.kind != "StatefulSet" for each in pod.owner_references)


def inactive_name(kind_name: str) -> str:
    """Under which a snapshot has those of one kind."""
    return f"inactive_{kind_name}"
