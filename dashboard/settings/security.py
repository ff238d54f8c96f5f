"""Hosts, cookies, headers and limits. An https public URL turns on all that a TLS proxy needs."""

import hashlib
from urllib.parse import urlsplit

from django.http.request import split_domain_port

from dashboard.settings import environment

SECRET_KEY = environment.secret_key()
PUBLIC_URL = environment.public_url()

LOOPBACK_HOSTS = ["127.0.0.1", "localhost", "[::1]"]
ALLOWED_HOSTS = [*LOOPBACK_HOSTS, split_domain_port(urlsplit(PUBLIC_URL).netloc)[0]] if PUBLIC_URL else LOOPBACK_HOSTS
CSRF_TRUSTED_ORIGINS = [PUBLIC_URL] if PUBLIC_URL else []
# Probes and scrapers come by plain http to a pod's address or a service's name.
PROBE_PATHS = ["/healthz", "/readyz", "/metrics"]

BEHIND_TLS_PROXY = PUBLIC_URL.startswith("https://")
_proxy_count = environment.text("PROXY_COUNT", "1")
if not _proxy_count.isdecimal() or int(_proxy_count) < 1:
    raise environment.bad("PROXY_COUNT", "must be a whole number, at least 1")
PROXY_COUNT = int(_proxy_count)
# An ingress controller has no fixed address, but it has one that the internet cannot use.
_NOT_PUBLIC = "127.0.0.0/8 10.0.0.0/8 172.16.0.0/12 192.168.0.0/16 100.64.0.0/10 ::1 fc00::/7"
TRUSTED_PROXIES = environment.networks("TRUSTED_PROXIES", _NOT_PUBLIC)

SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = BEHIND_TLS_PROXY
SECURE_SSL_HOST = urlsplit(PUBLIC_URL).netloc or None
SECURE_REDIRECT_EXEMPT = [f"^{path.lstrip('/')}$" for path in PROBE_PATHS]
SECURE_HSTS_SECONDS = 180 * 24 * 3600 if BEHIND_TLS_PROXY else 0
# These ask for HSTS on subdomains and for its preloading, which would bind hosts that are not ours.
SILENCED_SYSTEM_CHECKS = ["security.W005", "security.W021"]

# Browsers share cookies among a host's ports, so two instances on one machine need different names.
_instance = hashlib.sha256(f"cookie names {SECRET_KEY}".encode()).hexdigest()[:8]
SESSION_COOKIE_NAME = f"schedwatch_session_{_instance}"
CSRF_COOKIE_NAME = f"schedwatch_csrf_{_instance}"
MESSAGE_STORAGE = "django.contrib.messages.storage.session.SessionStorage"

MAX_BODY_BYTES = 4 * 2**20
# Only a manifest may be larger, and these views decode one at a time. JSON's escapes can double its 16 MiB.
MANIFEST_BODIES = {("/fit/", "multipart/form-data"), ("/api/v1/fit/", "application/json")}
DATA_UPLOAD_MAX_MEMORY_SIZE = 40 * 2**20
DATA_UPLOAD_MAX_NUMBER_FILES = 1_000
TOO_LARGE_MESSAGE = f"The request is larger than the limit of {MAX_BODY_BYTES >> 20} MiB, or 16 MiB for a manifest."
REQUESTS_PER_10_SECONDS = 3000  # From one address, which a whole office may share.
PASSWORD_CHECKS_PER_MINUTE = 30  # From one address. Each costs a good part of a second.

CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        "default-src": ["'self'"],
        "img-src": ["'self'", "data:"],  # Bootstrap's icons
        "base-uri": ["'none'"],
        "object-src": ["'none'"],
        "form-action": ["'self'"],
        "frame-ancestors": ["'none'"],
    },
}
