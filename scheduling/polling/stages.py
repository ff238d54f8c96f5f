"""Explains what waits at each stage."""

import dataclasses
import logging
from collections.abc import Mapping
from datetime import datetime

from django.utils import timezone
from msgspec import Struct

from scheduling.integrations.hubs.not_placed import explain_not_placed
from scheduling.integrations.queueing import Survey
from scheduling.polling.queues import is_interrupted, survey_queues
from scheduling.rules.usage import ClusterUsage
from scheduling.simulator import results
from scheduling.simulator.queries.gang_pending import explain_gangs
from scheduling.simulator.queries.pending import explain_pending
from scheduling.simulator.queries.stages import explain_not_created, explain_not_started, next_slow_start
from scheduling.simulator.results import Stage

log = logging.getLogger(__name__)


class ByStage(Struct, frozen=True):
    groups: Mapping[Stage, list[results.PendingGroup]]  # A stage that cannot be read is left out.
    until: datetime | None = None  # When they change even if the cluster does not.
    surveys: Mapping[str, Survey] = {}

    @property
    def outdated(self) -> bool:
        return self.until is not None and timezone.now() >= self.until


def explain_stages(cluster_usage: ClusterUsage) -> ByStage | None:
    """None after an error."""
    now = timezone.now()
    try:
        surveys = survey_queues(cluster_usage)
        unbound = _explain_unbound(cluster_usage, list(surveys.values()))
        queued = [group for group in unbound if group.stage is Stage.QUEUED]
        by_stage = {
            Stage.NOT_PLACED: explain_not_placed(cluster_usage.snapshot),
            Stage.QUEUED: None if is_interrupted(cluster_usage) else queued,
            Stage.NOT_CREATED: explain_not_created(cluster_usage),
            Stage.NOT_SCHEDULED: [group for group in unbound if group.stage is Stage.NOT_SCHEDULED],
            Stage.NOT_STARTED: explain_not_started(cluster_usage, now),
        }
        until = next_slow_start(cluster_usage, now)
    except Exception:  # It reads specs that anyone can write, and taints and cleanup must not stop for it.
        log.exception("Pending pods could not be explained")
        return None
    return ByStage({stage: groups for stage, groups in by_stage.items() if groups is not None}, until, surveys)


def _explain_unbound(cluster_usage: ClusterUsage, surveys: list[Survey]) -> list[results.PendingGroup]:
    """A queue knows better than the scheduler's model why its own pods wait."""
    gangs = explain_gangs(cluster_usage, [gang for each in surveys for gang in each.gangs])
    if explained := {pod for each in surveys for pod in each.explained}:
        others = [pod for pod in cluster_usage.unbound if (pod.namespace, pod.name) not in explained]
        cluster_usage = dataclasses.replace(cluster_usage, unbound=others)
    return [*explain_pending(cluster_usage), *gangs, *(group for each in surveys for group in each.groups)]
