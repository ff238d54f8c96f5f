"""The list of each cluster's taint and cleanup modes, and the dialogs that change modes and labels."""

import re
from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404

from dashboard import filters
from dashboard.pages.context import console_of
from dashboard.pages.dialogs import Confirmation, OutcomeLine, confirm, show_outcome
from dashboard.pages.errors import bad_link
from dashboard.pages.export import fields
from dashboard.pages.forms import OptionalReasonForm, changed, posted
from dashboard.pages.links import url
from dashboard.pages.lists import ListPage, ListRows
from dashboard.services import settings
from dashboard.services.previews.modes import MODE_MEANINGS, describe_following, mode_warnings
from scheduling.models import Cluster, Outcome, Policy
from scheduling.rules.groups import format_labels
from scheduling.rules.text import first_few, pluralize


def _modes(shown: ListRows) -> dict[str, Any]:
    every = "&".join(f"id={pk}" for pk in shown.matching.order_by("pk").values_list("pk", flat=True))
    awaited = {each.pk: each.awaited_modes(shown.console.policy) for each in shown.rows}
    return {"meanings": MODE_MEANINGS, "every": every, "awaited": awaited}


MODES = ListPage(
    name="modes",
    noun="cluster",
    rows=lambda: filters.clusters_worst_first().defer("access", "checks", "timers", "stranded").order_by("name"),
    filters=filters.ClusterFilter,
    menus=("taint_mode", "cleanup_mode", "unconfirmed"),
    csv=fields("name", "taint_mode", "cleanup_mode", "notice", "group"),
    extra=_modes,
)


class ModesForm(OptionalReasonForm):
    template_name = "settings/mode_fields.html"

    def __init__(self, data: Any, clusters: list[Cluster], policy: Policy) -> None:
        super().__init__(data)
        for name, meanings in MODE_MEANINGS.items():
            present = {getattr(cluster, name) for cluster in clusters}
            # Where the clusters differ, or one waits for a decision, no mode is picked, and each keeps its own.
            undecided = any(name in cluster.awaited_modes(policy) for cluster in clusters)
            initial = present.pop() if len(present) == 1 and not undecided else None
            choices: list[tuple[str, str]] = list(meanings.items())
            if following := describe_following(clusters, name, policy):
                choices.append((settings.FOLLOW_GROUP, following))
            self.fields[name] = forms.ChoiceField(
                choices=choices, initial=initial, required=False, show_hidden_initial=True
            )

    def modes(self) -> list[forms.BoundField]:
        return [self[name] for name in MODE_MEANINGS]


def change_modes(request: HttpRequest) -> HttpResponse:
    ids = set(request.GET.getlist("id"))
    clusters = [
        cluster
        for cluster in Cluster.objects.only("name", "group", "mode_sources", *MODE_MEANINGS)
        if str(cluster.pk) in ids
    ]
    if len(clusters) < len(ids):
        return bad_link(request, "id must name clusters that exist.")
    if not clusters:
        return show_outcome(
            request, "No cluster is ticked", [OutcomeLine(Outcome.SKIPPED, "Tick the clusters to change first.")]
        )

    policy = console_of(request).policy
    form = ModesForm(posted(request), clusters, policy)

    def act(actor: str, reason: str, **modes: str) -> str:
        if not any(modes.values()):
            raise ValidationError({"modes": "Choose a taint mode, a cleanup mode or both."})
        picked = {name: mode for name, mode in changed(form).items() if mode}
        saved = settings.change_modes(clusters, picked, actor=actor, reason=reason)
        return f"{url('saved' if saved else 'unchanged')}?{request.GET.urlencode()}"

    many = len(clusters) > 1
    preview = list(mode_warnings(clusters))
    if waiting := [each.name for each in clusters if each.awaited_modes(policy)]:
        preview.append(
            f"The policy gives {first_few(waiting)} modes that allow more. Choose group to confirm them. "
            "Any other choice becomes the cluster's own mode."
        )
    title = f"Modes of {pluralize(len(clusters), 'cluster') if many else clusters[0]}"
    confirmation = Confirmation(title, "Save modes", preview, first_few(map(str, clusters), 8) if many else "")
    return confirm(request, confirmation, form, act)


class LabelsForm(OptionalReasonForm):
    field_order = ("own_labels", "reason")

    own_labels = forms.CharField(
        required=False,
        max_length=20_000,
        widget=forms.TextInput({"autofocus": True, "autocomplete": "off", "placeholder": "env=prod, region=eu"}),
        help_text="They are added to the labels from its hub, and win where a key is the same.",
    )

    def clean_own_labels(self) -> dict[str, str]:
        labels: dict[str, str] = {}
        for pair in filter(None, re.split(r"[,\s]+", self.cleaned_data["own_labels"])):
            key, equals, value = pair.partition("=")
            if not equals:
                raise ValidationError(f"Write each label as key=value, which {pair[:70]!r} is not.")
            if labels.setdefault(key, value) != value:
                raise ValidationError(f"The key {key[:70]!r} is given twice.")
        return labels


def change_labels(request: HttpRequest, pk: int) -> HttpResponse:
    cluster = get_object_or_404(Cluster, pk=pk)

    def act(actor: str, reason: str, own_labels: dict[str, str]) -> str:
        saved = settings.change_labels(cluster, own_labels, actor=actor, reason=reason)
        return f"{url('saved' if saved else 'unchanged')}?id={cluster.pk}"

    preview = [
        "If the labels put it in another group, that group's thresholds, windows and routes apply at once.",
        "A mode that allows less applies at once too. One that allows more waits until an admin confirms it.",
    ]
    form = LabelsForm(posted(request), initial={"own_labels": format_labels(cluster.own_labels)})
    return confirm(request, Confirmation(f"Labels of {cluster}", "Save labels", preview), form, act)
