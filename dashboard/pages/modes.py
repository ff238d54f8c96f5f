"""The list of each cluster's taint and cleanup modes, and the dialog that changes them."""

from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse

from dashboard import filters
from dashboard.pages.dialogs import Confirmation, OutcomeLine, confirm, show_outcome
from dashboard.pages.errors import bad_link
from dashboard.pages.export import fields
from dashboard.pages.forms import OptionalReasonForm, changed, posted
from dashboard.pages.links import url
from dashboard.pages.lists import ListPage, ListRows
from dashboard.services import settings
from dashboard.services.previews.modes import MODE_MEANINGS, mode_warnings
from scheduling.models import Cluster, Outcome
from scheduling.rules.text import first_few, pluralize


def _modes(shown: ListRows) -> dict[str, Any]:
    every = "&".join(f"id={pk}" for pk in shown.matching.order_by("pk").values_list("pk", flat=True))
    return {"meanings": MODE_MEANINGS, "every": every}


MODES = ListPage(
    name="modes",
    noun="cluster",
    rows=lambda: filters.clusters().defer("access", "checks", "timers", "stranded").order_by("name"),
    filters=filters.ClusterFilter,
    menus=("taint_mode", "cleanup_mode"),
    csv=fields("name", "taint_mode", "cleanup_mode", "notice"),
    extra=_modes,
)


class ModesForm(OptionalReasonForm):
    template_name = "settings/mode_fields.html"

    def __init__(self, data: Any, clusters: list[Cluster]) -> None:
        super().__init__(data)
        for name, meanings in MODE_MEANINGS.items():
            present = {getattr(cluster, name) for cluster in clusters}
            # Where the clusters differ, no mode is picked, and each keeps its own.
            initial = present.pop() if len(present) == 1 else None
            self.fields[name] = forms.ChoiceField(
                choices=list(meanings.items()), initial=initial, required=False, show_hidden_initial=True
            )

    def modes(self) -> list[forms.BoundField]:
        return [self[name] for name in MODE_MEANINGS]


def change_modes(request: HttpRequest) -> HttpResponse:
    ids = set(request.GET.getlist("id"))
    clusters = [cluster for cluster in Cluster.objects.only("name", *MODE_MEANINGS) if str(cluster.pk) in ids]
    if len(clusters) < len(ids):
        return bad_link(request, "id must name clusters that exist.")
    if not clusters:
        return show_outcome(
            request, "No cluster is ticked", [OutcomeLine(Outcome.SKIPPED, "Tick the clusters to change first.")]
        )

    form = ModesForm(posted(request), clusters)

    def act(actor: str, reason: str, **modes: str) -> str:
        if not any(modes.values()):
            raise ValidationError({"modes": "Choose a taint mode, a cleanup mode or both."})
        picked = {name: mode for name, mode in changed(form).items() if mode}
        saved = settings.change_modes(clusters, picked, actor=actor, reason=reason)
        return f"{url('saved' if saved else 'unchanged')}?{request.GET.urlencode()}"

    many = len(clusters) > 1
    title = f"Modes of {pluralize(len(clusters), 'cluster') if many else clusters[0]}"
    confirmation = Confirmation(
        title, "Save modes", list(mode_warnings(clusters)), first_few(map(str, clusters), 8) if many else ""
    )
    return confirm(request, confirmation, form, act)
