"""Kueue: its queues hold Jobs back until there is quota for them."""

from scheduling.integrations.base import Integration
from scheduling.integrations.kueue import findings
from scheduling.integrations.kueue.admission import admit
from scheduling.integrations.kueue.api import GROUP, LEASE
from scheduling.integrations.kueue.application import note_default_queue
from scheduling.integrations.kueue.applied import APPLIED
from scheduling.integrations.kueue.priority_class import WORKLOAD_PRIORITY_CLASSES
from scheduling.integrations.kueue.queues import KINDS
from scheduling.integrations.kueue.survey import survey
from scheduling.integrations.queueing import QueueSystem
from scheduling.kinds.common.permissions import Feature

_WATCHED = (*KINDS, WORKLOAD_PRIORITY_CLASSES)

KUEUE = Integration(
    name="kueue",
    kinds=_WATCHED,
    leases=(LEASE,),
    features=(
        Feature("kueue-queues", "Kueue's queues", sum((kind.read_rule for kind in _WATCHED), ()), only_with=GROUP),
        LEASE.feature(only_with=GROUP),
    ),
    findings=(findings.RULE,),
    applied=APPLIED,
    queueing=QueueSystem(kinds=KINDS, survey=survey, admit=admit, note_default_queue=note_default_queue),
)
