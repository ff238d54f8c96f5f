"""A dialog says what will happen, asks why, and then shows what came of it.

Opened by a plain link, without htmx, the same dialog is a page.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django_htmx.http import trigger_client_event

from dashboard.pages.forms import add_errors

LATE_AFTER = timedelta(seconds=8)  # After this, an outcome is late: we say so and ask less often.


@dataclass(frozen=True, slots=True)
class Confirmation:
    title: str
    button: str
    preview: Sequence[str]  # What will happen.
    detail: str = ""  # Names the object exactly.
    danger: bool = False
    link: tuple[str, str] | None = None  # A question to ask first, and its URL.


@dataclass(frozen=True, slots=True)
class OutcomeLine:
    outcome: str  # An `Outcome` or a `State`.
    text: str
    detail: str = ""


def confirm(
    request: HttpRequest, confirmation: Confirmation, form: forms.Form, act: Callable[..., str]
) -> HttpResponse:
    """Show the dialog, or on a valid POST call `act` with the actor and the form's values. It returns the next URL."""
    if form.is_valid():
        try:
            return redirect(act(actor=request.user.get_username(), **form.cleaned_data))
        except ValidationError as error:
            add_errors(form, error)
    return _render(request, "dialogs/confirmation.html", {"confirmation": confirmation, "form": form})


def show_outcome(
    request: HttpRequest, title: str, lines: Sequence[OutcomeLine], waiting_since: datetime | None = None
) -> HttpResponse:
    """Show an action's outcome. The dialog polls while it is waiting, and then refreshes the page behind it."""
    late = waiting_since is not None and timezone.now() - waiting_since > LATE_AFTER
    context = {"title": title, "lines": lines, "waiting": waiting_since is not None, "late": late}
    response = _render(request, "dialogs/outcome.html", context)
    return response if waiting_since else trigger_client_event(response, "refresh")


def _render(request: HttpRequest, template: str, context: dict[str, Any]) -> HttpResponse:
    frame = "dialogs/bare.html" if getattr(request, "htmx", False) else "dialogs/page.html"
    return render(request, template, {"frame": frame, **context})
