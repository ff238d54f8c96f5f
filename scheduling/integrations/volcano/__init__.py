"""Volcano: a scheduler with queues, which starts the pods of a PodGroup all at once or not at all."""

from scheduling.integrations.base import Integration
from scheduling.integrations.queueing import QueueSystem
from scheduling.integrations.volcano.admission import admit, readmit
from scheduling.integrations.volcano.pod_group import APPLIED_POD_GROUP, POD_GROUPS
from scheduling.integrations.volcano.queue import APPLIED_QUEUE, GROUP, QUEUES
from scheduling.integrations.volcano.survey import survey
from scheduling.kinds.common.permissions import Feature

_KINDS = (QUEUES, POD_GROUPS)

VOLCANO = Integration(
    name="volcano",
    kinds=_KINDS,
    applied={"Queue": APPLIED_QUEUE, "PodGroup": APPLIED_POD_GROUP},
    features=(Feature("volcano-queues", "Volcano's queues", QUEUES.read_rule + POD_GROUPS.read_rule, only_with=GROUP),),
    queueing=QueueSystem(kinds=_KINDS, survey=survey, admit=admit, readmit=readmit),
)
