"""The core's tables joined with those of the integrations. Code above the rules reads them from here."""

from collections.abc import Collection
from typing import Any

from scheduling.integrations import INTEGRATIONS, QUEUE_SYSTEMS
from scheduling.integrations.base import Integration, TaintCheck
from scheduling.integrations.hubs.placements import PLACEMENT_KINDS
from scheduling.kinds import CORE_KINDS
from scheduling.kinds.common.kind import Kind
from scheduling.kinds.controller import CONTROLLER_KINDS
from scheduling.kinds.event import CREATE_FAILURES, START_FAILURES
from scheduling.manifests.operators import OPERATED_KINDS
from scheduling.rules.findings import CORE_FINDING_RULES
from scheduling.rules.text import as_title
from scheduling.simulator.results import Stage

WATCHED_KINDS = (*CORE_KINDS, *OPERATED_KINDS, *(kind for each in INTEGRATIONS for kind in each.kinds))
HUB_TYPES = {each.hub.name: each.hub for each in INTEGRATIONS if each.hub}
MEMBER_KINDS = {name: hub.members for name, hub in HUB_TYPES.items()}
HUBS_WITH_CERTAIN_UIDS = {name for name, hub in HUB_TYPES.items() if hub.uid_is_certain}
TAINT_CHECKS = {each.name: each.taint_check for each in INTEGRATIONS if each.taint_check}  # By type of hub.
# Reservations have one table, so a second add-on that has them must fail here.
[RESERVATIONS] = [each.reservations for each in INTEGRATIONS if each.reservations]
# The hubs share their rules, so a rule may be listed more than once.
FINDING_RULES = tuple(dict.fromkeys((*CORE_FINDING_RULES, *(rule for each in INTEGRATIONS for rule in each.findings))))
FINDING_KINDS = list(dict.fromkeys(rule.kind for rule in FINDING_RULES))
# For each of those, the keys of a cluster's `unread` that leave its queues old.
QUEUE_SOURCES = {name: ("pending", *(kind.name for kind in each.kinds)) for name, each in QUEUE_SYSTEMS.items()}

_STAGE_KINDS: dict[Stage, tuple[Kind[Any], ...]] = {
    Stage.NOT_PLACED: PLACEMENT_KINDS,
    Stage.QUEUED: tuple(kind for each in QUEUE_SYSTEMS.values() for kind in each.kinds),
    Stage.NOT_CREATED: (*CONTROLLER_KINDS, CREATE_FAILURES),
    Stage.NOT_STARTED: (START_FAILURES,),
}
# For each stage, the keys of a cluster's `unread` that leave its pending groups old or incomplete.
PENDING_SOURCES: dict[str, tuple[str, ...]] = {
    stage: ("pending", *(kind.name for kind in _STAGE_KINDS.get(stage, ()))) for stage in Stage
}


def advice_for(kind: str, group: str) -> str:
    """Empty for a kind of finding that a newer release has stored."""
    by_group = {rule.group: rule.advice for rule in FINDING_RULES if rule.kind == kind}
    return by_group.get(group) or next(iter(by_group.values()), "")


def detected(served: Collection[str]) -> list[Integration]:
    """The integrations of a cluster that serves the kinds of these names, without those that only simulations use."""
    known = (each for each in INTEGRATIONS if each.kinds and not each.kinds[0].only_for_simulation)
    return [each for each in known if each.kinds[0].name in served]


def taint_check_for(flavor: str, effect: str | None) -> TaintCheck | None:
    check = TAINT_CHECKS.get(flavor)
    return check if check and check.effect == effect else None


def finding_kind_choices() -> list[tuple[str, str]]:
    """For a model's field. As it is a function, a new kind of finding needs no migration."""
    return [(kind, as_title(kind)) for kind in FINDING_KINDS]


def hub_type_choices() -> list[tuple[str, str]]:
    """For a model's field. As it is a function, a new type of hub needs no migration."""
    return [(hub.name, hub.title) for hub in HUB_TYPES.values()]
