"""A drain, an upgrade or a loss, rehearsed. The question is all in the URL, so a link shares it."""

from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone
from django.views.decorators.http import require_safe

from dashboard.pages.context import console_of
from dashboard.pages.fit import render_busy
from dashboard.pages.forms import Styled, add_errors
from dashboard.pages.graphics.heatmap import GROUPINGS, before_and_after
from dashboard.pages.links import group_what_if_urls
from dashboard.pages.survival import survival_lines
from dashboard.parameters import bad_parameters
from dashboard.services.fit import Simulation, simulation, split_patterns
from dashboard.services.what_if import what_if_cluster, what_if_nodes
from scheduling.models import Cluster
from scheduling.rules.selector_syntax import MAX_LENGTH
from scheduling.simulator.what_if.question import MAX_SURGE, Question, QuestionError
from scheduling.simulator.what_if.results import WhatIf
from scheduling.simulator.what_if.wording import describe_new_nodes
from scheduling.tasks.limits import Busy

MAX_ROWS = 100  # Of each list. The API has them all.
_ACTIONS = {
    "drain": "Nodes are drained",
    "lose": "Nodes fail at once",
    "upgrade": "Nodes are replaced one by one",
    "move": "The whole cluster is lost",
}
_TEMPLATE = "what_if/page.html"
_TEXT = {"spellcheck": "false", "autocapitalize": "off"}


class WhatIfForm(Styled, forms.Form):
    cluster = forms.ChoiceField(error_messages={"invalid_choice": "No cluster is named %(value)s."})
    action = forms.ChoiceField(label="What happens", choices=list(_ACTIONS.items()))
    selector = forms.CharField(
        label="Which nodes",
        required=False,
        max_length=MAX_LENGTH,
        widget=forms.TextInput(_TEXT | {"placeholder": "A label selector, as for kubectl -l"}),
    )
    surge = forms.IntegerField(label="Surge", required=False, initial=1, min_value=0, max_value=MAX_SURGE)
    move_to = forms.CharField(
        label="Move its work to",
        required=False,
        initial="*",
        widget=forms.TextInput(_TEXT | {"placeholder": "Names, patterns, group:prod or label:env=prod, with commas"}),
    )

    def __init__(self, query: dict[str, str]) -> None:
        """Unless the query asks a whole question, it only fills the form in."""
        fields = self.base_fields
        defaults = {name: field.initial for name, field in fields.items() if field.initial} | {"action": "drain"}
        asked = "selector" in query or query.get("action") == "move"
        super().__init__(defaults | query if asked else None, initial=defaults | query)
        names = Cluster.objects.filter(removed_at=None).values_list("name", flat=True)
        self.fields["cluster"].choices = [("", "Choose one"), *((name, name) for name in names)]  # type: ignore[attr-defined]

    def answer(self, ask: Simulation, cluster: Cluster) -> WhatIf:
        action, selector = self.cleaned_data["action"], self.cleaned_data["selector"]
        if action == "move":
            return what_if_cluster(ask, cluster, split_patterns(self.cleaned_data["move_to"]))
        surge = self.cleaned_data["surge"] if action == "upgrade" else None
        if action == "upgrade" and surge is None:
            raise ValidationError({"surge": "Give a number."})
        try:
            return what_if_nodes(ask, cluster, Question(selector=selector, lose=action == "lose", surge=surge))
        except QuestionError as error:
            raise ValidationError({"selector": str(error)}) from None


@require_safe
def what_if_page(request: HttpRequest) -> HttpResponse:
    form = WhatIfForm(request.GET.dict())
    clusters = Cluster.objects.with_survival(console_of(request).policy).defer("access", "checks", "timers", "stranded")
    cluster = clusters.filter(name=request.GET.get("cluster", "").replace("\0", "")).first()
    context: dict[str, Any] = {"form": form, "cluster": cluster}
    if cluster:
        context["survival"] = survival_lines([cluster])[cluster.pk]
        context["groups"] = {grouping: group_what_if_urls(cluster, grouping) for grouping in GROUPINGS}
    # A misspelt parameter would otherwise get the answer to another question.
    bad = bad_parameters(request.GET, dict.fromkeys(form.fields, False), allow_blank=True)
    problems = [f"The address has a parameter that is unknown or repeated: {name}." for name in bad]
    if not problems and form.is_valid() and cluster:
        try:
            with simulation(request.user.get_username()) as ask:
                return render(request, _TEMPLATE, context | _answer_context(form.answer(ask, cluster)))
        except ValidationError as error:
            add_errors(form, error)
        except Busy as busy:
            return render_busy(request, _TEMPLATE, context, busy)
    problems += [f"{form[name].label}: {message}" for name in form.errors for message in form[name].errors]
    return render(request, _TEMPLATE, context | {"problems": problems}, status=400 if problems else 200)


def _answer_context(answer: WhatIf) -> dict[str, Any]:
    return {
        "answer": answer,
        "max_rows": MAX_ROWS,
        "asked_at": timezone.now(),
        "maps": before_and_after(answer.nodes, replaced=bool(answer.steps)),
        "new_nodes": describe_new_nodes(answer),
        "has_pinned": any(each.pinned for each in answer.unplaced),
    }
