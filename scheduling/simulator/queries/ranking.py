"""Sorts the clusters' answers to a fit."""

from collections.abc import Iterable, Mapping
from typing import TypeVar

from scheduling.simulator.results import Cause, ClusterFit, Fit, Room

MAX_ADVISED = 3

K = TypeVar("K")


def ranked(answers: Iterable[ClusterFit]) -> list[ClusterFit]:
    """Best first. Clusters that are tainted, not ready or unknown come last, however much room they have."""
    return sorted(
        answers,
        key=lambda answer: (
            bool(answer.mark),
            answer.fit is None,
            _merit(answer.fit) if answer.fit else (),
            bool(answer.hub_taints),
            answer.state != "ready",
            -len(answer.nodes),
            answer.cluster,
        ),
    )


def worth_advice(fits: Mapping[K, Fit]) -> list[K]:
    """Of these clusters' answers without advice, the few that come closest and leave pods over."""
    short = [key for key, fit in fits.items() if any(each.stopped_by for each in fit.workloads)]
    return sorted(short, key=lambda key: _merit(fits[key]))[:MAX_ADVISED]


def _merit(fit: Fit) -> tuple[int, ...]:
    """Lower is better."""
    stops = [each for each in fit.workloads if each.stopped_by]
    return (
        (True, None, False).index(fit.fits),
        any(each.idle for each in stops),
        fit.wanted - fit.replicas,  # Pods left over, not pods placed: a DaemonSet wants more in a larger cluster.
        len(fit.preempts),
        list(Room).index(fit.room),
        # A bare hub is ready, but less use than a cluster where one change would do.
        any(each.stopped_by and each.stopped_by.cause is Cause.NO_NODES for each in stops),
    )
