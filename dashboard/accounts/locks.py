"""How many wrong passwords django-axes allows before it locks a name, and for whom."""

from datetime import timedelta
from typing import Any

from axes.helpers import get_client_username
from axes.models import AccessAttempt
from django.conf import settings
from django.db.models import Sum
from django.http import HttpRequest, HttpResponse
from django.utils import timezone

FROM_ONE_ADDRESS = 5
# Addresses are cheap: a botnet has many, and whoever shares the proxy's network can claim any.
FROM_ALL_ADDRESSES = 50
BROWSER_KNOWN_FOR = timedelta(days=365)


def lock_name(request: HttpRequest, credentials: dict[str, Any] | None) -> str:
    """What wrong passwords count against: the name, and the way by which the request came.

    An address in X-Forwarded-For can be made up, but the peer that sent it cannot. So that peer locks out only itself.
    """
    name = (credentials or request.POST).get("username", "").lower()
    if request.get_signed_cookie(_cookie_name(), default=None, salt=name, max_age=BROWSER_KNOWN_FOR):
        return f"known-browser {name}"
    return f"{request.META.get('schedwatch.forwarded_by', 'direct')} {name}"


def failure_limit(request: HttpRequest, credentials: dict[str, Any] | None) -> int:
    recent = AccessAttempt.objects.filter(
        username=get_client_username(request, credentials),
        attempt_time__gte=timezone.now() - settings.AXES_COOLOFF_TIME,
    )
    wrong = recent.aggregate(wrong=Sum("failures_since_start", default=0))["wrong"]
    return FROM_ONE_ADDRESS if wrong < FROM_ALL_ADDRESSES else 0


def unlock(name: str) -> None:
    AccessAttempt.objects.filter(username__endswith=f" {name.lower()}").delete()


def remember_browser(response: HttpResponse, name: str) -> None:
    """From now on, strangers' guesses do not lock this name in this browser. The cookie signs nobody in."""
    response.set_signed_cookie(
        _cookie_name(),
        "known",
        salt=name.lower(),
        max_age=BROWSER_KNOWN_FOR,
        secure=settings.SESSION_COOKIE_SECURE,
        httponly=True,
        samesite="Lax",
    )


def _cookie_name() -> str:
    return settings.SESSION_COOKIE_NAME.replace("session", "browser")
