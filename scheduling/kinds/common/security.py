"""The parts of a pod template that the Pod Security Standards look at."""

from collections.abc import Collection
from functools import lru_cache
from typing import Any

import msgspec
from msgspec import Raw, field
from msgspec.structs import replace

from scheduling.kinds.common.interning import SHARED_CACHE_SIZE
from scheduling.kinds.common.podspec import Named, Port, SecurityContext, Shape


class _Target(Shape, frozen=True):
    host: str = ""


class _Handler(Shape, frozen=True):
    http_get: _Target = _Target()
    tcp_socket: _Target = _Target()


class _Lifecycle(Shape, frozen=True):
    post_start: _Handler = _Handler()
    pre_stop: _Handler = _Handler()


class SecuredContainer(Named, frozen=True):
    security_context: SecurityContext = SecurityContext()
    ports: tuple[Port, ...] = ()
    liveness_probe: _Handler = _Handler()
    readiness_probe: _Handler = _Handler()
    startup_probe: _Handler = _Handler()
    lifecycle: _Lifecycle = _Lifecycle()

    @property
    def names_a_host(self) -> bool:
        probes = self.liveness_probe, self.readiness_probe, self.startup_probe
        handlers = *probes, self.lifecycle.post_start, self.lifecycle.pre_stop
        return any(each.http_get.host or each.tcp_socket.host for each in handlers)


class SecuredPod(Shape, frozen=True):
    containers: tuple[SecuredContainer, ...] = ()
    init_containers: tuple[SecuredContainer, ...] = ()
    security_context: SecurityContext = SecurityContext()
    host_network: bool = False
    host_pid: bool = field(default=False, name="hostPID")
    host_ipc: bool = field(default=False, name="hostIPC")
    host_users: bool = True
    os: Named = Named()
    volumes: tuple[dict[str, Any], ...] = ()


class _Metadata(Shape, frozen=True):
    annotations: dict[str, Any] | None = None


class SecuredTemplate(Shape, frozen=True):
    metadata: _Metadata | None = None
    spec: SecuredPod = SecuredPod()

    @property
    def annotations(self) -> dict[str, Any]:
        """Those that chose an AppArmor or seccomp profile before there were fields for it."""
        every = (self.metadata and self.metadata.annotations) or {}
        return {key: value for key, value in every.items() if ".security." in key}

    def volume_sources(self, replaced: Collection[str] = ()) -> set[str]:
        """`replaced` names the volumes in whose place a StatefulSet puts a claim."""
        volumes = (each for each in self.spec.volumes if each.get("name") not in replaced)
        return {key for each in volumes for key, value in each.items() if key != "name" and value is not None}


_decode = msgspec.json.Decoder(SecuredTemplate).decode
unpack_security = msgspec.msgpack.Decoder(SecuredTemplate).decode


def pack_security(raw_template: Raw, replaced_volumes: Collection[str]) -> bytes:
    """Few questions need it, and packed it is far smaller."""
    template = _decode(raw_template)
    sources = dict.fromkeys(sorted(template.volume_sources(replaced_volumes)), True)
    kept = SecuredTemplate(_Metadata(template.annotations), replace(template.spec, volumes=(sources,)))
    return _shared(msgspec.msgpack.encode(kept))


@lru_cache(SHARED_CACHE_SIZE)
def _shared(packed: bytes) -> bytes:
    return packed
