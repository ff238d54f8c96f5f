"""Whether the default scheduler answers pods, and with more than errors. It can hold its Lease and bind nothing."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from itertools import chain
from typing import NamedTuple

from scheduling.kinds.persistent_volume_claim import CLAIMS, Claim
from scheduling.kinds.pod import Pod
from scheduling.rules.readiness.base import Check, CheckInputs, Problem, State
from scheduling.rules.text import first_few, pluralize

_NAME = "Scheduling"
_DEFAULT_SCHEDULER = "default-scheduler"
_POD_GROUP_LABELS = (
    "scheduling.x-k8s.io/pod-group",
    "pod-group.scheduling.sigs.k8s.io",
    "pod-group.scheduling.sigs.k8s.io/name",
)
_MAX_NAMESPACES_SHOWN = 5
_MAX_MESSAGE_LENGTH = 600
# These plugins fail on what the pod itself asks for, and a binding that is denied is policy.
_PODS_OWN_ERROR = re.compile(
    r'"(?:NodeAffinity|InterPodAffinity|PodTopologySpread|Volume\w+|NodeVolumeLimits)"|denied (?:the )?request'
)


class _Stall(NamedTuple):
    since: datetime
    namespaces: Mapping[str, list[Pod]]  # The pods that wait.

    @property
    def extent(self) -> str:
        return f"{pluralize(sum(map(len, self.namespaces.values())), 'pod')} in {len(self.namespaces):,} namespaces"

    def lines(self, what: str) -> list[str]:
        return [
            f"{what} in {namespace}: {first_few(pod.name for pod in self.namespaces[namespace])}."
            for namespace in sorted(self.namespaces)[:_MAX_NAMESPACES_SHOWN]
        ]


def check_scheduling(inputs: CheckInputs) -> Iterator[Check]:
    cluster_usage = inputs.evidence.cluster_usage
    if cluster_usage is None or not inputs.runs_pods:
        return
    claims, pods = cluster_usage.snapshot.of(CLAIMS) or {}, cluster_usage.snapshot.pods.values()
    unanswered = [pod for pod in cluster_usage.unbound if _is_unanswered(pod) and not _may_be_held_back(pod, claims)]
    if inputs.evidence.timers.one_look:
        unanswered = [pod for pod in unanswered if not pod.refusal]  # Nothing says when its gates were lifted.
    failed = [pod for pod in cluster_usage.unbound if _scheduler_failed(pod) and not _may_be_held_back(pod, claims)]

    silent = _stall("answer", unanswered, (pod.scheduled_at or pod.refused_at for pod in _handled(pods)), inputs)
    # One that cannot bind still refuses the pods that do not fit, so only a binding speaks for it.
    failing = _stall("binding", failed, (pod.scheduled_at for pod in _handled(pods)), inputs)
    if failing:
        yield _binds_nothing(failing)
    elif silent:
        yield _answers_nothing(silent)
    else:
        yield Check(_NAME, State.READY, "Nothing shows that the scheduler has stopped answering pods.")


def _stall(
    success: str, waiting: list[Pod], successes: Iterable[datetime | None], inputs: CheckInputs
) -> _Stall | None:
    """Whether pods of two namespaces have waited long enough with no success beside them."""
    timers, note = inputs.evidence.timers, f"scheduling/last_{success}"
    # Remembered, because the pod that succeeded may finish, and then leaves the cache.
    last = timers.recall(note, datetime) if waiting else None
    if len(_by_namespace(waiting, last)) > 1:
        last = max(filter(None, (last, *successes)), default=None)
    timers.remember(note, last)

    namespaces = _by_namespace(waiting, last)
    if len(namespaces) < 2:
        return None
    began = sorted(min(pod.created for pod in pods) for pods in namespaces.values())[1]
    since = inputs.stalled_since(f"scheduling/{success}/{last}", began=began)  # Each success starts a new timer.
    return _Stall(since, namespaces) if since else None


def _was_gated(pod: Pod) -> bool:
    """The condition stays after the gates are lifted, until the scheduler answers."""
    return pod.refusal is not None and pod.refusal.reason == "SchedulingGated"


def _is_unanswered(pod: Pod) -> bool:
    answered = pod.nominated_node or (pod.refusal and not _was_gated(pod))
    return not answered and pod.spec.scheduler_name == _DEFAULT_SCHEDULER


def _scheduler_failed(pod: Pod) -> bool:
    """Whether it got a `SchedulerError` that an ordinary pod would get too."""
    if not pod.refusal or pod.refusal.reason != "SchedulerError" or pod.spec.scheduler_name != _DEFAULT_SCHEDULER:
        return False
    if _PODS_OWN_ERROR.search(pod.refusal.message):
        return False
    # An extender or a plugin for devices fails only the pods that ask for them.
    return pod.refusal.message.startswith("running Bind plugin") or not any("/" in name for name in pod.requests)


def _may_be_held_back(pod: Pod, claims: Mapping[str, Claim]) -> bool:
    """Whether a healthy scheduler could leave it without an answer too."""
    spec = pod.spec
    if spec.scheduling_gates or spec.resource_claims or pod.deletion_deadline:
        return True
    if pod.pod_group or spec.workload_ref or spec.scheduling_group or any(k in pod.labels for k in _POD_GROUP_LABELS):
        return True
    needed = (claims.get(f"{pod.namespace}/{name}") for name in pod.claim_names)
    return not all(claim and claim.bound for claim in needed)


def _by_namespace(waiting: Iterable[Pod], last_success: datetime | None) -> dict[str, list[Pod]]:
    """Without the pods that it passed over to serve another: it works, whatever holds those back.

    A pod that was gated is timed from when we see it without gates, so its age says nothing.
    """
    namespaces = defaultdict(list)
    for pod in waiting:
        if last_success is None or pod.created >= last_success or _was_gated(pod):
            namespaces[pod.namespace].append(pod)
    return namespaces


def _handled(pods: Iterable[Pod]) -> Iterator[Pod]:
    """Those whose `PodScheduled` condition is the default scheduler's work."""
    for pod in pods:
        is_static = pod.owner is not None and pod.owner.kind == "Node"
        if pod.spec.scheduler_name == _DEFAULT_SCHEDULER and not is_static and not _was_gated(pod):
            yield pod


def _answers_nothing(stall: _Stall) -> Check:
    return Check(
        _NAME,
        State.NOT_READY,
        f"The scheduler answers no pod: it has neither bound nor refused {stall.extent}.",
        Problem.NOT_SCHEDULING,
        since=stall.since,
        evidence=tuple(stall.lines("No answer")),
        advice="Read kube-scheduler's log, and check that its configuration has a profile named default-scheduler and "
        "that it may list pods and nodes. Restart it if it hangs.",
    )


def _binds_nothing(stall: _Stall) -> Check:
    oldest = min(chain(*stall.namespaces.values()), key=lambda pod: (pod.created, pod.uid))
    message = oldest.refusal.message if oldest.refusal else ""
    return Check(
        _NAME,
        State.NOT_READY,
        f"The scheduler binds no pod: it fails with an error for {stall.extent}.",
        Problem.NOT_SCHEDULING,
        since=stall.since,
        evidence=(f"The scheduler says: {message[:_MAX_MESSAGE_LENGTH]}", *stall.lines("SchedulerError")),
        advice="Read kube-scheduler's log. Check that it may create pods/binding, and that its extenders and any "
        "webhook for bindings answer.",
    )
