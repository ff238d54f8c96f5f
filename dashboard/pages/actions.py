"""What an operator can do. Each view shows a dialog, and hands the answer to a service."""

from datetime import timedelta
from typing import Any

from django import forms
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from django.utils import timezone

from dashboard.pages.context import console_of
from dashboard.pages.dialogs import Question, ask
from dashboard.pages.errors import bad_link
from dashboard.pages.forms import ReasonForm, posted
from dashboard.pages.links import url
from dashboard.services import actions, outlook, overrides, settings
from dashboard.services.limits import LONGEST_NAME
from scheduling.models import Action, Cluster, Override

_MINUTES = {15: "15 minutes", 60: "1 hour", 240: "4 hours", 720: "12 hours", 1440: "1 day", 10080: "1 week"}


class OverrideForm(ReasonForm):
    minutes = forms.TypedChoiceField(
        label="For", choices=list(_MINUTES.items()), coerce=int, initial=60, help_text="Then the rules take over again."
    )


class ProtectForm(OverrideForm):
    namespace = forms.CharField(required=False, max_length=LONGEST_NAME, help_text="Empty covers every namespace.")
    name = forms.CharField(required=False, max_length=LONGEST_NAME, help_text="Empty covers every object.")


class DeleteTarget(forms.Form):
    kind = forms.ChoiceField(choices=[(kind.value, kind.label) for kind in Action.DELETES])
    namespace = forms.CharField(required=False, max_length=LONGEST_NAME)
    name = forms.CharField(max_length=LONGEST_NAME)
    uid = forms.CharField(max_length=LONGEST_NAME)


def place_override(request: HttpRequest, pk: int, kind: str) -> HttpResponse:
    if kind not in Override.Kind.values:
        raise Http404
    cluster = get_object_or_404(Cluster, pk=pk)
    form_class = ProtectForm if kind == Override.Kind.PROTECT else OverrideForm
    scope = {name: request.GET.get(name, "") for name in ("namespace", "name")}
    label = Override.Kind(kind).label
    question = Question(
        f"{label}: {cluster}", label, outlook.override_outlook(cluster, kind, console_of(request).policy)
    )

    def act(minutes: int, **values: Any) -> str:
        expires_at = timezone.now() + timedelta(minutes=minutes)
        placed = overrides.place_override(cluster=cluster, kind=kind, expires_at=expires_at, **values)
        return url("override_outcome", placed.pk)

    return ask(request, question, form_class(posted(request), initial=scope), act)


def end_override(request: HttpRequest, pk: int) -> HttpResponse:
    override = get_object_or_404(Override, pk=pk)
    lines = outlook.ending_outlook(override, console_of(request).policy)
    detail = f"{override}, by {override.actor}: {override.reason}"

    def act(**values: Any) -> str:
        overrides.end_override(override, **values)
        return url("override_outcome", pk)

    question = Question(f"End the override on {override.cluster}", "End the override", lines, detail)
    return ask(request, question, ReasonForm(posted(request)), act)


def delete(request: HttpRequest, pk: int) -> HttpResponse:
    cluster = get_object_or_404(Cluster, pk=pk)
    named = DeleteTarget(request.GET)
    if not named.is_valid():
        return bad_link(request, f"The link has no valid {' or '.join(named.errors)}. Start again from the list.")
    target = named.cleaned_data
    is_pod = target["kind"] == Action.Kind.DELETE_POD
    button = "Delete the pod" if is_pod else "Release the reservation"
    lines = outlook.delete_outlook(cluster, target["kind"], console_of(request).policy)
    if override := outlook.protection_of(cluster, target["namespace"], target["name"], outlook.protections_in_force()):
        lines = [outlook.protected_by(override), "An operator can end that under Overrides."]
    question = Question(
        f"{button} {'/'.join(filter(None, (target['namespace'], target['name'])))}",
        button,
        lines,
        detail=f"In {cluster}, uid {target['uid']}",
        danger=True,
    )

    def act(**values: Any) -> str:
        return url("action_outcome", actions.request_delete(cluster=cluster, **target, **values).pk)

    return ask(request, question, ReasonForm(posted(request)), act)


def recalculate(request: HttpRequest, pk: int) -> HttpResponse:
    cluster = get_object_or_404(Cluster, pk=pk)
    lines = [f"All that we hold of {cluster} is dropped and listed again, and its usage is added up from zero."]

    def act(**values: Any) -> str:
        actions.recalculate(cluster, **values)
        return url("recalculate_outcome", pk)

    question = Question(f"Recalculate {cluster}", "Recalculate now", [*lines, "Nothing is written to the cluster."])
    return ask(request, question, ReasonForm(posted(request)), act)


_PAUSE = Question(
    "Pause every write in the fleet",
    "Pause writes",
    (
        "No taint goes on or comes off, and nothing is deleted, not even on request, until someone resumes.",
        "Taints that are on stay on. Watching, alerts and the answers to pipelines go on.",
    ),
)
_RESUME = Question(
    "Resume writes",
    "Resume writes",
    ("Each cluster's modes apply again. Taints and deletes that fell due meanwhile are carried out at once.",),
)


def set_paused(request: HttpRequest, paused: bool) -> HttpResponse:
    def act(**values: Any) -> str:
        settings.change_policy({"paused": paused}, **values)
        return url("pause_outcome")

    return ask(request, _PAUSE if paused else _RESUME, ReasonForm(posted(request)), act)
