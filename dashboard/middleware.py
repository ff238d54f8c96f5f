"""What every request passes: limits on size and rate, the host check, and the demand to sign in."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from typing import Any

from django.conf import settings
from django.contrib.auth.middleware import LoginRequiredMiddleware
from django.contrib.auth.views import redirect_to_login
from django.core.cache import cache
from django.core.exceptions import DisallowedHost
from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.middleware.common import CommonMiddleware
from django.template.loader import render_to_string
from django.utils.deprecation import MiddlewareMixin
from django_htmx.http import HttpResponseClientRedirect

from scheduling.tasks.requests_first import requests_first

log = logging.getLogger(__name__)

Handler = Callable[[HttpRequest], HttpResponse]
DATABASE_DOWN = (OperationalError, InterfaceError)


def refuse(request: HttpRequest, status: HTTPStatus, detail: str) -> HttpResponse:
    if request.path.startswith("/api/"):
        return JsonResponse({"detail": detail}, status=status)
    return HttpResponse(detail, status=status, content_type="text/plain; charset=utf-8")


def _rate_key(request: HttpRequest, what: str, window: int) -> str:
    return f"rate:{what}:{request.META['REMOTE_ADDR']}:{window}".replace(" ", "-")


def rate_limit(request: HttpRequest, what: str, *, limit: int, seconds: int) -> HttpResponse | None:
    """Count this request against its address, in this process."""
    window, elapsed = divmod(int(time.time()), seconds)
    key = _rate_key(request, what, window)
    cache.add(key, 0, timeout=2 * seconds)
    if cache.incr(key) <= limit:
        return None
    wait = seconds - elapsed
    detail = f"Over {limit} {what} in {seconds} s from your address. Try again in {wait} s."
    response = refuse(request, HTTPStatus.TOO_MANY_REQUESTS, detail)
    response["Retry-After"] = wait
    return response


def limit_requests(get_response: Handler) -> Handler:
    def limited(request: HttpRequest) -> HttpResponse:
        is_manifest = (request.path, request.content_type) in settings.MANIFEST_BODIES
        limit = settings.DATA_UPLOAD_MAX_MEMORY_SIZE if is_manifest else settings.MAX_BODY_BYTES
        if int(request.META.get("CONTENT_LENGTH") or 0) > limit:  # Waitress states the length of chunked bodies too.
            return refuse(request, HTTPStatus.REQUEST_ENTITY_TOO_LARGE, settings.TOO_LARGE_MESSAGE)
        if request.path in settings.PROBE_PATHS:
            return get_response(request)
        key = _rate_key(request, "requests", int(time.time()) // 10)
        if refusal := rate_limit(request, "requests", limit=settings.REQUESTS_PER_10_SECONDS, seconds=10):
            return refusal
        with requests_first.serving():
            response = get_response(request)
        # A user who is over a limit of their own must not use up the address, which a deploy gate may share.
        if "Retry-After" in response and request.user.is_authenticated:
            with suppress(ValueError):  # The window's count has expired.
                cache.decr(key)
        return response

    return limited


class HostCheckMiddleware(CommonMiddleware):
    def process_request(self, request: HttpRequest) -> Any:
        if request.path in settings.PROBE_PATHS:
            return None
        try:
            return super().process_request(request)
        except DisallowedHost:
            detail = "Schedwatch is not served under this name. Set SCHEDWATCH_PUBLIC_URL to the address in use."
            return refuse(request, HTTPStatus.BAD_REQUEST, detail)


def _database_down(request: HttpRequest, error: Exception) -> HttpResponse:
    log.error("The database does not answer", extra={"path": request.path, "error": str(error)})
    # Without the request, so that the page's frame asks the database nothing.
    return HttpResponse(render_to_string("503.html"), status=HTTPStatus.SERVICE_UNAVAILABLE)


class DatabaseDownMiddleware(MiddlewareMixin):
    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        return _database_down(request, error) if isinstance(error, DATABASE_DOWN) else None


class SignInRequiredMiddleware(LoginRequiredMiddleware):
    def process_view(self, request: HttpRequest, *view: Any) -> Any:
        try:
            return super().process_view(request, *view)
        except DATABASE_DOWN as error:  # Reading the session. `process_exception` hears only of views.
            return _database_down(request, error)

    def handle_no_permission(self, request: Any, view_func: Any) -> Any:
        if not request.htmx:
            return super().handle_no_permission(request, view_func)
        # htmx would follow a plain redirect, and put the sign-in form inside a page that looks alive.
        return HttpResponseClientRedirect(redirect_to_login(request.htmx.current_url_abs_path or "/").url, status=401)
