"""A finished pod holds nothing, so it is not among a snapshot's pods. But no new pod can take its name."""

import msgspec

from scheduling.kinds.common.meta import Cached, Identity, Metadata
from scheduling.kinds.common.podspec import Shape

FINISHED_PODS = "finished_pods"  # Their name in a snapshot.


class FinishedPod(Cached, frozen=True):
    ending: str  # As a `Controller` has it.


class _Status(Shape, frozen=True):
    phase: str


class _Schema(Shape, frozen=True):
    status: _Status


_BY_PHASE = {"Succeeded": FinishedPod("completed"), "Failed": FinishedPod("failed")}


def finished_pod(identity: Identity, raw: msgspec.Raw) -> FinishedPod | None:
    """For a pod that its kind leaves out. Nobody applies one that has an owner, so those are not kept."""
    if isinstance(identity, Metadata) and not identity.owner_references:
        return _BY_PHASE[msgspec.json.decode(raw, type=_Schema).status.phase]
    return None
