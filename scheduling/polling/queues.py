"""Asks each add-on with queues what it sees, and stores the queues."""

from collections.abc import Mapping

from msgspec.structs import asdict

from scheduling.integrations import QUEUE_SYSTEMS
from scheduling.integrations.queueing import Survey
from scheduling.models import Queue
from scheduling.polling.rows import Rows
from scheduling.rules import queues
from scheduling.rules.usage import ClusterUsage


def survey_queues(cluster_usage: ClusterUsage) -> dict[str, Survey]:
    """By integration. One whose kinds cannot all be read is left out."""
    surveys = {}
    for name, system in QUEUE_SYSTEMS.items():
        held = [cluster_usage.snapshot.of(kind) for kind in system.kinds]
        if None not in held:
            surveys[name] = system.survey(cluster_usage) if any(held) else Survey()
    return surveys


def is_interrupted(cluster_usage: ClusterUsage) -> bool:
    """Whether a kind of queue that we have the right to read is not fresh. What waited in it may then wait still."""
    snapshot = cluster_usage.snapshot
    return any(
        snapshot.of(kind) is None and kind.name not in snapshot.forbidden
        for system in QUEUE_SYSTEMS.values()
        for kind in system.kinds
    )


class QueueWriter:
    """Writes one cluster's queues. It remembers what it stored, so make a new one after a transaction fails."""

    def __init__(self, cluster_id: int) -> None:
        self._rows: dict[str, Rows[queues.Queue]] = {
            name: Rows(Queue, {"cluster_id": cluster_id, "system": name}, ("name",), asdict) for name in QUEUE_SYSTEMS
        }
        self._with_rows = set(Queue.objects.filter(cluster=cluster_id).order_by().values_list("system", flat=True))

    def store(self, surveys: Mapping[str, Survey]) -> None:
        for name, survey in surveys.items():
            if survey.queues or name in self._with_rows:
                self._rows[name].sync({(each.name,): each for each in survey.queues})
                self._with_rows.add(name)
