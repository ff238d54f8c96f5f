"""What an add-on with queues brings: its queues, what waits in them, and its part in fit."""

from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass
from typing import Any

from scheduling.kinds.common.kind import Kind
from scheduling.kinds.pod import Pod
from scheduling.rules.queues import Queue
from scheduling.rules.usage import ClusterUsage
from scheduling.simulator.admission.base import Admission
from scheduling.simulator.podset import Gang, PodSet
from scheduling.simulator.results import PendingGroup, Workload


@dataclass(frozen=True, slots=True)
class WaitingGang:
    """Its queue does not refuse it, so the simulator looks for its nodes."""

    gang: Gang
    pods: Sequence[Pod]  # Those that wait, oldest first.
    group: PendingGroup  # What is shown if the nodes have room.


@dataclass(frozen=True, slots=True)
class Survey:
    queues: Sequence[Queue] = ()
    groups: Sequence[PendingGroup] = ()  # Queued or not scheduled.
    gangs: Sequence[WaitingGang] = ()
    explained: Set[tuple[str, str]] = frozenset()  # The pods that those stand for, by namespace and name.
    admitted: Set[Workload] = frozenset()


@dataclass(frozen=True, slots=True)
class Applicant:
    """One pod set of a manifest, after the API server's admission."""

    asked: PodSet  # As the manifest has it.
    admission: Admission
    exists: bool = False  # The cluster has the workload already.
    current: Sequence[Pod] = ()  # Its pods that were made from this template.


@dataclass(frozen=True, slots=True, kw_only=True)
class QueueSystem:
    # A poll calls `survey` only if all of these kinds can be read, and the cluster has an object of one.
    kinds: tuple[Kind[Any], ...]
    survey: Callable[[ClusterUsage], Survey]
    # Fit calls it on every cluster, with all of a manifest's pod sets. It changes or refuses their admissions.
    admit: Callable[[Sequence[Applicant]], None] = lambda applicants: None
    # What-if calls it for the pod that would replace one of the cluster's.
    readmit: Callable[[Admission, Pod], None] = lambda admission, pod: None
    # What-if calls it for every new pod. It adds a caveat if a queue would take the pod without being asked to.
    note_default_queue: Callable[[Admission], None] = lambda admission: None
