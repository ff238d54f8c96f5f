"""Why a hub has found no member for a workload, and whether our own taint is the reason."""

from collections.abc import Collection, Iterable

from msgspec.structs import replace

from scheduling.integrations.hubs.karmada import KARMADA
from scheduling.integrations.hubs.ocm import OCM
from scheduling.integrations.hubs.placements import BINDING_KINDS, PLACEMENT_KINDS, PLACEMENTS, Failure, Placement
from scheduling.kinds.common.snapshot import Snapshot
from scheduling.kinds.member import TAINT_KEY, Member
from scheduling.rules.selectors import flattened, matches, tolerated
from scheduling.rules.text import first_few
from scheduling.simulator.pending_groups import capped, group_key
from scheduling.simulator.results import Cause, PendingGroup, Progress, Stage, Workload

_OCM_BLOCKING_EFFECTS = ("NoSelect", "NoSelectIfNew")
_SETS_UNREAD = "We check its label selectors and tolerations, but not its cluster sets, claim selectors or CEL rules."


def explain_not_placed(snapshot: Snapshot) -> list[PendingGroup] | None:
    """None while we cannot tell."""
    if None in map(snapshot.of, PLACEMENT_KINDS):
        return None
    karmada, ocm = ((snapshot.of(hub.members) or {}).values() for hub in (KARMADA, OCM))
    groups = [
        _of_binding(each, each.failure, kind.plural, karmada)
        for kind in BINDING_KINDS
        for each in (snapshot.of(kind) or {}).values()
        if each.failure
    ]
    placements = (snapshot.of(PLACEMENTS) or {}).values()
    groups += [_of_placement(each, each.failure, ocm) for each in placements if each.failure]
    return capped(groups)


def placement_progress(workloads: Collection[Workload], snapshot: Snapshot) -> dict[Workload, Progress]:
    known = {
        (each.namespace, each.workload): Progress.PLACED if each.placed else Progress.STARTING
        for kind in PLACEMENT_KINDS
        for each in (snapshot.of(kind) or {}).values()
    }
    return {each: known.get(each, Progress.GONE) for each in workloads}


def _group(placement: Placement, failure: Failure, plural: str, sentence: str) -> PendingGroup:
    in_namespace = placement.namespace and f" -n {placement.namespace}"
    return PendingGroup(
        key=group_key((plural, placement.namespace, placement.name)),
        namespace=placement.namespace,
        name=placement.workload,
        stage=Stage.NOT_PLACED,
        cause=Cause.PLACEMENT,
        sentence=sentence,
        count=failure.missing,
        oldest=failure.since,
        message=failure.message,
        command=f"kubectl describe {plural} {placement.name}{in_namespace}",
    )


def _of_binding(binding: Placement, failure: Failure, plural: str, members: Iterable[Member]) -> PendingGroup:
    sentence = "Karmada finds no member for it." if failure.reason == "NoClusterFit" else "Karmada cannot place it."
    # The message outlives the taint until Karmada tries again.
    tainted = [each.name for each in members if each.tainted]
    if tainted and f"untolerated taint {{{TAINT_KEY}=" in failure.message:
        sentence += f" It does not tolerate our taint, which is on {first_few(tainted)}."
    return _group(binding, failure, plural, sentence)


def _of_placement(placement: Placement, failure: Failure, members: Iterable[Member]) -> PendingGroup:
    group = _group(placement, failure, PLACEMENTS.plural, "Open Cluster Management finds no member for it.")
    ours = [each.name for each in members if each.tainted and _only_our_taint_blocks(failure, each)]
    if not ours or failure.reason != "NoManagedClusterMatched":
        return group
    sentence = f"{group.sentence} Our taint keeps it off {first_few(ours)}, which its labels select."
    return replace(group, sentence=sentence, unknown=(_SETS_UNREAD,))


def _only_our_taint_blocks(failure: Failure, member: Member) -> bool:
    blocking = {
        taint.key
        for taint in member.taints
        if taint.effect in _OCM_BLOCKING_EFFECTS and not tolerated(taint, failure.tolerations)
    }
    selected = not failure.selectors or any(matches(flattened(each), member.labels) for each in failure.selectors)
    return selected and blocking == {TAINT_KEY}
