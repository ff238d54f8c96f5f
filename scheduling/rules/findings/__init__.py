"""What is wrong with single objects: one module for each kind of finding. Integrations bring more."""

from scheduling.rules.findings import (
    budget_blocks_drain,
    devices_missing,
    missing_claim,
    node_gone,
    not_starting_pods,
    stuck_terminating,
    unreadable,
    volume_node_gone,
)

CORE_FINDING_RULES = (
    budget_blocks_drain.RULE,
    devices_missing.RULE,
    missing_claim.RULE,
    node_gone.RULE,
    not_starting_pods.RULE,
    stuck_terminating.RULE,
    unreadable.RULE,
    volume_node_gone.RULE,
)
