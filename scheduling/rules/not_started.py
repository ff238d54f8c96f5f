"""Pods that have a node and have not started, and what stops each."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from scheduling.kinds.common.snapshot import Snapshot
from scheduling.kinds.event import START_FAILURES, StartCause, StartFailure
from scheduling.kinds.image_pull import IMAGE_PULLS
from scheduling.kinds.pod import Pod
from scheduling.rules.usage import ClusterUsage


@dataclass(frozen=True, slots=True)
class NotStarted:
    pod: Pod
    # None if no step is known to have failed: it may be pulling an image, running an init container, or waiting for
    # the `reason` in its `startup`.
    cause: StartCause | None
    failure: StartFailure | None = None  # The newest Event that gives this cause.
    has_sandbox: bool = False  # Set only where there is no cause.

    @property
    def message(self) -> str:
        """The kubelet's own words. Empty if there is no Event, or Events cannot be read."""
        return self.failure.message if self.failure else ""

    @property
    def since(self) -> datetime:
        return self.pod.scheduled_at or self.pod.created


class KubeletEvents:
    """What kubelets have said about pods, by the pod's uid. Nothing is indexed until it is asked for."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self.readable = snapshot.of(START_FAILURES) is not None and snapshot.of(IMAGE_PULLS) is not None

    @cached_property
    def _failures(self) -> dict[tuple[str, StartCause], StartFailure]:
        oldest_first = sorted((self._snapshot.of(START_FAILURES) or {}).values(), key=lambda each: each.last_seen)
        return {(each.uid, each.cause): each for each in oldest_first}

    @cached_property
    def first_pulls(self) -> dict[str, datetime]:
        newest_first = sorted((self._snapshot.of(IMAGE_PULLS) or {}).values(), key=lambda each: each.at, reverse=True)
        return {each.uid: each.at for each in newest_first}

    def has_sandbox(self, pod: Pod) -> bool:
        return pod.startup is None or pod.startup.has_sandbox or pod.uid in self.first_pulls

    def explain(self, pod: Pod) -> NotStarted:
        """The kubelet mounts volumes, makes the sandbox and pulls images, in that order. Events outlive their step."""
        if pod.startup and pod.startup.image:
            return NotStarted(pod, "image", self._failures.get((pod.uid, "image")))
        if self.has_sandbox(pod):
            return NotStarted(pod, None, has_sandbox=True)
        steps: tuple[StartCause, ...] = ("image", "sandbox", "mount")
        failures = [failure for step in steps if (failure := self._failures.get((pod.uid, step)))]
        if newest := max(failures, key=lambda each: each.last_seen, default=None):
            return NotStarted(pod, newest.cause, newest)
        return NotStarted(pod, None if pod.startup and pod.startup.accepted else "sandbox")


def not_started(cluster_usage: ClusterUsage) -> Iterator[NotStarted]:
    """A pod that no kubelet has accepted has the cause `sandbox`, even if it was bound a moment ago."""
    events = KubeletEvents(cluster_usage.snapshot)
    return (events.explain(pod) for node_usage in cluster_usage.nodes.values() for pod in node_usage.not_started)
