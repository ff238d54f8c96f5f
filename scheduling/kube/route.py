"""The way to an API server, direct or through a proxy, and in plain words why it failed."""

import http.client
import re
import socket
import ssl
from typing import Any
from urllib.parse import unquote

from requests.utils import get_environ_proxies  # Knows address ranges in NO_PROXY, as kubectl does.
from urllib3.connection import HTTPConnection, HTTPSConnection, ProxyConfig
from urllib3.util import Url, make_headers, parse_url

from scheduling.kube.context import is_loopback
from scheduling.kube.entries import Cluster

_PORTS = {"http": 80, "https": 443, "socks5": 1080, "socks5h": 1080}
# Probes keep a quiet watch alive through load balancers, and end one whose peer has vanished.
_PROBES = {"TCP_KEEPIDLE": 30, "TCP_KEEPINTVL": 10, "TCP_KEEPCNT": 3}
_SOCKET_OPTIONS: list[tuple[int, int, int | bytes]] = [
    (socket.IPPROTO_TCP, socket.TCP_NODELAY, 1),
    (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1),
    *((socket.IPPROTO_TCP, getattr(socket, name), value) for name, value in _PROBES.items() if hasattr(socket, name)),
]
_UNKNOWN_AUTHORITY = {2, 7, 18, 19, 20, 21}  # OpenSSL's X509_V_ERR codes.


class Route:
    def __init__(self, cluster: Cluster) -> None:
        self.server = parse_url(cluster.server)
        self._server_name = cluster.tls_server_name or None
        proxy = cluster.proxy_url or _proxy_from_environment(self.server)
        self._proxy = parse_url(proxy if "://" in proxy else f"http://{proxy}") if proxy else None
        self._socks = bool(self._proxy and str(self._proxy.scheme).startswith("socks"))
        # A plain request is handed to an HTTP proxy whole; anything else goes through a tunnel.
        forwarded = self._proxy and not self._socks and self.server.scheme == "http"
        self.prefix = cluster.server if forwarded else self.server.path or ""
        self.headers = self._proxy_headers() if forwarded else {}

    def __str__(self) -> str:
        return _address(self.server) + (f" through proxy {_address(self._proxy)}" if self._proxy else "")

    def dial(self, tls: ssl.SSLContext | None, timeout: float) -> Any:
        """A connected socket, or what urllib3 offers in its place for TLS inside TLS."""
        connection = self._connection(tls, {"timeout": timeout, "socket_options": _SOCKET_OPTIONS})
        try:
            connection.connect()
        except BaseException:
            connection.close()
            raise
        return connection.sock

    def explain(self, error: BaseException) -> str:
        """The same words for the same failure, so that a standing cause is recorded once."""
        while inner := getattr(error, "socket_err", None) or error.__cause__ or _hidden_by_urllib3(error):
            error = inner
        first_hop = f"proxy {_address(self._proxy)}" if self._proxy else str(self)
        match error:
            case ConnectionRefusedError():
                return f"connection refused by {first_hop}"
            case socket.gaierror():
                return f"cannot look up the address of {first_hop}"
            case TimeoutError():
                return f"timed out waiting for {self}"
            case ssl.SSLCertVerificationError(verify_code=code) if code in _UNKNOWN_AUTHORITY:
                return f"certificate signed by unknown authority at {self}"
            case ssl.SSLCertVerificationError():
                return f"certificate of {self} is not valid: {error.verify_message.rstrip('.')}"
            case ConnectionError() | ssl.SSLEOFError() | ssl.SSLZeroReturnError() | http.client.IncompleteRead():
                return f"connection to {self} closed before the answer was complete"
            case ssl.SSLError():
                return f"TLS with {self} failed: {str(error.reason).lower().replace('_', ' ')}"
            case OSError() if refusal := re.match(r"Tunnel connection failed: (\d+)", str(error)):
                return f"{first_hop} answered {refusal[1]} when asked for {_address(self.server)}"
            case OSError():
                return f"cannot reach {self}: {str(error.strerror or error).lower()}"
        return f"{self} did not answer in valid HTTP"

    def _connection(self, tls: ssl.SSLContext | None, options: dict[str, Any]) -> HTTPConnection:
        proxy, server = self._proxy, _endpoint(self.server)
        if tls:
            options |= {"ssl_context": tls, "server_hostname": self._server_name}
        if not proxy:
            return (HTTPSConnection if tls else HTTPConnection)(*server, **options)
        if self._socks:
            return self._socks_connection(proxy, bool(tls), options)
        if not tls:
            return (HTTPSConnection if proxy.scheme == "https" else HTTPConnection)(*_endpoint(proxy), **options)
        # As in kubectl, an https proxy is checked against the same authorities as the server.
        config = ProxyConfig(tls, False, None, None)
        connection = HTTPSConnection(*_endpoint(proxy), proxy=proxy, proxy_config=config, **options)
        connection.set_tunnel(str(self.server.host), server[1], self._proxy_headers(), str(proxy.scheme))
        return connection

    def _socks_connection(self, proxy: Url, secure: bool, options: dict[str, Any]) -> HTTPConnection:
        from urllib3.contrib.socks import SOCKSConnection, SOCKSHTTPSConnection, SOCKSProxyManager

        username, _, password = (proxy.auth or "").partition(":")
        # As in kubectl, the proxy looks up the server's name.
        manager = SOCKSProxyManager(
            f"socks5h://{_address(proxy)}", unquote(username) or None, unquote(password) or None
        )
        socks = manager.connection_pool_kw["_socks_options"]
        return (SOCKSHTTPSConnection if secure else SOCKSConnection)(socks, *_endpoint(self.server), **options)

    def _proxy_headers(self) -> dict[str, str]:
        if not self._proxy or not self._proxy.auth:
            return {}
        return make_headers(proxy_basic_auth=unquote(self._proxy.auth, "latin-1"))


def _proxy_from_environment(server: Url) -> str:
    return "" if is_loopback(str(server.host)) else get_environ_proxies(server.url).get(str(server.scheme), "")


def _hidden_by_urllib3(error: BaseException) -> BaseException | None:
    return error.__context__ if type(error).__module__.startswith("urllib3") else None


def _endpoint(url: Url) -> tuple[str, int]:
    return str(url.host).strip("[]"), url.port or _PORTS.get(str(url.scheme), 80)


def _address(url: Url) -> str:
    return f"{url.host}:{_endpoint(url)[1]}"
