"""The Starting check, for each node and for the whole cluster. The check of nodes counts a stalled one as unusable."""

from collections.abc import Iterator, Mapping
from contextlib import closing
from datetime import datetime
from functools import cache

from scheduling.kinds.pod import Pod, workload_name
from scheduling.rules.findings.not_starting_pods import RULE
from scheduling.rules.node_health import is_dedicated
from scheduling.rules.not_started import NotStarted
from scheduling.rules.readiness.base import Check, CheckInputs, Evidence, Problem, StalledNode, State, not_checked
from scheduling.rules.readiness.nodes import STARTING_FOR
from scheduling.rules.readiness.sandboxes import Sandboxes, Stall, nth_since, why_unread, without_sandbox
from scheduling.rules.selectors import required_node_affinity
from scheduling.rules.text import first_few, pluralize, sentence
from scheduling.rules.usage import ClusterUsage

_NAME = "Starting"
_NEEDS = ("starting",)
_CLUSTER_NOTE = "starting/cluster"
_MAX_NODES_SHOWN = 5
_ENOUGH_NODES = 5  # To speak for a cluster of any size, if no pod starts on the others.
_PLATFORM_LABELS = {"kubernetes.io/os", "kubernetes.io/arch"}


def stalled_nodes(evidence: Evidence, now: datetime) -> dict[str, StalledNode]:
    """Those on which pods of two namespaces have waited for a sandbox, while none has started."""
    if evidence.cluster_usage is None:
        return {}
    stalled = {}
    with closing(Sandboxes(evidence, evidence.cluster_usage, now, "starting/nodes")) as sandboxes:
        for name, node_usage in evidence.cluster_usage.nodes.items():
            if node_usage.not_started and node_usage.node.ready:
                waiting = list(without_sandbox(node_usage, sandboxes.events))
                if stall := sandboxes.stall(name, waiting, [node_usage], _second_namespace_since):
                    stalled[name] = StalledNode(stall.since, _describe(stall.failing))
    return stalled


def _stalled_cluster(inputs: CheckInputs, cluster_usage: ClusterUsage) -> Stall | None:
    """The scheduler spreads new pods, so when the network fails everywhere, few nodes may get two namespaces' pods.

    Only pods that it could have put on most nodes speak for the cluster. The trouble of one pool, one zone, one chart
    or one scale-up is not enough.
    """
    stuck = [node_usage for node_usage in cluster_usage.nodes.values() if node_usage.not_started]
    if not stuck:  # As in most polls, which are then spared the passes over every node.
        inputs.evidence.timers.remember(_CLUSTER_NOTE, None)
        return None
    shared = [node for node in inputs.nodes if node.ready and not (node.cordoned or is_dedicated(node))]
    nodes = {
        node.name: node for node in [each for each in shared if inputs.now - each.created >= STARTING_FOR] or shared
    }
    nodes_needed = max(2, min(len(nodes) // 2 + 1, _ENOUGH_NODES))
    zones_needed = len({node.zone for node in nodes.values()}) // 2 + 1

    @cache
    def most_nodes_have(key: str, value: str) -> bool:
        return key in _PLATFORM_LABELS and 2 * sum(node.labels.get(key) == value for node in shared) > len(shared)

    def runs_anywhere(pod: Pod) -> bool:
        selected = (pod.spec.node_selector or {}).items()
        return all(most_nodes_have(*each) for each in selected) and not required_node_affinity(pod.spec)

    def began(waiting: list[NotStarted]) -> datetime | None:
        times = (
            nth_since(waiting, 2, lambda pod: pod.namespace),
            nth_since(waiting, 2, lambda pod: workload_name(pod)[1]),
            nth_since(waiting, nodes_needed, lambda pod: pod.node),
            nth_since(waiting, zones_needed, lambda pod: nodes[pod.node].zone),
        )
        return max(filter(None, times)) if all(times) else None

    with closing(Sandboxes(inputs.evidence, cluster_usage, inputs.now, _CLUSTER_NOTE)) as sandboxes:
        waiting = [
            each
            for node_usage in stuck
            if node_usage.node.name in nodes
            for each in without_sandbox(node_usage, sandboxes.events)
            if runs_anywhere(each.pod)
        ]
        return sandboxes.stall("all", waiting, cluster_usage.nodes.values(), began)


def _second_namespace_since(waiting: list[NotStarted]) -> datetime | None:
    return nth_since(waiting, 2, lambda pod: pod.namespace)


def _describe(waiting: list[NotStarted]) -> str:
    pods = f"{pluralize(len(waiting), 'pod')} in {first_few({each.pod.namespace for each in waiting})}"
    failures = [each.failure for each in waiting if each.failure and each.cause == "sandbox"]
    if failures:
        # The oldest, so that the text stays the same from one try to the next.
        return sentence(f"{pods} get no sandbox: {min(failures, key=lambda each: each.first_seen).message}")
    if any(each.cause == "sandbox" for each in waiting):
        return f"Its kubelet has not accepted {pods}."
    return f"{pods} get no sandbox."


def check_starting(inputs: CheckInputs) -> Iterator[Check]:
    if inputs.evidence.cluster_usage is None or not inputs.runs_pods:
        return
    if stall := _stalled_cluster(inputs, inputs.evidence.cluster_usage):
        yield _none_starts(stall)
    elif inputs.stalled_nodes:
        yield _failed(inputs.stalled_nodes)
    elif problem := why_unread(inputs.evidence):
        yield not_checked(_NAME, sentence(f"Events cannot be read: {problem}"), needs=_NEEDS)
    else:
        yield Check(_NAME, State.READY, "Nothing shows that a node has stopped starting pods.", needs=_NEEDS)


def _failed(stalled: Mapping[str, StalledNode]) -> Check:
    verb = "is Ready but starts" if len(stalled) == 1 else "are Ready but start"
    return Check(
        _NAME,
        State.DEGRADED,
        f"{pluralize(len(stalled), 'node')} {verb} no pods: {first_few(stalled)}.",
        Problem.NOT_STARTING,
        since=min(each.since for each in stalled.values()),
        evidence=tuple(f"{name}: {stalled[name].detail}" for name in sorted(stalled)[:_MAX_NODES_SHOWN]),
        advice=RULE.advice,
    )


def _none_starts(stall: Stall) -> Check:
    nodes = {each.pod.node for each in stall.failing}
    return Check(
        _NAME,
        State.NOT_READY,
        f"No new pod starts: {len(stall.failing):,} wait for a sandbox on {len(nodes):,} nodes.",
        Problem.NOT_STARTING,
        since=stall.since,
        evidence=(_describe(stall.failing), f"They are on {first_few(nodes, _MAX_NODES_SHOWN)}."),
        advice="Check what all nodes share: the network plugin, its credentials and its free IP addresses, and the "
        "registry of the sandbox image.",
    )
