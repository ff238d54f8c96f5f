"""The web server."""

import json
import re
import socket
from collections.abc import Iterable
from ipaddress import ip_address
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from django.conf import settings
from django.core.wsgi import get_wsgi_application
from waitress.channel import HTTPChannel
from waitress.proxy_headers import proxy_headers_middleware
from waitress.server import create_server
from waitress.task import ErrorTask
from waitress.utilities import RequestEntityTooLarge

# Waitress hangs up on a body past this size, and a client that is still sending may miss the answer. So it takes in
# somewhat more than Django's limit, for the middleware to refuse in good order.
HANG_UP_BYTES = 48 * 1024 * 1024
_FORWARDED = {"x-forwarded-for", "x-forwarded-host", "x-forwarded-proto"}


class _TooLarge(RequestEntityTooLarge):
    def to_response(self, ident: str | None = None) -> Any:
        body = json.dumps({"detail": self.body}).encode()
        return f"{self.code} {self.reason}", [("Content-Type", "application/json")], body


class _ErrorTask(ErrorTask):
    request: Any

    def execute(self) -> None:
        if isinstance(self.request.error, RequestEntityTooLarge):
            self.request.error = _TooLarge(settings.TOO_LARGE_MESSAGE)
        super().execute()


class _Channel(HTTPChannel):
    error_task_class = _ErrorTask


def make_server(host: str, port: int) -> Any:
    """Bind the web server, or raise OSError. Its `run()` serves, and `effective_port` is the port that it got."""
    from scheduling.tasks.limits import MAX_SIMULATIONS  # It needs Django to be set up.

    listener = _listen(host, port)
    application = get_wsgi_application()
    server: Any = create_server(
        behind_proxy(application) if settings.BEHIND_TLS_PROXY else application,
        sockets=[listener],
        ident="schedwatch",
        threads=8 + MAX_SIMULATIONS,  # Each holds one while it waits, and the deploy gate must not queue behind them.
        connection_limit=500,  # A browser keeps up to six open.
        asyncore_use_poll=True,  # select() fails on descriptors above 1023, and each cluster's watches take several.
        max_request_body_size=HANG_UP_BYTES,
        recv_bytes=256 * 1024,  # One thread reads every request, and waits for the interpreter after each read.
        # A proxy that does not state the scheme must not be sent round in redirects.
        url_scheme="https" if settings.BEHIND_TLS_PROXY else "http",
        clear_untrusted_proxy_headers=not settings.BEHIND_TLS_PROXY,
    )
    server.channel_class = _Channel
    # A socket for both families shows an IPv4 peer as ::ffff:192.0.2.1, which is in no trusted network.
    server.fix_addr = lambda peer: (re.sub(r"^::ffff:(?=.*\.)", "", peer[0]), *peer[1:])
    return server


def _listen(host: str, port: int) -> socket.socket:
    if host != "*":
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    both = socket.has_dualstack_ipv6()
    return socket.create_server(("", port), family=socket.AF_INET6 if both else socket.AF_INET, dualstack_ipv6=both)


def behind_proxy(application: WSGIApplication) -> WSGIApplication:
    """Take the client's address and scheme from trusted peers only. Waitress by itself trusts one address, or all."""

    def choose(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        peer = ip_address(environ["REMOTE_ADDR"])
        trusted = "*" if any(peer in network for network in settings.TRUSTED_PROXIES) else None
        if trusted and "HTTP_X_FORWARDED_FOR" in environ:
            environ["schedwatch.forwarded_by"] = str(peer)  # Password locks are kept apart by it.
        translated = proxy_headers_middleware(application, trusted, settings.PROXY_COUNT, _FORWARDED)
        return translated(environ, start_response)

    return choose
