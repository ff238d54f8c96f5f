"""Probes a control plane: /readyz, the controllers' Leases, and discovery of the kinds that it serves."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

from scheduling.installed import WATCHED_KINDS, detected
from scheduling.kinds.argo_rollout import ARGO_ROLLOUTS
from scheduling.kinds.common.kind import Kind
from scheduling.kinds.common.meta import Identified
from scheduling.kinds.common.podspec import Named, Shape
from scheduling.kinds.lease import CONTROL_PLANE_LEASES, Lease, LeaseSchema, LeaseSpec
from scheduling.kinds.namespace import NAMESPACES
from scheduling.kube.client import Client
from scheduling.kube.errors import KubeError, Refused
from scheduling.kube.listing import parsed
from scheduling.rules.text import first_few

_VERSION = re.compile(r"v\d+\.\d+[\w.+-]{0,100}", re.ASCII)
_READYZ_ATTEMPTS = 3  # With etcd down, each takes the API server two seconds.


@dataclass(frozen=True, slots=True)
class Discovery:
    uid: str = ""  # Of the kube-system namespace. Empty if we may not read it.
    groups: frozenset[str] = frozenset()
    served: dict[str, str] = field(default_factory=dict)  # By a discovered kind's name, the API version to read.
    version: str = ""  # The API server's. Empty if it does not say.
    complete: bool = False  # False until the server is ready: before that it may leave out what it has not loaded.

    @property
    def kinds(self) -> list[Kind[Any]]:
        """The kinds to read from this cluster, each at the version to read."""
        return [
            kind.at_version(self.served[kind.name]) if kind.discovered else kind
            for kind in WATCHED_KINDS
            if not kind.discovered or kind.name in self.served
        ]


@dataclass(frozen=True, slots=True)
class ProbeResult:
    at: datetime
    readyz_failure: str = ""
    leases: dict[Lease, LeaseSpec | None] = field(default_factory=dict)  # Those that exist. None if forbidden.
    discovery: Discovery = Discovery()


class _ServerVersion(Shape, frozen=True):
    git_version: str


class _GroupVersion(Shape, frozen=True):
    group_version: str = ""


class Group(Named, frozen=True):
    versions: tuple[_GroupVersion, ...] = ()


class _Groups(Shape, frozen=True):
    groups: tuple[Group, ...]


class _Resources(Shape, frozen=True):
    resources: tuple[Named, ...]


async def run_probe(client: Client, known: Discovery, *, rediscover: bool) -> ProbeResult:
    """Raises a KubeError if the cluster does not answer."""
    if failure := await _readyz_failure(client):
        # With etcd down, anything more would hang, and this answer must not wait for it.
        return ProbeResult(datetime.now(UTC), failure, discovery=known)
    discovery = known
    if rediscover or not known.complete:
        discovery = replace(await discover(client), version=await server_version(client) or known.version)
    leases = [*CONTROL_PLANE_LEASES, *(lease for each in detected(discovery.served) for lease in each.leases)]
    readings = await _read_leases(client, leases, openshift="config.openshift.io" in discovery.groups)
    return ProbeResult(datetime.now(UTC), leases=readings, discovery=discovery)


async def server_version(client: Client) -> str:
    """Such as "v1.34.1". Empty if it cannot be read: a proxy may refuse /version and pass everything else."""
    try:
        version = parsed(await client.read("/version"), _ServerVersion).git_version
    except KubeError:
        return ""
    return version if _VERSION.fullmatch(version) else ""


async def cluster_uid(client: Client) -> str:
    answer = await _get_if_allowed(client, NAMESPACES.path(name="kube-system"))
    return parsed(answer, Identified).metadata.uid if answer else ""


async def _readyz_failure(client: Client) -> str:
    """A balancer keeps old connections on a sick API server. With no health check, it sends some new ones there too."""
    for attempt in range(_READYZ_ATTEMPTS):
        if not (failure := await _ask_readyz(client, reconnect=attempt > 0)):
            break
    return failure


async def _ask_readyz(client: Client, *, reconnect: bool) -> str:
    try:
        await _get_if_allowed(client, "/readyz", reconnect=reconnect)
    except Refused as error:
        # Only the API server's own report counts. A gateway's 500 or 503 says that we cannot see, no more.
        failed = re.findall(rb"^\[-\]([\w./-]+)", error.body, re.MULTILINE)
        if error.status < 500 or not (failed or b"readyz check failed" in error.body):
            raise
        return first_few({name.decode() for name in failed}) or "no check is named"
    return ""


async def api_groups(client: Client) -> tuple[Group, ...]:
    return parsed(await client.read("/apis"), _Groups).groups


async def discover(client: Client) -> Discovery:
    groups = await api_groups(client)
    served = await served_versions(client, groups, (*WATCHED_KINDS, ARGO_ROLLOUTS))
    return Discovery(await cluster_uid(client), frozenset(group.name for group in groups), served, complete=True)


async def served_versions(client: Client, groups: tuple[Group, ...], kinds: Iterable[Kind[Any]]) -> dict[str, str]:
    """For each discovered kind that the server has, the first of the kind's versions that it serves."""
    prefixes = {"/api/v1", *(f"/apis/{version.group_version}" for group in groups for version in group.versions)}
    resources: dict[str, set[str] | None] = {}
    served = {}
    for kind in kinds:
        for version in kind.versions if kind.discovered else ():
            if (prefix := kind.at_version(version).prefix) not in prefixes:
                continue
            if prefix not in resources:
                resources[prefix] = await _resources(client, prefix)
            # A group alone proves nothing: one may be served in part, as its hub's group is by an OCM member.
            if (names := resources[prefix]) is None or kind.plural in names:
                served[kind.name] = version
                break
    return served


async def _resources(client: Client, prefix: str) -> set[str] | None:
    """None for an aggregated API that is down. Its reflector will say so, and nothing is taken for gone."""
    try:
        return {each.name for each in parsed(await client.read(prefix), _Resources).resources}
    except Refused:
        return None


async def _read_leases(client: Client, leases: list[Lease], *, openshift: bool) -> dict[Lease, LeaseSpec | None]:
    found: dict[Lease, LeaseSpec | None] = {}
    for lease in leases:
        for attempt, path in enumerate(lease.paths(openshift=openshift)):
            try:
                found[lease] = parsed(await client.read(path), LeaseSchema).spec
                break
            except Refused as error:
                if error.status not in (403, 404):
                    raise
                if error.status == 403 and attempt == 0:
                    found[lease] = None
    return found


async def _get_if_allowed(client: Client, path: str, *, reconnect: bool = False) -> bytes | None:
    try:
        return await client.read(path, reconnect=reconnect)
    except Refused as error:
        if error.status in (403, 404):
            return None
        raise
