"""Finds PodDisruptionBudgets that would hang any drain, however healthy their pods are. It looks at no pod."""

from collections.abc import Iterator
from datetime import datetime

from scheduling.kinds.pod_disruption_budget import DISRUPTION_BUDGETS, DisruptionBudget
from scheduling.rules.budgets import BudgetIndex, never_allows, overlap_sentence
from scheduling.rules.findings.base import Finding, FindingInputs, FindingRule
from scheduling.rules.selectors import flattened
from scheduling.rules.text import first_few


def _find(inputs: FindingInputs, now: datetime) -> Iterator[Finding]:
    budgets = (inputs.snapshot.of(DISRUPTION_BUDGETS) or {}).values()
    index = BudgetIndex(budgets)
    for each in budgets:
        if each.sync_failed or (each.status_is_current and (each.expected_pods or each.current_healthy)):
            wider = _wider(each, index)
            if detail := never_allows(each, each.expected_pods) or (wider and overlap_sentence(wider)):
                yield Finding(RULE.kind, "budget", each.namespace, each.name, each.uid, detail)


def _wider(budget: DisruptionBudget, index: BudgetIndex) -> str:
    """The names of the others that cover all of its pods, whichever those are."""
    if budget.selector is None:
        return ""
    own = set(flattened(budget.selector) or ())
    others = index.candidates(budget.namespace, budget.selector.match_labels or {})
    return first_few(each.name for each in others if each is not budget and own >= set(flattened(each.selector) or ()))


RULE = FindingRule(
    kind="budget_blocks_drain",
    meaning="A PodDisruptionBudget can never allow an eviction, so a drain of its pods' nodes would hang.",
    advice="Add a replica, or let the budget spare one pod. Give each pod only one budget, and use a whole "
    "minAvailable for pods whose controller has no scale.",
    needs=DISRUPTION_BUDGETS,
    find=_find,
)
