"""Where in the fleet a workload would fit."""

from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone
from django.views.decorators.http import require_http_methods

from dashboard.pages.context import console_of
from dashboard.pages.forms import Styled
from dashboard.services.fit import busy_status, simulation
from scheduling.kinds.common.quantities import QuantityError, nanos
from scheduling.manifests.workloads import MAX_REPLICAS, simple_manifest
from scheduling.simulator.results import ClusterFit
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

    def manifest(self) -> bytes:
        return simple_manifest(**{name: value for name, value in self.cleaned_data.items() if value})


class ManifestForm(Styled, forms.Form):
    text = forms.CharField(
        label="Manifest",
        strip=False,
        widget=forms.Textarea({"rows": 12, "spellcheck": "false", "wrap": "off"}),
        help_text="A Pod, Deployment, StatefulSet, DaemonSet, Job or the like, as YAML or JSON, up to 1 MiB. "
        "Other documents, as helm template prints them, may stay in.",
    )

    def manifest(self) -> bytes:
        return self.cleaned_data["text"].encode()


def answers_context(request: HttpRequest, answers: list[ClusterFit]) -> dict[str, Any]:
    ids = {cluster.name: pk for pk, cluster in console_of(request).clusters.items()}
    workloads = max((len(answer.fit.workloads) for answer in answers if answer.fit), default=1)
    return {
        "detailed": MAX_DETAILED // workloads,
        "answers": [(ids.get(answer.cluster), answer) for answer in answers],
        "takers": sum(answer.takes_it is True for answer in answers),
        "unsure": sum(answer.takes_it is None for answer in answers),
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


@require_http_methods(["GET", "HEAD", "POST"])
def fit_page(request: HttpRequest) -> HttpResponse:
    pasted = "text" in request.POST
    size = SizeForm(request.POST if request.method == "POST" and not pasted else None)
    manifest = ManifestForm(request.POST if pasted else None)
    form = manifest if pasted else size
    context: dict[str, Any] = {"size": size, "manifest": manifest}
    if form.is_valid():
        try:
            with simulation(request.user.get_username()) as ask:
                context |= answers_context(request, ask.fit_manifest(form.manifest()))
                return render(request, "fit/page.html", context)
        except Busy as busy:
            return render_busy(request, "fit/page.html", context, busy)
        except ValidationError as error:
            form.add_error("text" if pasted else None, error.messages)
    return render(request, "fit/page.html", context)
