"""The standing answers as pages show them, each with a link to its worst case."""

from collections.abc import Sequence
from typing import NamedTuple

from dashboard.pages.links import what_if_url
from dashboard.services.survival import standing_answers
from scheduling.models import Cluster
from scheduling.simulator.what_if.results import Standing


class SurvivalLine(NamedTuple):
    subject: str  # "node" or "zone".
    standing: Standing
    url: str


def survival_lines(clusters: Sequence[Cluster]) -> dict[int, list[SurvivalLine]]:
    """The clusters need `with_survival`. It takes one query."""
    answers = standing_answers(clusters)
    return {
        cluster.pk: [
            SurvivalLine(subject, each, what_if_url(cluster.name, "lose", selector=each.selector))
            for subject, each in zip(
                ("node", "zone"), (answers[cluster.pk].node, answers[cluster.pk].zone), strict=True
            )
        ]
        for cluster in clusters
    }
