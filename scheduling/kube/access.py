"""Asks a cluster who we are and what we may do. The reviews are POSTs, but a server stores nothing of them."""

from collections.abc import Iterable
from typing import Any, Generic, TypeVar

import msgspec

from scheduling.installed import MEMBER_KINDS, WATCHED_KINDS
from scheduling.kinds.common.permissions import Permission
from scheduling.kube.client import Client
from scheduling.kube.errors import KubeError, Refused
from scheduling.kube.listing import parsed
from scheduling.kube.probe import Group, api_groups, served_versions
from scheduling.rbac.access import Access, judge
from scheduling.rbac.features import features_for, needed_by
from scheduling.rbac.policy_rules import Rule

T = TypeVar("T")

AUTHORIZATION = "authorization.k8s.io/v1"
# A rules review is for one namespace. In one that nobody has, it shows only what holds in all of them.
UNUSED_NAMESPACE = "schedwatch-no-such-namespace"
UNUSED_NAME = "schedwatch-no-such-object"


class _Review(msgspec.Struct, Generic[T]):
    status: T


class _UserInfo(msgspec.Struct):
    username: str = ""


class _Who(msgspec.Struct, rename="camel"):
    user_info: _UserInfo


class _Rules(msgspec.Struct, rename="camel"):
    resource_rules: list[Rule] | None = None
    non_resource_rules: list[Rule] | None = None
    incomplete: bool = False


class _Verdict(msgspec.Struct):
    allowed: bool


async def review(client: Client) -> Access:
    """Raises no KubeError. Takes a few requests, and one more for each permission that the rules leave open."""
    groups: dict[str, Group] = {}
    user = ""
    try:
        groups, unserved = await _groups(client)
        user = await _user(client)
        needed = needed_by(features_for(groups, unserved))
        if (allowed := await _allowed(client, needed)) is not None:
            return judge(groups, allowed, user, unserved=unserved)
        # A proxy may pass only GET, as Karmada's can. A read can then be tried, but a write cannot.
        writes = [each for each in needed if each.verb not in ("get", "list", "watch")]
        allowed = {each for each in needed if each not in writes and await _can_read(client, each, groups)}
        return judge(groups, allowed, user, unknown=writes, unserved=unserved)
    except KubeError as error:
        if isinstance(error, Refused) and error.status != 401:
            return judge(groups, (), user, problem=f"cannot find out what we may do: {error}")
        return Access(reachable=False, problem=str(error))


async def hub_problem(client: Client, hubs: Iterable[str]) -> str:
    """A hub passes /readyz and lists its API group even while the aggregated server behind that group is down."""
    for flavor in hubs:
        try:
            await client.read(MEMBER_KINDS[flavor].path(), query={"limit": "1"})
        except KubeError as error:
            if not (isinstance(error, Refused) and error.status == 403):  # The features name a missing right.
                return f"its members cannot be read: {error}"
    return ""


async def _groups(client: Client) -> tuple[dict[str, Group], set[Permission]]:
    """Without those that lack every resource which we read from them, as the hub's group does on an OCM member.

    Beside them come the rights to the kinds that are not served.
    """
    groups = await api_groups(client)
    everywhere = {kind.group for kind in WATCHED_KINDS if not kind.discovered}
    optional = [kind for kind in WATCHED_KINDS if kind.group not in everywhere]
    served = await served_versions(client, groups, optional)
    lacking = {kind.group for kind in optional} - {kind.group for kind in optional if kind.name in served}
    unserved = {each for kind in optional if kind.name not in served for each in kind.read_rule}
    return {group.name: group for group in groups if group.name not in lacking}, unserved


async def _user(client: Client) -> str:
    who = await _ask_if_served(client, "authentication.k8s.io/v1", "SelfSubjectReview", {}, _Who)
    return who.user_info.username if who else ""


async def _allowed(client: Client, needed: list[Permission]) -> set[Permission] | None:
    """None if we may not ask."""
    found = await _ask_if_served(
        client, AUTHORIZATION, "SelfSubjectRulesReview", {"namespace": UNUSED_NAMESPACE}, _Rules
    )
    found = found or _Rules(incomplete=True)
    rules = (found.resource_rules or []) + (found.non_resource_rules or [])
    try:
        return {
            permission
            for permission in needed
            if any(rule.allows(permission) for rule in rules)
            # A cloud's own authorizer lists no rules, and a namespace may grant what the cluster does not.
            or ((found.incomplete or permission.namespace) and await _may(client, permission))
        }
    except Refused as error:
        if error.status == 403:
            return None
        raise


async def _can_read(client: Client, permission: Permission, groups: dict[str, Group]) -> bool:
    """Tries the smallest read that needs the permission. Rights are checked first, so a 404 says that we have it."""
    queries = {
        "list": {"limit": "1"},
        "watch": {"watch": "true", "resourceVersion": "0", "fieldSelector": f"metadata.name={UNUSED_NAME}"},
    }
    try:
        (await client.stream(_path(permission, groups), query=queries.get(permission.verb))).close()
        return True
    except Refused as error:
        if error.status in (403, 404):
            return error.status == 404
        raise


def _path(permission: Permission, groups: dict[str, Group]) -> str:
    if permission.is_path:
        return permission.resource
    versions = groups[permission.group].versions if permission.group in groups else ()
    version = versions[0].group_version if versions else f"{permission.group}/v1"
    parts = (
        f"/apis/{version}" if permission.group else "/api/v1",
        permission.namespace and permission.resource != "namespaces" and f"namespaces/{permission.namespace}",
        permission.resource,
        permission.verb == "get" and (permission.name or UNUSED_NAME),
    )
    return "/".join(part for part in parts if part)


async def _may(client: Client, permission: Permission) -> bool:
    if permission.is_path:
        spec = {"nonResourceAttributes": {"verb": permission.verb, "path": permission.resource}}
    else:
        spec = {"resourceAttributes": msgspec.to_builtins(permission)}
    return (await _ask(client, AUTHORIZATION, "SelfSubjectAccessReview", spec, _Verdict)).allowed


async def _ask(client: Client, version: str, kind: str, spec: dict[str, Any], status: type[T]) -> T:
    body = {"apiVersion": version, "kind": kind} | ({"spec": spec} if spec else {})
    answer = await client.read(f"/apis/{version}/{kind.lower()}s", body=body)
    return parsed(answer, _Review[status]).status  # type: ignore[valid-type]


async def _ask_if_served(client: Client, version: str, kind: str, spec: dict[str, Any], status: type[T]) -> T | None:
    try:
        return await _ask(client, version, kind, spec, status)
    except Refused as error:
        if error.status in (403, 404):
            return None
        raise
