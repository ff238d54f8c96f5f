"""What if these nodes are drained, replaced one by one, or lost?"""

from scheduling.kinds.node import HOSTNAME, ZONE
from scheduling.kinds.pod_disruption_budget import DISRUPTION_BUDGETS
from scheduling.rules.selector_syntax import parse_selector
from scheduling.rules.selectors import format_selector
from scheduling.rules.text import first_few
from scheduling.rules.usage import ClusterUsage
from scheduling.simulator.caveats import unread_caveats
from scheduling.simulator.state.cluster import ClusterState
from scheduling.simulator.state.nodesets import NodeSet
from scheduling.simulator.what_if import explanation
from scheduling.simulator.what_if.margins import Margins
from scheduling.simulator.what_if.more_nodes import nodes_to_add
from scheduling.simulator.what_if.question import Question, QuestionError
from scheduling.simulator.what_if.results import Named, WhatIf
from scheduling.simulator.what_if.scenario import Scenario
from scheduling.simulator.what_if.successors import Successors
from scheduling.simulator.what_if.trial import WORST_ORDER
from scheduling.simulator.what_if.verdict import Verdict, judge


def what_if(cluster_usage: ClusterUsage, question: Question) -> WhatIf:
    """Raises `QuestionError` if the selector matches no node."""
    scenario = _scenario(ClusterState(cluster_usage, only_usable_nodes=True), question)
    screened = None if scenario.is_small else scenario.play(WORST_ORDER, quick=True)
    provable = question.surge is None and not (screened and screened.unplaced())
    safe = provable and Margins(scenario.state, screened).is_safe(scenario)
    verdict = judge(scenario, safe=safe, screened=screened)
    if unread := _unread(scenario):
        verdict.survives, verdict.after_scale_up, verdict.curable, verdict.halt = None, False, False, ""
        verdict.reasons = unread + verdict.reasons
    trial, blocked_by = verdict.trial, explanation.blockers(verdict.trial)
    step = _stuck_step(scenario, verdict)
    node = scenario.state.nodes[scenario.positions[step - 1]].name if step else ""
    stuck = f"step {step:,} of {len(scenario.positions):,} ({node})" if step else ""
    # Also those that a drain would reach only once it no longer hangs.
    bare = {(pod.namespace, pod.name) for pod in (*scenario.displaced, *trial.not_recreated) if pod.owner is None}
    answer = WhatIf(
        survives=verdict.survives,
        summary=explanation.summary(scenario, verdict, blocked_by, stuck),
        displaced=len(scenario.displaced),
        unplaced=tuple(explanation.unplaced(verdict)),
        blocked_by=tuple(blocked_by),
        not_recreated=tuple(Named(namespace=key[0], name=key[1]) for key in sorted(bare)),
        preempts=tuple(explanation.preempted(trial)),
        nodes_to_add=0 if verdict.survives else None,
        after_scale_up=verdict.after_scale_up,
        reasons=tuple(dict.fromkeys(verdict.reasons)),
        unknown=tuple(dict.fromkeys(each.sentence for each in verdict.caveats)),
        notes=tuple(explanation.notes(scenario, trial)),
        nodes=tuple(explanation.node_changes(cluster_usage, scenario, trial)),
        steps=0 if question.surge is None else len(scenario.positions),
        stuck_step=step,
        stuck_node=node,
    )
    addition = nodes_to_add(scenario, trial) if verdict.curable else None
    return addition.added_to(answer, scenario.state) if addition else answer


def _scenario(state: ClusterState, question: Question) -> Scenario:
    nodes, requirements = state.nodes, parse_selector(question.selector)
    if not (selected := nodes.meeting_all(requirements)):
        raise QuestionError(_no_match(state, question))
    by_zone = question.lose and any(each.key.endswith("/zone") for each in requirements)
    return Scenario(
        state=state,
        successors=Successors(state),
        positions=[nodes.positions[name] for name in nodes.names(selected)],
        lose=question.lose,
        surge=question.surge,
        dead_zones=_zones_within(state, selected) if by_zone else frozenset(),
    )


def _zones_within(state: ClusterState, selected: NodeSet) -> frozenset[str]:
    return frozenset(zone for zone, nodes in state.nodes.domains(ZONE).items() if not nodes & ~selected)


def _no_match(state: ClusterState, question: Question) -> str:
    nodes, requirements = state.nodes, parse_selector(question.selector)
    lead = f"No node matches {format_selector(requirements)}"
    if not nodes.all:
        return f"{lead}: the cluster has no nodes."
    for each in requirements:
        if not nodes.meeting(each):
            if values := nodes.domains(each.key):
                return f"{lead}: the label {each.key} has the values {first_few(map(repr, values), 5)}."
            return f"{lead}: no node has the label {each.key}.{_hint(state, each.key)}"
    return f"{lead}: each part matches some node, but none has them all."


def _hint(state: ClusterState, key: str) -> str:
    if state.nodes.named(key):
        return f" To choose that node, write {HOSTNAME}={key}."
    similar = {each for node in state.snapshot.nodes.values() for each in node.labels if key.lower() in each.lower()}
    return f" Nodes do have {first_few(similar)}." if similar else ""


def _unread(scenario: Scenario) -> list[str]:
    """What leaves any answer open. Unlike fit, a drain cannot do without budgets."""
    snapshot = scenario.state.snapshot
    namespaces = set() if scenario.lose else {"", *(pod.namespace for pod in scenario.displaced)}
    caveats = (each for name in sorted(namespaces) for each in unread_caveats(snapshot, DISRUPTION_BUDGETS, name))
    sentences = [each.sentence for each in caveats]
    if nodes := [each.name for each in snapshot.unreadable if each.kind == "nodes"]:
        sentences.append(f"These nodes could not be read, and the selector may match them: {first_few(nodes)}.")
    return sentences


def _stuck_step(scenario: Scenario, verdict: Verdict) -> int | None:
    """Where a budget hangs an upgrade, or else where the first pod leaves that never runs again."""
    trial = verdict.trial
    if scenario.surge is None or not trial.fails:
        return None
    return trial.step if trial.stuck else max(1, min(each.step for each in trial.unplaced()))
