"""Finds reservations whose status differs from what their pods take."""

from collections.abc import Iterator
from datetime import datetime

from scheduling.integrations.koordinator.findings.base import of_reservation
from scheduling.integrations.koordinator.reservation import RESERVATIONS, Balance, own_balances
from scheduling.kinds.common.quantities import format_amounts, minus, nonzero
from scheduling.rules.findings.base import Finding, FindingInputs, FindingRule
from scheduling.rules.text import first_few, pluralize


def _find(inputs: FindingInputs, now: datetime) -> Iterator[Finding]:
    for balance in own_balances(inputs.cluster_usage.balances.values()):
        if balance.reservation.holds_room and (detail := _drift(balance)):
            yield of_reservation(RULE, balance.reservation, detail)


def _drift(balance: Balance) -> str:
    # Koordinator does not count pod slots.
    ours, theirs = (nonzero(amounts | {"pods": 0}) for amounts in (balance.allocated, balance.reservation.reported))
    owners = {pod.uid: pod.name for pod in balance.owners}
    reported = {owner.uid: owner.name for owner in balance.reservation.reported_owners}
    if ours == theirs and owners.keys() == reported.keys():
        return ""
    detail = (
        f"Koordinator reports {format_amounts(theirs)} allocated to {pluralize(len(reported), 'pod')}; "
        f"we count {format_amounts(ours)} in {pluralize(len(owners), 'bound pod')}."
    )
    if ours != theirs and format_amounts(ours) == format_amounts(theirs):
        gaps = {name: abs(value) for name, value in minus(ours, theirs).items()}
        detail += f" They differ by {format_amounts(gaps)}."
    if extra := [name for uid, name in reported.items() if uid not in owners]:
        detail += f" Only Koordinator counts {first_few(extra)}."
    if absent := [name for uid, name in owners.items() if uid not in reported]:
        detail += f" Only we count {first_few(absent)}."
    return detail


RULE = FindingRule(
    kind="drift",
    meaning="Koordinator's figure or owners differ from ours.",
    handling="Shows both.",
    advice="Koordinator usually corrects this within moments. If it lasts, restart koord-scheduler.",
    needs=RESERVATIONS,
    find=_find,
)
