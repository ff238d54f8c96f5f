"""What will happen, in words: said before a person acts, and beside each finding."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from dashboard.services.rights import lacking_to_delete, lacking_to_taint
from scheduling.models import Action, Cluster, Finding, Member, Mode, Override, Policy
from scheduling.rules import taints
from scheduling.rules.hubs import TAINT_KEY
from scheduling.rules.objects import Taint
from scheduling.rules.orphans import ANNOTATED
from scheduling.rules.readiness import State
from scheduling.rules.words import some

_ADVICE = {
    "missing_claim": "Create the claim, restore it from a backup, or delete the workload that needs it.",
    "node_gone": "Its controller removes it within a minute or so. If it stays, check that the controller is running.",
    "stuck_terminating": "Check the node's kubelet and the pod's finalizers. Forcing it could run the pod twice.",
    "unbound_claim": "Delete the pod so that its controller makes a new one, or restart koord-scheduler.",
    "bad_claim": "Find out what wrote the annotation, and recreate the pod.",
    "drift": "Koordinator usually corrects this within moments. If it lasts, restart koord-scheduler.",
    "overdue": "Release the reservation. Pods that use it keep running.",
    "unreadable": "Correct the object with kubectl. Until then the figures leave it out.",
    "ambiguous_member": "Link the member to the right cluster under Settings.",
}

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


@dataclass(frozen=True, slots=True)
class Plan:
    sentence: str  # What will happen, or why nothing will.
    advice: str  # What a person can do.
    at: datetime | None = None  # When cleanup deletes it.


def protections_in_force() -> list[Override]:
    return list(Override.objects.in_force().filter(kind=Override.Kind.PROTECT).select_related("cluster"))


def protection_of(cluster: Cluster, namespace: str, name: str, protections: Iterable[Override]) -> Override | None:
    """As at the gate, one that was placed on any context of the cluster counts."""
    for override in protections:
        same = override.cluster_id == cluster.pk or (cluster.uid and override.cluster.uid == cluster.uid)
        if same and override.protects(namespace, name):
            return override
    return None


def protected_by(override: Override) -> str:
    return f"Nothing will be deleted: {override.actor} protected it ({override.reason})."


def finding_plan(finding: Finding, policy: Policy, protections: Iterable[Override]) -> Plan:
    """`protections` come from `protections_in_force`. The finding needs its cluster loaded."""
    cluster, advice = finding.cluster, _ADVICE[finding.kind]
    if not finding.deletable:
        return Plan("Schedwatch only reports this, and leaves the cure to you.", advice)
    if finding.protected:
        return Plan(f"Nothing will be deleted. {ANNOTATED}", advice)
    if override := protection_of(cluster, finding.namespace, finding.name, protections):
        return Plan(protected_by(override), advice)
    if finding.subject != "pod":
        return Plan("Reservations are only released on request.", advice)
    if cluster.cleanup_mode != Mode.ENFORCE:
        return Plan(f"Nothing is deleted automatically: cleanup is in {cluster.cleanup_mode} mode.", advice)
    if policy.paused:
        return Plan("Nothing will be deleted while writes are paused.", advice)
    if cluster.claims_watched_since is None or not cluster.was_judged_lately(policy):
        return Plan("Nothing will be deleted while we cannot see the cluster's pods and claims.", advice)
    if finding.held_back:
        return Plan(f"Held back, and tried again from time to time. {finding.held_back}", advice)
    sentence = "The pod will be deleted, and its StatefulSet will make it again with a new, empty volume."
    return Plan(sentence, advice, finding.cleanup_due_at(policy))


def override_outlook(cluster: Cluster, kind: str, policy: Policy) -> list[str]:
    """What placing this kind of override on the cluster will cause."""
    if kind == Override.Kind.PROTECT:
        return ["Nothing that it covers will be deleted, automatically or on request, until it ends."]
    if kind == Override.Kind.SILENCE:
        return [f"No alert about {cluster} will be sent until it ends. Taints and cleanup go on."]
    hold_on = kind == Override.Kind.TAINT
    lines = [
        f"Pipelines will be told that {cluster} does not accept work, whatever its state."
        if hold_on
        else f"Pipelines will be told that {cluster} accepts work, even while it is not ready."
    ]
    members = list(cluster.memberships.all())
    if not members:
        return [*lines, "It belongs to no hub, so no taint is written anywhere."]
    if blocked := obstacle(cluster, "taint_mode", policy):
        lines.append(blocked)
    for member in members:
        hub = f"the {member.hub_flavor.title} hub {member.hub}"
        if not blocked:
            lines += lacking_to_taint(member)
        if not blocked and hold_on:
            lines.append(f"The taint {TAINT_KEY}:{member.effect} goes on at {hub}. {member.effect_meaning}")
        elif not blocked:
            lines.append(f"Our taint comes off at {hub}, and stays off.")
        if not hold_on and (blocking := blocking_taints(member)):
            lines.append(f"Work will still be kept away by {some(blocking)} at {hub}, which is not ours to lift.")
    return lines


def ending_outlook(override: Override, policy: Policy) -> list[str]:
    """What ending the override now will cause."""
    cluster = override.cluster
    if not override.active:
        return ["It is already over, so nothing changes."]
    if override.kind == Override.Kind.PROTECT:
        at_once = " Orphans that are due are deleted at once." * (cluster.cleanup_mode == Mode.ENFORCE)
        return [f"What it covers can be deleted again, unless something else protects it.{at_once}"]
    if override.kind == Override.Kind.SILENCE:
        return [f"Alerts about {cluster} will be sent again."]
    verdict = "call for its taint, so it will not accept work" if cluster.taint_due_since else "call for no taint"
    lines = [f"The rules decide for {cluster} again. Right now they {verdict}."]
    members = list(cluster.memberships.all())
    if not members:
        return lines
    state = State(cluster.judged_state) if cluster.was_judged_lately(policy) else State.UNKNOWN
    wanted = taints.wanted(cluster.taint_clock, state, hold=None)
    if blocked := obstacle(cluster, "taint_mode", policy):
        lines.append(blocked)
    elif state is State.UNKNOWN:
        lines.append("Its state is unknown, so the taint stays as it is at the hub until we can tell.")
    elif wanted is None and any(member.tainted for member in members):
        lines.append("The taint stays on at the hub until the cluster is well.")
    elif wanted:
        lines += dict.fromkeys(line for member in members for line in kept_off(cluster, member, policy))
    return lines


def kept_off(cluster: Cluster, member: Member, policy: Policy) -> list[str]:
    """Why a taint that only the rules call for does not go on this member. Said before a hold ends, and after."""
    if member.tainted:
        return []
    if blocked := obstacle(cluster, "taint_mode", policy):
        return [blocked]
    lines = []
    if cluster.taint_mode == Mode.MANUAL:
        lines.append("The taint does not go on at the hub: in manual mode only a hold puts it there.")
    siblings = list(Member.objects.filter(hub=member.hub_id, flavor=member.flavor).values_list("tainted", flat=True))
    percent = policy.max_tainted_percent
    if cap := taints.held_back(members=len(siblings), tainted=sum(siblings), max_tainted_percent=percent):
        lines.append(f"{'Nor would it in enforce mode' if lines else 'The taint does not go on at the hub yet'}. {cap}")
    return lines


def delete_outlook(cluster: Cluster, kind: str, policy: Policy) -> list[str]:
    if blocked := obstacle(cluster, "cleanup_mode", policy):
        return [blocked]
    lacking = lacking_to_delete(cluster, kind)
    if kind == Action.Kind.DELETE_POD:
        return [
            *lacking,
            "The pod is checked again, live, and deleted only if it is still this very pod and still an orphan.",
            "Its StatefulSet will make it again with a new, empty volume.",
        ]
    return [
        *lacking,
        "The reservation is checked again, live, and deleted only if it has failed, is past due or has lost its node.",
        "Pods that use it keep running.",
    ]


def blocking_taints(member: Member) -> list[str]:
    """Others' taints that keep work off the member."""
    carried = [Taint(**taint) for taint in member.taints]
    return [str(taint) for taint in carried if taint.key != TAINT_KEY and not taint.effect.startswith("Prefer")]


def obstacle(cluster: Cluster, mode_field: str, policy: Policy) -> str:
    """Why nothing will be written even on request, and how to change that. Empty if something will."""
    if getattr(cluster, mode_field) == Mode.OBSERVE:
        return (
            f"Nothing will be written: the {mode_field} of {cluster} is observe. "
            "An admin can set it to manual or enforce under Settings."
        )
    return "Nothing will be written while writes are paused. An operator can resume them." if policy.paused else ""
