"""The policy's groups, windows and routes. Everyone reads them; admins edit them as a file."""

from collections import defaultdict
from typing import Any

from django import forms
from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone

from dashboard.pages.context import console_of
from dashboard.pages.forms import OptionalReasonForm, posted
from dashboard.services.policy_file.applying import apply_policy, diff_policy
from dashboard.services.policy_file.document import export_policy
from dashboard.services.policy_file.values import MAX_BYTES, as_text
from scheduling.models import Cluster, Route, Window
from scheduling.rules.groups import MODE_FIELDS


def groups_page(request: HttpRequest) -> HttpResponse:
    policy, now = console_of(request).policy, timezone.now()
    clusters = list(Cluster.objects.counted().only("name", "group", "mode_sources", *MODE_FIELDS))
    members = defaultdict(list)
    for each in clusters:
        members[each.group].append(each.name)
    context = {
        "groups": [(group, members[name]) for name, group in policy.groups.items()],
        "ungrouped": members[""],
        "unconfirmed": [each.name for each in clusters if each.awaited_modes(policy)],
        "windows": [(each, each.next_start(now)) for each in Window.objects.all()],
        "routes": Route.objects.all(),
    }
    return render(request, "settings/groups.html", context)


def download(request: HttpRequest) -> HttpResponse:
    headers = {"Content-Disposition": 'attachment; filename="policy.yaml"'}
    return HttpResponse(export_policy(), content_type="application/yaml; charset=utf-8", headers=headers)


class FileForm(OptionalReasonForm):
    file = forms.CharField(
        label="The policy",
        required=False,
        strip=False,
        widget=forms.Textarea({"rows": 24, "spellcheck": "false", "wrap": "off"}),
    )
    upload = forms.FileField(
        label="Or choose a file", required=False, help_text="It takes the place of the text above."
    )


def edit(request: HttpRequest) -> HttpResponse:
    """A POST shows the changes. They are applied by the next, if they are still the same."""
    form = FileForm(posted(request), request.FILES or None, initial={"file": export_policy})
    context: dict[str, Any] = {}
    if form.is_valid():
        upload = form.cleaned_data["upload"]
        # A browser sends each line's end as two characters.
        data = upload.read(MAX_BYTES + 1) if upload else form.cleaned_data["file"].encode().replace(b"\r\n", b"\n")
        if upload:
            form = FileForm({"file": as_text(data), "reason": form.cleaned_data["reason"]})
            form.full_clean()
        try:
            context["diff"] = diff_policy(data)
            if "apply" in request.POST:
                actor, digest = request.user.get_username(), request.POST.get("digest")
                diff = apply_policy(data, actor=actor, reason=form.cleaned_data["reason"], digest=digest)
                messages.success(request, "The policy is applied." if diff.changed else "Nothing was changed.")
                return redirect("groups")
        except ValidationError as error:
            context["problem"] = " ".join(error.messages)
    form.get_context()  # Gives the widgets their classes.
    return render(request, "settings/edit_policy.html", context | {"form": form})
