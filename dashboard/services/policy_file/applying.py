"""Compares a policy file with the stored policy, and applies it."""

from dataclasses import replace

from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils import timezone

from dashboard.services.policy_file.diff import Diff, Plan
from dashboard.services.policy_file.document import Document
from dashboard.services.policy_file.reading import read_policy
from dashboard.services.policy_file.values import PolicyError
from dashboard.services.settings import record_pause, review_access
from scheduling.groups import lock_clusters, store_assignment
from scheduling.models import Change, Cluster, Policy, PolicyDiff, Route, Window
from scheduling.tasks import poll_soon
from scheduling.windows import plan_windows


def diff_policy(data: bytes, *, keep_pause: bool = False) -> Diff:
    return Plan(Policy.current(), _read(data, keep_pause)).diff()


def apply_policy(data: bytes, *, actor: str, reason: str = "", digest: str | None = None) -> Diff:
    diff = store_policy(data, actor=actor, reason=reason, digest=digest)
    if diff.changed:
        poll_soon(*Cluster.objects.only("pk"))
    return diff


def store_policy(
    data: bytes, *, actor: str, reason: str = "", digest: str | None = None, keep_pause: bool = False
) -> Diff:
    """Apply all of it or nothing, without notifying the workers. This is for commands, which never use the broker."""
    wanted = _read(data, keep_pause)
    with transaction.atomic():
        stored = Policy.locked()
        lock_clusters()
        plan = Plan(stored, wanted)
        diff = plan.diff()
        if not diff.changed:
            return diff
        if digest is not None and digest != diff.digest:
            raise ValidationError({"digest": "The changes are no longer those that were shown. Look at them again."})
        _store(plan, actor, reason)
        event = Change.record(actor=actor, kind="policy", summary=f"Applied a file. {diff.summary}", reason=reason)
        PolicyDiff.objects.create(event=event, text=str(diff))
    review_access(list(Cluster.objects.filter(name__in=diff.begin_writing).values_list("pk", flat=True)))
    return diff


def _read(data: bytes, keep_pause: bool) -> Document:
    try:
        document = read_policy(data)
    except PolicyError as error:
        raise ValidationError({"file": str(error)}) from None
    if keep_pause and not document.defaults.get("paused"):
        return replace(document, defaults={name: each for name, each in document.defaults.items() if name != "paused"})
    return document


def _store(plan: Plan, actor: str, reason: str) -> None:
    plan.new.save()
    if plan.new.paused != plan.old.paused:
        record_pause(plan.new.paused, actor=actor, reason=reason)
    for old, new in plan.assignments:
        store_assignment(old, new, actor=actor, reason=f"A policy file was applied. {reason}".strip())
    Window.objects.all().delete()
    Window.objects.bulk_create(Window(**each) for each in plan.after.windows)
    Route.objects.all().delete()
    Route.objects.bulk_create(Route(**each) for each in plan.after.routes)
    plan_windows(timezone.now(), released=plan.with_other_windows())
