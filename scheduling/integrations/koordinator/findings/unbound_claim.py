"""Finds pods that claimed a reservation and were never bound."""

from collections.abc import Iterator
from datetime import datetime

from scheduling.integrations.koordinator.claims import claim_of, has_claim
from scheduling.integrations.koordinator.reservation import RESERVATIONS
from scheduling.kinds.common.quantities import format_amounts
from scheduling.rules.findings.base import Finding, FindingInputs, FindingRule


def _find(inputs: FindingInputs, now: datetime) -> Iterator[Finding]:
    for pod in inputs.pods_where(has_claim):
        if not pod.node and (claim := claim_of(pod)):
            asked = format_amounts({name: value for name, value in pod.requests.items() if name != "pods"})
            detail = (
                f"A leak: the pod claimed {asked} of reservation {claim.name} but was never bound. It is not counted."
            )
            yield RULE.of_pod(pod, detail)


RULE = FindingRule(
    kind="unbound_claim",
    meaning="A pod claimed a reservation but was never bound. Koordinator before 1.4 keeps charging for it.",
    handling="Never counts it.",
    advice="Delete the pod so that its controller makes a new one, or restart koord-scheduler.",
    needs=RESERVATIONS,
    find=_find,
)
