"""The operator's actions. Each view shows a confirmation dialog, and then calls a service."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any

from django import forms
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from django.utils import timezone

from dashboard.pages.context import console_of
from dashboard.pages.dialogs import Confirmation, confirm
from dashboard.pages.errors import bad_link
from dashboard.pages.forms import ReasonForm, posted
from dashboard.pages.links import url, what_if_url
from dashboard.services import actions, overrides, settings
from dashboard.services.fit import MAX_PATTERNS
from dashboard.services.limits import MAX_NAME_LENGTH
from dashboard.services.previews.decisions import describe_delete, obstacles
from dashboard.services.previews.overrides import describe_outlook, describe_override_end
from scheduling.gate.preview import preview_delete, preview_lift
from scheduling.kinds.member import TAINT_KEY
from scheduling.models import Cluster, Member, Override
from scheduling.rules.action_kinds import ACTION_KINDS, DELETES, UNTAINT
from scheduling.rules.cron import why_bad_zone
from scheduling.rules.reasons import Code
from scheduling.rules.text import sentence

_MINUTES = {15: "15 minutes", 60: "1 hour", 240: "4 hours", 720: "12 hours", 1440: "1 day", 10080: "1 week"}
_DEFAULT_MINUTES = 60


class OverrideForm(ReasonForm):
    starts_at = forms.DateTimeField(
        label="From",
        required=False,
        widget=forms.DateTimeInput({"type": "datetime-local"}),
        help_text="Leave it empty to start now. The time is in your browser's time zone.",
    )
    zone = forms.CharField(required=False, widget=forms.HiddenInput({"data-browser-zone": True}))
    minutes = forms.TypedChoiceField(
        label="For",
        choices=list(_MINUTES.items()),
        coerce=int,
        initial=_DEFAULT_MINUTES,
        help_text="Then the rules take over again.",
    )

    def full_clean(self) -> None:
        zone = self.data.get("zone", "")
        with timezone.override(None if why_bad_zone(zone) else zone):
            super().full_clean()

    def clean_starts_at(self) -> datetime | None:
        starts_at: datetime | None = self.cleaned_data["starts_at"]
        if starts_at and why_bad_zone(self.data.get("zone", "")):
            raise forms.ValidationError("Your browser did not say its time zone. Use the API to plan this.")
        if starts_at and not timedelta(minutes=-1) < starts_at - timezone.now() < timedelta(days=366):
            raise forms.ValidationError("Choose a time within the next year, or leave it empty to start now.")
        return starts_at


# Asks again what will happen while a person types one of these.
_PREVIEWED = ("starts_at", "zone", "minutes", "namespace", "name")
_PREVIEW_INPUT = {
    "hx-trigger": "input changed delay:300ms",
    "hx-include": ", ".join(f"#id_{name}" for name in _PREVIEWED),
    "hx-select": ".preview",
    "hx-target": "previous .preview",
    "hx-swap": "outerHTML",
    "hx-sync": "closest .dialog-body:replace",
    "autocomplete": "off",
}


class ProtectForm(OverrideForm):
    namespace = forms.CharField(required=False, max_length=MAX_NAME_LENGTH, help_text="Empty covers every namespace.")
    name = forms.CharField(
        required=False,
        max_length=MAX_NAME_LENGTH,
        help_text="A pod, a reservation, or a StatefulSet with all its pods. Empty covers every object.",
    )


class DeleteForm(ReasonForm):
    warned = forms.BooleanField(required=False, widget=forms.HiddenInput)  # That the pod gets a new revision.


class DeleteTarget(forms.Form):
    kind = forms.ChoiceField(choices=[(kind.name, kind.button) for kind in DELETES.values()])
    namespace = forms.CharField(required=False, max_length=MAX_NAME_LENGTH)
    name = forms.CharField(max_length=MAX_NAME_LENGTH)
    uid = forms.CharField(max_length=MAX_NAME_LENGTH)


def place_override(request: HttpRequest, pk: int, kind: str) -> HttpResponse:
    if kind not in Override.Kind.values:
        raise Http404
    cluster = get_object_or_404(Cluster, pk=pk)
    given = posted(request) or request.GET
    form_class = ProtectForm if kind == Override.Kind.PROTECT else OverrideForm
    wanted = _as_typed(cluster, kind, form_class({"minutes": _DEFAULT_MINUTES} | given.dict()))
    form = form_class(posted(request), initial={"namespace": wanted.namespace, "name": wanted.name})
    for name in form.fields.keys() & _PREVIEWED:
        form.fields[name].widget.attrs |= _PREVIEW_INPUT | {"hx-get": request.path}
    lines = describe_outlook(wanted, console_of(request).policy)
    label = Override.Kind(kind).label

    def act(minutes: int, zone: str, **values: Any) -> str:
        expires_at = _expiry(values["starts_at"], minutes)
        placed = overrides.place_override(cluster=cluster, kind=kind, expires_at=expires_at, **values)
        return url("override_outcome", placed.pk)

    link = (
        ("Can the others take its work?", _move_url(cluster))
        if kind == Override.Kind.TAINT and cluster.node_count
        else None
    )
    return confirm(request, Confirmation(f"{label}: {cluster}", label, lines, link=link), form, act)


def _as_typed(cluster: Cluster, kind: str, form: OverrideForm) -> Override:
    """The override that the form's valid fields would place."""
    form.full_clean()
    typed = {name: value for name, value in form.cleaned_data.items() if name in ("starts_at", "namespace", "name")}
    expires_at = _expiry(typed.get("starts_at"), form.cleaned_data.get("minutes", _DEFAULT_MINUTES))
    return Override(cluster=cluster, kind=kind, expires_at=expires_at, **typed)


def _expiry(starts_at: datetime | None, minutes: int) -> datetime:
    return (starts_at or timezone.now()).astimezone(UTC) + timedelta(minutes=minutes)


def _move_url(cluster: Cluster) -> str:
    """A hub moves work only among its own members. Without one, any cluster may take it."""
    original = cluster.duplicate_of_id or cluster.pk
    hubs = Member.objects.filter(cluster=original, hub__has_context=True).values("hub")
    others = Cluster.objects.filter(memberships__hub__in=hubs, removed_at=None).exclude(pk=original).distinct()
    names = others.values_list("name", flat=True)[:MAX_PATTERNS]
    return what_if_url(cluster.name, "move", move_to=", ".join(names) or "*")


def end_override(request: HttpRequest, pk: int) -> HttpResponse:
    override = get_object_or_404(Override, pk=pk)
    lines = describe_override_end(override, console_of(request).policy)
    detail = f"{override}, by {override.actor}: {override.reason}"

    def act(**values: Any) -> str:
        overrides.end_override(override, **values)
        return url("override_outcome", pk)

    button = "Cancel the override" if override.planned else "End the override"
    confirmation = Confirmation(f"{button} on {override.cluster}", button, lines, detail)
    return confirm(request, confirmation, ReasonForm(posted(request)), act)


def delete(request: HttpRequest, pk: int) -> HttpResponse:
    cluster = get_object_or_404(Cluster, pk=pk)
    named = DeleteTarget(request.GET)
    if not named.is_valid():
        return bad_link(request, f"The link has no valid {' or '.join(named.errors)}. Start again from the list.")
    target = named.cleaned_data
    kind = ACTION_KINDS[target["kind"]]
    decision = preview_delete(cluster, kind, target["namespace"], target["name"], console_of(request).policy)
    confirmation = Confirmation(
        f"{kind.button} {'/'.join(filter(None, (target['namespace'], target['name'])))}",
        kind.button,
        describe_delete(decision, cluster, kind),
        detail=f"In {cluster}, uid {target['uid']}",
        danger=True,
    )

    def act(**values: Any) -> str:
        return url("action_outcome", actions.request_delete(cluster=cluster, **target, **values).pk)

    warned = not decision.obstacles and any(each.code is Code.NEW_REVISION for each in decision.warnings)
    return confirm(request, confirmation, DeleteForm(posted(request), initial={"warned": warned}), act)


def lift_taint(request: HttpRequest, pk: int) -> HttpResponse:
    member = get_object_or_404(Member, pk=pk)
    decision = preview_lift(member, console_of(request).policy)
    lines = obstacles(decision, member.cluster or member.hub, UNTAINT) or [
        f"{TAINT_KEY} comes off at {member.hub}, whatever the taint mode, and the hub can place work there again."
    ]

    def act(**values: Any) -> str:
        return url("action_outcome", actions.request_lift(member, **values).pk)

    said = lines if member.tainted else ["Our taint is already off, so nothing changes."]
    return confirm(
        request, Confirmation(f"Lift our taint from {member}", UNTAINT.button, said), ReasonForm(posted(request)), act
    )


def recalculate(request: HttpRequest, pk: int) -> HttpResponse:
    cluster = get_object_or_404(Cluster, pk=pk)
    lines = [f"Our cache of {cluster} is dropped and listed again, and its usage is added up from zero."]

    def act(**values: Any) -> str:
        actions.recalculate(cluster, **values)
        return url("recalculate_outcome", pk)

    confirmation = Confirmation(
        f"Recalculate {cluster}", "Recalculate now", [*lines, "Nothing is written to the cluster."]
    )
    return confirm(request, confirmation, ReasonForm(posted(request)), act)


_PAUSE = Confirmation(
    "Pause every write in the fleet",
    "Pause writes",
    (
        "No taint goes on or comes off, and nothing is deleted, not even on request, until someone resumes.",
        "Taints that are on stay on. Watching, alerts and the answers to pipelines go on.",
    ),
)
_RESUME = Confirmation(
    "Resume writes",
    "Resume writes",
    ("Each cluster's modes apply again. Taints and deletes that fell due meanwhile are carried out at once.",),
)


def set_paused(request: HttpRequest, paused: bool) -> HttpResponse:
    def act(**values: Any) -> str:
        settings.change_policy({"paused": paused}, **values)
        return url("pause_outcome")

    confirmation, console = _PAUSE if paused else _RESUME, console_of(request)
    if console.policy.paused:
        whose = [sentence(f"Paused by {each.actor}: {each.reason or 'no reason was given'}") for each in console.pauses]
        lead = ["Writes are already paused. Your name and reason are added."] if paused else confirmation.preview
        confirmation = replace(confirmation, preview=[*lead, *whose])
    elif not paused:
        confirmation = replace(confirmation, preview=["Writes are not paused, so nothing changes."])
    return confirm(request, confirmation, ReasonForm(posted(request)), act)
