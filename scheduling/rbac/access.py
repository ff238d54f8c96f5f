"""The verdict on a cluster's permissions: which features are on, and the commands that grant what is missing."""

import shlex
from collections.abc import Collection, Sequence

import msgspec

from scheduling.installed import HUB_TYPES, RESERVATIONS, WATCHED_KINDS, detected
from scheduling.kinds.common.permissions import Feature, Permission, Role
from scheduling.rbac.features import features_for
from scheduling.rbac.policy_rules import Rule, as_rules

UNKNOWN_USER = "USER_NAME"  # Stands in the commands where a server older than 1.28 cannot say who we are.
# Unlike `apply` or `create`, this only ever adds to a role, and may be run twice.
_RECONCILE = "--dry-run=client -o yaml | kubectl auth reconcile -f -"


class FeatureAccess(msgspec.Struct, frozen=True):
    key: str
    title: str
    role: Role
    required: bool
    on: bool
    missing: tuple[str, ...] = ()
    grant: str = ""  # Shell commands, for an admin of that cluster.


class Access(msgspec.Struct, frozen=True):
    """What we may do in one cluster. If a `problem` kept us from finding out, `features` is empty."""

    reachable: bool
    problem: str = ""
    user: str = ""
    hubs: tuple[str, ...] = ()  # Keys of HUB_TYPES.
    koordinator: bool = False  # Whether it has reservations. The API and `check --json` use this name.
    add_ons: tuple[str, ...] = ()  # The names of its other integrations, such as "kueue".
    features: tuple[FeatureAccess, ...] = ()
    unknown: tuple[str, ...] = ()  # Titles of features that need a write, where we may not ask about our rights.
    version: str = ""  # The API server's, such as "v1.34.1". Empty if it does not say.

    @property
    def usable(self) -> bool:
        return self.reachable and not self.problem and all(each.on for each in self.features if each.required)

    @property
    def detected(self) -> list[str]:
        return [f"{HUB_TYPES[name].title} hub" for name in self.hubs] + [name.capitalize() for name in self.add_ons]


def judge(
    groups: Collection[str],
    allowed: Collection[Permission],
    user: str,
    *,
    problem: str = "",
    unknown: Collection[Permission] = (),
    unserved: Collection[Permission] = (),
) -> Access:
    """The verdict on a reachable cluster that serves these API groups."""
    features = [] if problem else features_for(groups, unserved)
    undecided = [feature for feature in features if any(each in unknown for each in feature.permissions)]
    served = {kind.name for kind in WATCHED_KINDS if kind.group in groups}
    return Access(
        reachable=True,
        problem=problem,
        user=user,
        hubs=tuple(name for name, hub in HUB_TYPES.items() if hub.members.group in groups),
        koordinator=RESERVATIONS.kind.group in groups,
        add_ons=tuple(each.name for each in detected(served) if not each.hub),
        features=tuple(_judge(feature, allowed, user) for feature in features if feature not in undecided),
        unknown=tuple(feature.title for feature in undecided),
    )


def _judge(feature: Feature, allowed: Collection[Permission], user: str) -> FeatureAccess:
    missing = [permission for permission in feature.permissions if permission not in allowed]
    return FeatureAccess(
        key=feature.key,
        title=feature.title,
        role=feature.role,
        required=feature.required,
        on=not missing,
        missing=tuple(map(str, missing)),
        grant=_grant(f"schedwatch-{feature.key}", missing, user or UNKNOWN_USER) if missing else "",
    )


def _grant(role: str, permissions: Sequence[Permission], user: str) -> str:
    commands = [["clusterrole", role, *_flags(rule)] for rule in as_rules(permissions)]
    commands.append(["clusterrolebinding", role, f"--clusterrole={role}", f"--user={user}"])
    return " &&\n".join(f"kubectl create {shlex.join(words)} {_RECONCILE}" for words in commands)


def _flags(rule: Rule) -> list[str]:
    resources = [f"{resource}.{group}".rstrip(".") for group in rule.api_groups for resource in rule.resources]
    values = {
        "verb": rule.verbs,
        "resource": resources,
        "resource-name": rule.resource_names,
        "non-resource-url": rule.paths,
    }
    return [f"--{flag}={','.join(value)}" for flag, value in values.items() if value]
