"""The delete protocol. Each check reads the API server itself, and any objection ends the attempt."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from django.utils import timezone

from scheduling.gate.gate import Skip
from scheduling.gate.guards import DeleteGuards
from scheduling.installed import MEMBER_KINDS, RESERVATIONS
from scheduling.kinds.common.kind import Kind
from scheduling.kinds.node import NODES
from scheduling.kinds.persistent_volume import VOLUMES, Volume
from scheduling.kinds.persistent_volume_claim import CLAIMS
from scheduling.kinds.pod import PODS, Pod
from scheduling.kinds.stateful_set import STATEFULSETS
from scheduling.kube import live
from scheduling.kube.client import Client
from scheduling.kube.errors import Refused
from scheduling.kube.listing import parsed, storable
from scheduling.models import SYSTEM_ACTOR, Action, Cluster, Outcome, Policy
from scheduling.rules import orphans
from scheduling.rules.action_kinds import ACTION_KINDS, DELETE_POD
from scheduling.rules.decision import Write
from scheduling.rules.reasons import Code, Objection
from scheduling.rules.redact import redacted
from scheduling.rules.text import first_few

Volumes = Callable[[], list[Volume]]


def new_delete(
    cluster: Cluster, kind: str, namespace: str, name: str, uid: str, *, motive: str, actor: str = SYSTEM_ACTOR
) -> Action:
    return Action(
        category=Action.Category.ACTION,
        outcome=Outcome.PENDING,
        kind=kind,
        cluster=cluster,
        target=cluster,
        namespace=namespace,
        name=name,
        uid=uid,
        actor=actor,
        summary=f"Delete {ACTION_KINDS[kind].subject} {'/'.join(filter(None, (namespace, name)))}.",
        motive=motive,
        reason=motive,
        cause=f"{kind} {uid}" if actor == SYSTEM_ACTOR else "",
    )


def accepted(action: Action) -> list[Code]:
    """While a person's request waits, its code says what they had been warned of."""
    return [Code.NEW_REVISION] if action.code == Code.NEW_REVISION else []


@dataclass(slots=True)
class Delete:
    action: Action
    volumes: Volumes
    seen: live.FetchedObject | None = None
    objections: list[Objection] | None = None  # From the live checks, once the gate has decided.

    def check_live(self, client: Client) -> list[Objection]:
        action = self.action
        if action.action_kind is DELETE_POD:
            self.seen, revision = _orphan(client, action, self.volumes)
        else:
            self.seen, revision = _spent_reservation(client, action), None
        action.manifest = redacted(parsed(storable(self.seen.raw), live.Json))
        return list(filter(None, (revision, _finalizer(self.seen))))

    def describe(self, policy: Policy, objections: list[Objection]) -> Write:
        action, self.objections = self.action, objections
        return DeleteGuards([action.target_id], policy, excluding=action.pk).write(
            action.target_id,
            action.action_kind,
            action.namespace,
            action.name,
            requested=not action.automatic,
            objections=objections,
            accepted=accepted(action),
        )

    def write(self, client: Client) -> None:
        assert self.seen is not None
        try:
            live.delete(client, resource_of(self.action), self.seen)
        except Refused as error:
            if error.status == 409:
                kept = "It changed between the check and the delete, so the API server kept it."
                raise Skip(Code.CHANGED, kept) from error
            if live.is_not_found(error):
                raise Skip(Code.GONE, "It was gone by the time the request arrived.") from error
            raise


def resource_of(action: Action) -> Kind[Any]:
    deletable: dict[str, Kind[Any]] = {"pod": PODS, "reservation": RESERVATIONS.kind}
    return deletable.get(action.action_kind.subject) or MEMBER_KINDS[action.flavor]


def list_volumes(client: Client) -> list[Volume]:
    return [each.value for each in live.every(client, VOLUMES)]


def _skip_if(objection: Objection | None) -> None:
    if objection:
        raise Skip(objection.code, objection.message)


def _finalizer(seen: live.FetchedObject) -> Objection | None:
    if finalizers := seen.json["metadata"].get("finalizers"):
        message = f"Once deleted, it stays terminating until its finalizer {first_few(finalizers)} is removed."
        return Objection(Code.FINALIZER, message)
    return None


def _orphan(client: Client, action: Action, volumes: Volumes) -> tuple[live.FetchedObject, Objection | None]:
    """The pod, and whether it would come back on another revision."""
    pod: Pod = _unscheduled_pod(client, action).value
    _skip_if(orphans.repair_objection(pod, ()))
    owner = live.get(client, STATEFULSETS, pod.namespace, pod.owner.name if pod.owner else "")
    _skip_if(orphans.set_objection(pod, owner.value if owner else None))
    assert owner is not None
    for name in orphans.pods_ahead(pod, owner.value):
        ahead = live.get(client, PODS, pod.namespace, name)
        if ahead is None or not ahead.ready:
            waits = f"Its StatefulSet waits for {name} to be Ready, so the pod would not come back."
            raise Skip(Code.WAITS_FOR_ORDINAL, waits)

    # Before the claims, so that one which is restored while we list volumes is seen.
    awaited = {volume.claim: volume.name for volume in volumes()}
    claims = {name: live.get(client, CLAIMS, pod.namespace, name) for name in orphans.claim_names(pod)}
    missing = [name for name, claim in claims.items() if claim is None]
    if not missing:
        raise Skip(Code.CLAIM_EXISTS, f"Its claim {first_few(claims)} exists." if claims else "The pod names no claim.")
    if leaving := [name for name, claim in claims.items() if claim and claim.value.deleting]:
        raise Skip(Code.CLAIM_EXISTS, f"Its claim {first_few(leaving)} is still being deleted.")
    _skip_if(orphans.repair_objection(pod, missing, owner.value.templates))
    for name in missing:
        if volume := awaited.get((pod.namespace, name)):
            kept = f"The PersistentVolume {volume} still names the claim {name}, so its data may be coming back."
            raise Skip(Code.VOLUME_WAITS, kept)

    # Last, so that the version in the preconditions is as new as it can be.
    seen = _unscheduled_pod(client, action)
    if seen.value.owner != pod.owner:
        raise Skip(Code.CHANGED, "The pod's owner changed while it was being checked.")
    return seen, orphans.revision_objection(seen.value, owner.value)


def _unscheduled_pod(client: Client, action: Action) -> live.FetchedObject:
    found = _named(client, action)
    _skip_if(orphans.pod_objection(found.value if found else None, action.uid))
    assert found is not None
    return found


def _spent_reservation(client: Client, action: Action) -> live.FetchedObject:
    found = _named(client, action)
    if found is None:
        raise Skip(Code.GONE, "The reservation is already gone.")
    reservation = found.value
    if reservation.uid != action.uid:
        raise Skip(Code.RECREATED, "The reservation was recreated: this is another one of the same name.")
    if reservation.deleting:
        raise Skip(Code.TERMINATING, "The reservation is already being deleted.")
    _skip_if(orphans.ANNOTATED if reservation.protected else None)
    if RESERVATIONS.overdue(reservation, timezone.now()):
        return found
    if reservation.node and live.get(client, NODES, "", reservation.node) is None:
        return found
    raise Skip(Code.IN_USE, "The reservation has not failed, is not past due and has not lost its node.")


def _named(client: Client, action: Action) -> live.FetchedObject | None:
    found = live.get(client, resource_of(action), action.namespace, action.name)
    if found and not action.uid:
        action.uid = found.identity.uid  # Asked for by name alone: from here on it must stay this object.
    return found
