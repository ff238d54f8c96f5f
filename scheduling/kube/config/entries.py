"""The parts of a kubeconfig's entries that decide how we connect, checked and made comparable."""

import os
from pathlib import Path
from typing import Any, Self, TypeVar

import msgspec
from msgspec import field
from msgspec.structs import replace

from scheduling.kinds.common.drop_nulls import without_nulls

EXEC_EXTENSION = "client.authentication.k8s.io/exec"
_CREDENTIAL_KEYS = {"token", "tokenFile", "exec", "client-certificate", "client-certificate-data"}


class Entry(msgspec.Struct, frozen=True, omit_defaults=True, rename="kebab"):
    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"  # Most fields are secrets.


class ContextEntry(Entry, frozen=True):
    cluster: str = ""
    user: str = ""
    namespace: str = ""


class Extension(Entry, frozen=True):
    name: str = ""
    extension: Any = None


class Cluster(Entry, frozen=True):
    server: str = ""
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    insecure_skip_tls_verify: bool = False
    tls_server_name: str = ""
    proxy_url: str = ""
    disable_compression: bool = False
    extensions: tuple[Extension, ...] = ()

    def anchored(self, folder: Path) -> Self:
        # Other extensions do not affect the connection, and minikube rewrites its own at every start.
        return replace(
            self,
            certificate_authority=_anchored(self.certificate_authority, folder),
            extensions=tuple(each for each in self.extensions if each.name == EXEC_EXTENSION),
        )

    @property
    def files(self) -> list[str]:
        return [self.certificate_authority] if self.certificate_authority else []


class Variable(Entry, frozen=True):
    name: str
    value: str = ""


class Exec(Entry, frozen=True, rename="camel"):
    command: str
    api_version: str
    args: tuple[str, ...] = ()
    env: tuple[Variable, ...] = ()
    install_hint: str = ""
    provide_cluster_info: bool = False
    interactive_mode: str = ""


class AuthProvider(Entry, frozen=True):
    name: str
    config: dict[str, Any] = {}


class User(Entry, frozen=True):
    token: str = ""
    token_file: str = field(default="", name="tokenFile")
    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""
    username: str = ""
    password: str = ""
    exec: Exec | None = None
    auth_provider: AuthProvider | None = None
    as_user: str = field(default="", name="as")
    as_uid: str = ""
    as_groups: tuple[str, ...] = ()
    as_user_extra: dict[str, tuple[str, ...]] = {}

    def anchored(self, folder: Path) -> Self:
        plugin = self.exec
        if plugin and os.sep in plugin.command:  # A bare name is looked up on PATH.
            plugin = replace(plugin, command=_anchored(plugin.command, folder))
        return replace(
            self,
            token_file=_anchored(self.token_file, folder),
            client_certificate=_anchored(self.client_certificate, folder),
            client_key=_anchored(self.client_key, folder),
            exec=plugin,
        )

    @property
    def files(self) -> list[str]:
        return [path for path in (self.token_file, self.client_certificate, self.client_key) if path]

    @property
    def has_certificate(self) -> bool:
        return bool(self.client_certificate or self.client_certificate_data)

    @property
    def has_fixed_credentials(self) -> bool:
        return bool(self.token or self.token_file or self.username or self.auth_provider or self.has_certificate)

    @property
    def has_credentials(self) -> bool:
        return self.has_fixed_credentials or self.exec is not None


E = TypeVar("E", bound=Entry)


def convert(value: Any, kind: type[E]) -> E:
    """Raises msgspec.ValidationError, which names the field and never its value."""
    # A null among a plugin's arguments stays, and is refused: dropping it would run another command.
    entry = msgspec.convert(without_nulls(value, in_lists=False), kind, strict=False)
    # As a template leaves it when a variable is not set. Whoever wrote that did not mean to be anonymous.
    if isinstance(entry, User) and not entry.has_credentials and (blank := _CREDENTIAL_KEYS & value.keys()):
        raise msgspec.ValidationError(f"`{min(blank)}` is empty")
    return entry


def _anchored(path: str, folder: Path) -> str:
    # Links stay unresolved: a mounted Secret rotates by pointing its links somewhere else.
    return os.path.normpath(folder / path) if path else ""
