"""Which nodes count, and whether enough of them are usable."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta

from scheduling.kinds.node import Node
from scheduling.rules import node_health
from scheduling.rules.readiness.base import Check, CheckInputs, Evidence, NodeCount, Problem, State, share
from scheduling.rules.text import first_few

STARTING_FOR = timedelta(minutes=15)
SCALED_UP_WITHIN = timedelta(minutes=30)  # Also if each new node is replaced while it still counts as starting.
_NAME = "Nodes"
_MAX_NAMED = 5


def count(evidence: Evidence, now: datetime) -> NodeCount:
    nodes, starting, unusable, tainted_briefly, starts = [], [], {}, [], {}
    for node in filter(node_health.is_for_workloads, evidence.nodes):
        if failure := node_health.failure(node):
            # One timer for all failures, so that a dead node that comes back tainted is not usable in between.
            since = evidence.timers.expired(f"nodes/{node.name}", evidence.stalled_after, now=now)
            if _is_starting(node, evidence, now):
                starting.append(node)
                continue
            # A network agent's rollout taints a Ready node for a moment. The taint does not say since when.
            if since or not node.ready or evidence.timers.one_look:
                unusable[node.name] = failure
                starts[node.name] = evidence.timers.running[f"nodes/{node.name}"].since
            else:
                tainted_briefly.append(node)
        if node.name in evidence.not_starting:
            unusable.setdefault(node.name, node_health.NOT_STARTING)
        nodes.append(node)

    parked = []
    if not evidence.waiting.for_parked_node and any(each.name not in unusable and not each.cordoned for each in nodes):
        parked = [node for node in nodes if node_health.is_shut_down(node)]
        for node in parked:
            del unusable[node.name], starts[node.name]
        nodes = [node for node in nodes if node.ready or node.name in unusable]
    since = None if evidence.timers.one_look else min(starts.values(), default=None)
    return NodeCount(nodes, starting, parked, tainted_briefly, unusable, since)


def _is_starting(node: Node, evidence: Evidence, now: datetime) -> bool:
    if now - node.created >= STARTING_FOR or node.uid in evidence.seen_ready:
        return False
    if evidence.timers.one_look and not node_health.has_only_startup_taints(node):
        return False
    return node.conditions.get("Ready") != "Unknown" and not node_health.is_shut_down(node)


def check(inputs: CheckInputs) -> Iterator[Check]:
    if inputs.runs_pods:
        yield _judge(inputs.count, inputs.evidence, inputs.min_ready_percent, inputs.now)


def _judge(found: NodeCount, evidence: Evidence, min_ready_percent: int, now: datetime) -> Check:
    nodes, unusable = found.nodes, found.unusable
    uncordoned = [node for node in nodes if not node.cordoned]
    usable = sum(node.name not in unusable for node in uncordoned)
    cordoned = len(nodes) - len(uncordoned)
    asides = {
        "cordoned": cordoned,
        "just tainted": len(found.tainted_briefly),
        "more starting": len(found.starting),
        "more shut down": len(found.parked),
    }
    aside = ", ".join(f"{number:,} {what}" for what, number in asides.items() if number)
    aside = aside and f" ({aside})"

    if usable * 100 < min_ready_percent * len(uncordoned):
        part = share(len(uncordoned) - usable, len(uncordoned), "uncordoned node" if cordoned else "node")
        return _unusable(State.NOT_READY, part, "", found, evidence)
    overdue = not uncordoned and evidence.timers.expired("no_uncordoned_node", SCALED_UP_WITHIN, now=now)
    if not uncordoned and (overdue or not found.starting) and len(evidence.waiting.namespaces) > 1:
        return _none_left(found, evidence, aside)
    if not usable:
        detail = f"There is no usable node{aside}. The cluster may scale up from zero."
        return Check(_NAME, State.DEGRADED, detail, Problem.NO_USABLE_NODE)
    if unusable:
        return _unusable(State.DEGRADED, share(len(unusable), len(nodes)), aside, found, evidence)
    return Check(_NAME, State.READY, f"{share(len(nodes), len(nodes))} Ready{aside}.")


def _none_left(found: NodeCount, evidence: Evidence, aside: str) -> Check:
    if found.starting:
        detail = f"No new node has become usable in 30 minutes, and pods wait for one{aside}."
        advice = "New nodes may be replaced before they get Ready. Check their image, kubelet and network agent."
    else:
        detail = f"There is no uncordoned node, none is starting, and pods have waited for 10 minutes{aside}."
        advice = "Uncordon or add nodes. If an autoscaler should add them, read its log and check its limits."
    lines = (f"Pods are unschedulable in {first_few(evidence.waiting.namespaces, _MAX_NAMED)}.",)
    return Check(_NAME, State.NOT_READY, detail, Problem.NO_USABLE_NODE, evidence=lines, advice=advice)


def _unusable(state: State, part: str, aside: str, found: NodeCount, evidence: Evidence) -> Check:
    by_failure = defaultdict(list)
    for name, failure in found.unusable.items():
        by_failure[failure].append(name)
    lines = [
        f"{first_few(names, _MAX_NAMED)} {'is' if len(names) == 1 else 'are'} {failure}."
        for failure, names in sorted(by_failure.items())
    ]
    if pod := evidence.waiting.for_parked_node:
        lines.append(f"The pod {pod} has waited for 15 minutes, and would fit a node that is shut down.")
    advice = []
    if node_health.NOT_READY in by_failure:
        advice.append("For a node that is not Ready, check its machine and its kubelet, or delete it if it is gone.")
    if by_failure.keys() - {node_health.NOT_READY, node_health.NOT_STARTING}:
        advice.append(
            "For a tainted node, check what should remove the taint, such as the cloud controller or the network "
            "agent, or free what the node is short of."
        )
    what = node_health.NOT_READY if by_failure.keys() == {node_health.NOT_READY} else "not usable"
    detail = f"{part} {what}{aside}."
    return Check(
        _NAME, state, detail, Problem.NODES_NOT_READY, since=found.since, evidence=tuple(lines), advice=" ".join(advice)
    )
