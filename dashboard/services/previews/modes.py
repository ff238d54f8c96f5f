"""What each mode allows, and what to know before changing it."""

from collections.abc import Iterator, Sequence

from scheduling.gate.preview import missing_right
from scheduling.models import Cluster, Member, Mode, Policy
from scheduling.rules.action_kinds import DELETES, TAINT
from scheduling.rules.groups import NO_GROUP
from scheduling.rules.reasons import Objection
from scheduling.rules.text import first_few

MODE_MEANINGS = {
    "taint_mode": {
        Mode.OBSERVE: "Writes nothing to the hub, and records what it would do.",
        Mode.MANUAL: "Also puts the taint on or takes it off when an operator holds it.",
        Mode.ENFORCE: "Also taints the cluster by itself while it is not ready, and lifts the taint afterwards.",
    },
    "cleanup_mode": {
        Mode.OBSERVE: "Deletes nothing, and records what it would do.",
        Mode.MANUAL: "Also deletes an orphan pod or a dead reservation when an operator asks.",
        Mode.ENFORCE: "Also deletes, by itself, StatefulSet pods whose claim is missing. They get an empty volume.",
    },
}


def missing_permissions(cluster: Cluster) -> list[str]:
    """A sentence for each permission that the cluster's modes need and that we lack."""
    found: list[Objection | None] = []
    if cluster.taint_mode != Mode.OBSERVE:
        members = cluster.memberships.select_related("hub")
        found += [missing_right(each.hub, TAINT.right.format(flavor=each.flavor)) for each in members]
    if cluster.cleanup_mode != Mode.OBSERVE:
        found.append(missing_right(cluster, *(kind.right for kind in DELETES.values())))
    return [each.message for each in found if each]


def describe_following(clusters: Sequence[Cluster], field: str, policy: Policy) -> str:
    """What each cluster gets if it follows its group. Empty if no group of theirs gives this mode."""
    names: dict[str | None, list[str]] = {}
    for each in clusters:
        names.setdefault(policy.groups.get(each.group, NO_GROUP).modes.get(field), []).append(each.name)
    if not any(names):
        return ""
    parts = [f"{mode or Mode.OBSERVE} for {first_few(some)}" for mode, some in names.items()]
    return f"Follows the policy, which now gives {'; '.join(parts)}."


def mode_warnings(clusters: Sequence[Cluster]) -> Iterator[str]:
    tainted = Member.objects.filter(cluster__in=clusters, tainted=True).values_list("cluster__name", flat=True)
    if names := set(tainted):
        yield (
            f"Our taint is on {first_few(names)} now. In observe it stays on after the cluster recovers, and in "
            "manual it does too unless a hold put it there. It then keeps work away until an admin lifts it "
            "under Findings."
        )
