"""Passwords, their throttling, and OpenID Connect."""

from dataclasses import dataclass, field
from datetime import timedelta
from urllib.parse import urlsplit

from dashboard.settings import environment

AUTH_USER_MODEL = "accounts.User"
AUTHENTICATION_BACKENDS = ["axes.backends.AxesStandaloneBackend", "django.contrib.auth.backends.ModelBackend"]
LOGIN_URL = LOGOUT_REDIRECT_URL = "accounts:login"
LOGIN_REDIRECT_URL = "/"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator", "OPTIONS": {"min_length": 12}},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
    {"NAME": "django.contrib.auth.password_validation.UserAttributeSimilarityValidator"},
]

# A lock is on one name from one address, so that a stranger's guesses shut out nobody else.
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_USERNAME_CALLABLE = "dashboard.accounts.locks.lock_name"
AXES_FAILURE_LIMIT = "dashboard.accounts.locks.failure_limit"
AXES_COOLOFF_TIME = timedelta(minutes=15)
AXES_RESET_ON_SUCCESS = True
AXES_RESET_COOL_OFF_ON_FAILURE_DURING_LOCKOUT = False
AXES_LOCKOUT_TEMPLATE = "accounts/locked.html"
AXES_DISABLE_ACCESS_LOG = True
AXES_ENABLE_ADMIN = False


@dataclass(frozen=True)
class Provider:
    issuer: str
    client_id: str
    client_secret: str = field(repr=False)
    groups_claim: str
    roles: tuple[tuple[str, str], ...]  # (group, role)


def _provider() -> Provider | None:
    issuer = environment.url("OIDC_ISSUER", "https", "http")
    client_id = environment.text("OIDC_CLIENT_ID")
    client_secret = environment.text("OIDC_CLIENT_SECRET")
    roles = tuple(
        (group.strip(), role)
        for role in ("viewer", "operator", "admin")
        for group in environment.text(f"OIDC_{role.upper()}_GROUPS").split(",")
        if group.strip()
    )
    needed = {"ISSUER": issuer, "CLIENT_ID": client_id, "CLIENT_SECRET": client_secret}
    if not roles and not any(needed.values()):
        return None
    for name, value in needed.items():
        if not value:
            raise environment.bad(f"OIDC_{name}", "must be set too, for single sign-on")
    if not roles:
        raise environment.bad(
            "OIDC_ADMIN_GROUPS",
            "must name a group, unless SCHEDWATCH_OIDC_OPERATOR_GROUPS or SCHEDWATCH_OIDC_VIEWER_GROUPS does",
        )
    if issuer.startswith("http:") and urlsplit(issuer).hostname not in ("127.0.0.1", "localhost", "::1"):
        raise environment.bad("OIDC_ISSUER", "must start with https://")
    return Provider(
        issuer.rstrip("/"), client_id, client_secret, environment.text("OIDC_GROUPS_CLAIM", "groups"), roles
    )


OIDC = _provider()
