"""Reads the SCHEDWATCH_* variables. An error names the variable and never repeats a URL, which may hold a password."""

import os
import secrets
from ipaddress import IPv4Network, IPv6Network, ip_network
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import environ
from filelock import FileLock

from dashboard.folders import data_dir


def text(name: str, default: str = "") -> str:
    return os.environ.get(f"SCHEDWATCH_{name}", "").strip() or default


def bad(name: str, problem: str) -> SystemExit:
    # Settings load under Django's own commands too, where any other exception would print a traceback.
    return SystemExit(f"schedwatch: SCHEDWATCH_{name} {problem}")


def url(name: str, *schemes: str) -> str:
    value = text(name)
    if not value:
        return ""
    if not value.startswith(tuple(f"{scheme}://" for scheme in schemes)):
        raise bad(name, f"must start with {' or '.join(f'{scheme}://' for scheme in schemes)}")
    try:
        parts = urlsplit(value)
        # A raw / or # in a password makes the rest of it look like a path or a fragment.
        valid = parts.port != 0 and "@" not in parts.path + parts.query and not parts.fragment
    except ValueError:
        valid = False
    if not valid:
        raise bad(name, "is not a valid URL. Check its port, and percent-encode any / ? # [ ] or @ in a password")
    return value


def public_url() -> str:
    """The origin, spelled as browsers send it."""
    parts = urlsplit(url("PUBLIC_URL", "https", "http"))
    if not parts.scheme:
        return ""
    if not parts.hostname or parts.username or parts.query or parts.path.strip("/"):
        raise bad("PUBLIC_URL", "must be a host with no path, such as https://schedwatch.example.com")
    return f"{parts.scheme}://{parts.netloc.lower().removesuffix(':443' if parts.scheme == 'https' else ':80')}"


def channels() -> dict[str, list[str]]:
    """The URLs in each SCHEDWATCH_CHANNEL_* variable, by the rest of its name in lower case."""
    prefix = "SCHEDWATCH_CHANNEL_"
    named = {
        key.removeprefix(prefix).lower(): urls.split() for key, urls in os.environ.items() if key.startswith(prefix)
    }
    for name in named.keys() & {"alerts", "notices"}:
        raise bad(f"CHANNEL_{name.upper()}", f"has a reserved name. Use SCHEDWATCH_{name[:-1].upper()}_URLS")
    return named


def networks(name: str, default: str) -> list[IPv4Network | IPv6Network]:
    try:
        return [ip_network(each) for each in text(name, default).replace(",", " ").split()]
    except ValueError:
        raise bad(name, "must list addresses or networks, such as 192.0.2.7, 10.0.0.0/8") from None


def _private_file(name: str) -> Path:
    """Make the file if it is missing, for its owner's eyes only even in a folder that others can read."""
    path = data_dir() / name
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not path.exists():
            path.touch(mode=0o600)
        if not os.access(path, os.R_OK | os.W_OK):
            raise bad("DATA_DIR", f"cannot be used: this user may not read and write {path}")
    except OSError as error:
        raise bad("DATA_DIR", f"cannot be used: {error.strerror}: {error.filename}") from None
    return path


def secret_key() -> str:
    if key := text("SECRET_KEY"):
        return key
    path = _private_file("secret-key")
    with FileLock(_private_file("secret-key.lock"), mode=0o600):
        if not path.read_text().strip():
            try:
                path.write_text(secrets.token_urlsafe(50))
            except OSError as error:
                raise bad("DATA_DIR", f"cannot be used: {error.strerror}: {path}") from None
        return path.read_text().strip()


def database() -> dict[str, Any]:
    address = url("DATABASE_URL", "postgres", "postgresql")
    if not address:
        return {
            "ENGINE": "django.db.backends.sqlite3",
            "NAME": _private_file("schedwatch.sqlite3"),
            "CONN_MAX_AGE": None,
            "OPTIONS": {
                "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL",
                "transaction_mode": "IMMEDIATE",
                "timeout": 20,
            },
        }
    config = environ.Env.db_url_config(address)
    if not config["NAME"]:
        raise bad("DATABASE_URL", "must name a database, as in postgres://user:password@host/schedwatch")
    options = {"connect_timeout": 5, "tcp_user_timeout": 15_000, **config.get("OPTIONS", {})}
    return config | {
        "CONN_MAX_AGE": None,
        "CONN_HEALTH_CHECKS": True,
        "DISABLE_SERVER_SIDE_CURSORS": True,  # Behind PgBouncer the next statement may run in another session.
        "OPTIONS": options,
    }
