"""Asks a cluster who we are and what we may do. The reviews are POSTs, but a server stores nothing of them."""

from typing import Any, Generic, TypeVar

import msgspec

from scheduling.kube.client import Client
from scheduling.kube.errors import KubeError, Refused
from scheduling.kube.kinds import parsed
from scheduling.kube.probe import api_groups
from scheduling.rules.permissions import Access, Permission, Rule, features_for, judge, needed_by

T = TypeVar("T")

AUTHORIZATION = "authorization.k8s.io/v1"
# A rules review is for one namespace. In one that nobody has, it shows only what holds in all of them.
UNUSED_NAMESPACE = "schedwatch-no-such-namespace"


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


def review(client: Client) -> Access:
    """Never raises. Takes three requests, and one more for each permission that the server's rules leave open."""
    groups: set[str] = set()
    user = ""
    try:
        groups = {group.name for group in api_groups(client)}
        user = _user(client)
        return judge(groups, _allowed(client, needed_by(features_for(groups))), user)
    except KubeError as error:
        if isinstance(error, Refused) and error.status != 401:
            return judge(groups, (), user, problem=f"cannot find out what we may do: {error}")
        return Access(reachable=False, problem=str(error))


def _user(client: Client) -> str:
    who = _ask_if_served(client, "authentication.k8s.io/v1", "SelfSubjectReview", {}, _Who)
    return who.user_info.username if who else ""


def _allowed(client: Client, needed: list[Permission]) -> set[Permission]:
    found = _ask_if_served(client, AUTHORIZATION, "SelfSubjectRulesReview", {"namespace": UNUSED_NAMESPACE}, _Rules)
    found = found or _Rules(incomplete=True)
    rules = (found.resource_rules or []) + (found.non_resource_rules or [])
    return {
        permission
        for permission in needed
        if any(rule.allows(permission) for rule in rules)
        # A cloud's own authorizer lists no rules, and a namespace may grant what the cluster does not.
        or ((found.incomplete or permission.namespace) and _may(client, permission))
    }


def _may(client: Client, permission: Permission) -> bool:
    if permission.is_path:
        spec = {"nonResourceAttributes": {"verb": permission.verb, "path": permission.resource}}
    else:
        spec = {"resourceAttributes": msgspec.to_builtins(permission)}
    return _ask(client, AUTHORIZATION, "SelfSubjectAccessReview", spec, _Verdict).allowed


def _ask(client: Client, version: str, kind: str, spec: dict[str, Any], status: type[T]) -> T:
    body = {"apiVersion": version, "kind": kind} | ({"spec": spec} if spec else {})
    answer = client.request("POST", f"/apis/{version}/{kind.lower()}s", body=body)
    return parsed(answer, _Review[status]).status  # type: ignore[valid-type]


def _ask_if_served(client: Client, version: str, kind: str, spec: dict[str, Any], status: type[T]) -> T | None:
    try:
        return _ask(client, version, kind, spec, status)
    except Refused as error:
        if error.status in (403, 404):
            return None
        raise
