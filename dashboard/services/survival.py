"""The standing answers in full, as far as they still hold."""

from collections.abc import Sequence
from datetime import datetime

import msgspec

from scheduling.models import Cluster, Survival
from scheduling.rules.readiness import State
from scheduling.simulator.what_if.results import Standing

_NOT_YET = Standing(survives=None, summary="It has not been worked out yet.")
_OUTDATED = Standing(survives=None, summary="The last answer is out of date, or the cluster cannot be seen.")
_NOT_READY = Standing(survives=None, summary="Its pods may not start again while the cluster is not ready.")


class StandingAnswers(msgspec.Struct, frozen=True):
    node: Standing
    zone: Standing
    as_of: datetime | None = None


def standing_answers(clusters: Sequence[Cluster]) -> dict[int, StandingAnswers]:
    """The clusters need `with_survival`, whose verdicts these never contradict."""
    rows = Survival.objects.in_bulk([cluster.pk for cluster in clusters])
    return {cluster.pk: _answers(cluster, rows.get(cluster.pk)) for cluster in clusters}


def _answers(cluster: Cluster, row: Survival | None) -> StandingAnswers:
    if row is None:
        return StandingAnswers(_NOT_YET, _NOT_YET)

    def checked(details: object, verdict: bool | None) -> Standing:
        stored = msgspec.convert(details, Standing)
        if stored.survives is verdict:
            return stored
        return _NOT_READY if stored.survives and cluster.judged_state == State.NOT_READY else _OUTDATED

    node, zone = (
        checked(row.node_details, cluster.survives_node_loss),
        checked(row.zone_details, cluster.survives_zone_loss),
    )
    return StandingAnswers(node, zone, row.as_of)
