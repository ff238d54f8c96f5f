"""Where in the fleet a workload would fit."""

from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.middleware.csrf import CsrfViewMiddleware
from django.shortcuts import render
from django.utils import timezone
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_http_methods

from dashboard.pages.context import console_of
from dashboard.pages.forms import Styled
from dashboard.services.fit import Simulation, busy_status, check_namespace, read, simulation, split_patterns
from scheduling.kinds.common.quantities import QuantityError, nanos
from scheduling.manifests.sources import MAX_SERVER_BYTES, Source, too_large
from scheduling.manifests.workloads import MAX_REPLICAS, simple_manifest
from scheduling.simulator.queries.fleet_fit import FleetFit, preemption_lines
from scheduling.simulator.request import FitRequest
from scheduling.tasks.limits import RETRY_SECONDS, Busy

MAX_DETAILED = 500  # Workloads, over all clusters. Ten thousand would take seconds to draw.


def _check_quantity(text: str) -> None:
    try:
        if nanos(text) < 0:
            raise ValidationError("A request cannot be negative.")
    except QuantityError as error:
        raise ValidationError(f"{error}.") from error


class Quantity(forms.CharField):
    default_validators = [_check_quantity]

    def to_python(self, value: Any) -> str:
        # These pages write "1.5 Gi", so people type that.
        number, _, unit = (super().to_python(value) or "").partition(" ")
        return f"{number}{unit}" if unit.isalpha() or not unit else f"{number} {unit}"


class SizeForm(Styled, forms.Form):
    cpu = Quantity(label="CPU", required=False, widget=forms.TextInput({"placeholder": "500m"}))
    memory = Quantity(required=False, widget=forms.TextInput({"placeholder": "2Gi"}))
    gpus = forms.IntegerField(label="GPUs", required=False, min_value=0, max_value=10_000)
    replicas = forms.IntegerField(initial=1, min_value=1, max_value=MAX_REPLICAS)

    def question(self) -> FitRequest:
        manifest = simple_manifest(**{name: value for name, value in self.cleaned_data.items() if value})
        return read([Source(manifest)], on_top=True)


class FilesInput(forms.FileInput):
    allow_multiple_selected = True


class ManifestForm(Styled, forms.Form):
    text = forms.CharField(
        label="Paste it",
        required=False,
        strip=False,
        widget=forms.Textarea({"rows": 10, "spellcheck": "false", "wrap": "off"}),
    )
    uploads = forms.Field(
        label="Or choose files",
        required=False,
        widget=FilesInput,
        help_text=f"YAML or JSON, up to {MAX_SERVER_BYTES >> 20} MiB in all. A rendered chart can go in as it is.",
    )
    namespace = forms.CharField(
        required=False, validators=[check_namespace], widget=forms.TextInput({"placeholder": "default"})
    )
    clusters = forms.CharField(
        required=False,
        max_length=2_000,
        widget=forms.TextInput({"placeholder": "All, or prod-*"}),
        help_text="Or group:prod, or label:env=prod",
    )
    all = forms.BooleanField(label="Every chosen cluster must take it", required=False)
    on_top = forms.BooleanField(label="On top of its running pods, and not as a rollout", required=False)

    def question(self) -> FitRequest:
        data = self.cleaned_data
        sources = [Source(file.read(), file.name) for file in data["uploads"] or ()]
        if data["text"].strip():  # A browser sends each line's end as two characters.
            sources.insert(0, Source(data["text"].encode().replace(b"\r\n", b"\n")))
        if not sources:
            raise ValidationError({"manifest": "Paste a manifest, or choose a file."})
        return read(sources, data["namespace"], on_top=data["on_top"])


def answers_context(request: HttpRequest, fleet: FleetFit) -> dict[str, Any]:
    ids = {cluster.name: pk for pk, cluster in console_of(request).clusters.items()}
    workloads = max((len(answer.fit.workloads) for answer in fleet.results if answer.fit), default=1)
    return {
        "fleet": fleet,
        "detailed": MAX_DETAILED // workloads,
        "answers": [
            (ids.get(answer.cluster), answer, fleet.remarks(answer), preemption_lines(answer.fit))
            for answer in fleet.results
        ],
        "asked_at": timezone.now(),
    }


def render_busy(request: HttpRequest, template: str, context: dict[str, Any], busy: Busy) -> HttpResponse:
    status = 200 if "HX-Request" in request.headers else busy_status(busy)  # htmx shows only the body of a success.
    response = render(
        request,
        template,
        context | {"busy": busy},
        status=status,
    )
    response["Retry-After"] = RETRY_SECONDS
    return response


@csrf_exempt  # `_answer` checks it. The middleware would decode a large body before the question is admitted.
@require_http_methods(["GET", "HEAD", "POST"])
def fit_page(request: HttpRequest) -> HttpResponse:
    context: dict[str, Any] = {"size": SizeForm(), "manifest": ManifestForm()}
    context |= {"max_bytes": MAX_SERVER_BYTES, "too_large": too_large(MAX_SERVER_BYTES)}
    if request.method != "POST":
        return render(request, "fit/page.html", context)
    try:
        with simulation(request.user.get_username()) as ask:
            return _answer(request, ask, context)
    except Busy as busy:
        return render_busy(request, "fit/page.html", context, busy)


def _answer(request: HttpRequest, ask: Simulation, context: dict[str, Any]) -> HttpResponse:
    try:
        with ask.reading(request):
            if refusal := CsrfViewMiddleware(fit_page).process_view(request, _answer, (), {}):
                return refusal
            by_manifest = "text" in request.POST or "uploads" in request.FILES
            form = ManifestForm(request.POST, request.FILES) if by_manifest else SizeForm(request.POST)
            # With htmx the manifest stays in the browser, and is not sent back.
            if not (by_manifest and "HX-Request" in request.headers):
                context["manifest" if by_manifest else "size"] = form
            question = form.question() if form.is_valid() else None
        if question:
            patterns = split_patterns(form.cleaned_data.get("clusters", ""), at=", \t")
            fleet = ask.fit(question, patterns, every=form.cleaned_data.get("all", False))
            context |= answers_context(request, fleet)
        elif by_manifest:
            raise ValidationError({name: list(errors) for name, errors in form.errors.items()})
    except ValidationError as error:
        context["problems"] = [
            message if name in ("manifest", "text") else f"{name.capitalize()}: {message}"
            for name, messages in error.message_dict.items()
            for message in messages
        ]
    return render(request, "fit/page.html", context)
