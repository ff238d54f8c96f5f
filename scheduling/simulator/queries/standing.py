"""Does the cluster survive the loss of any one node, and of any one zone?

Most cases are proved safe without placing a pod. A yes needs each of the others to be judged as a question is.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from scheduling.kinds.node import HOSTNAME, ZONE
from scheduling.rules.checkpoints import checkpoint
from scheduling.rules.node_health import is_virtual
from scheduling.rules.text import pluralize
from scheduling.rules.usage import ClusterUsage
from scheduling.simulator.results import Cause
from scheduling.simulator.state.cluster import ClusterState
from scheduling.simulator.state.nodesets import members
from scheduling.simulator.what_if.margins import Margins
from scheduling.simulator.what_if.results import Standing, Unplaced
from scheduling.simulator.what_if.scenario import Scenario
from scheduling.simulator.what_if.stalls import stalls
from scheduling.simulator.what_if.successors import Successors
from scheduling.simulator.what_if.trial import WORST_ORDER
from scheduling.simulator.what_if.verdict import Verdict, halt, judge

MAX_SCREENED = 300  # Cases that get a trial.
_ENOUGH_FAILURES = 5  # Among which to look for the worst.
_ENOUGH_WORK = 500  # From here on a no ends that search. The cases that displace most come first.
_MAX_PINNED_ROWS = 100
_WORK = 3_000  # For each case that is judged in full.


@dataclass(slots=True)
class _Case:
    name: str
    selector: str
    scenario: Scenario

    @property
    def load(self) -> int:
        return sum(
            [each.pod_set.requests.get("cpu", 0) * count + count for each, count in self.scenario.needed.items()]
        )


def standing(cluster_usage: ClusterUsage) -> tuple[Standing, Standing]:
    """For nodes, and for zones."""
    state = ClusterState(cluster_usage, only_usable_nodes=True)
    if any(each.kind in ("nodes", "pods") for each in state.snapshot.unreadable):
        return (Standing(survives=None, summary="We cannot tell, since some nodes or pods could not be read."),) * 2
    successors, margins, nodes = Successors(state), Margins(state), state.nodes

    def case(name: str, key: str, positions: list[int], dead_zones: frozenset[str] = frozenset()) -> _Case:
        value = nodes[positions[0]].labels.get(key)
        scenario = Scenario(
            state=state,
            successors=successors,
            positions=positions,
            lose=True,
            spares_pinned=True,
            dead_zones=dead_zones,
        )
        return _Case(name, "" if value is None else f"{key}={value}", scenario)

    by_node = [case(name, HOSTNAME, [at]) for name, at in sorted(nodes.positions.items()) if not is_virtual(nodes[at])]
    zones = sorted(nodes.domains(ZONE).items())
    by_zone = [case(zone, ZONE, list(members(its)), frozenset([zone])) for zone, its in zones]
    one_zone = Standing(survives=None, summary=f"The cluster has {'only one zone' if zones else 'no zones'}.")
    return (
        _answer("node", by_node, margins) if by_node else Standing(survives=None, summary="The cluster has no nodes."),
        _answer("zone", by_zone, margins) if len(zones) > 1 else one_zone,
    )


def _answer(noun: str, cases: list[_Case], margins: Margins) -> Standing:
    cases.sort(key=lambda each: -each.load)
    halting = [each for each in cases if halt(each.scenario)]
    doubtful = halting[:1] or [each for each in cases if not _is_safe(margins, each)]
    worst, verdict = _worst(doubtful[:MAX_SCREENED]) or (cases[0], None)
    unplaced = sum(each.pods for each in verdict.shortages) if verdict else 0
    losing, pods = f"Losing the {noun} {worst.name}", pluralize(unplaced, "pod")
    survives = verdict.survives if verdict else None if len(doubtful) > MAX_SCREENED else True
    if verdict is None:
        untried = f"We cannot tell: {len(doubtful) - MAX_SCREENED:,} {noun}s with little margin were not tried."
        summary = f"It survives the loss of any one {noun}." if survives else untried
    elif verdict.halt:
        summary = f"{losing} would stop all replacements, since {verdict.halt}."
    elif survives is False:
        summary = f"{losing} would leave {pods} with nowhere to go."
    elif verdict.after_scale_up:
        summary = f"{losing} would leave {pods} waiting for a scale-up."
    else:
        summary = f"We cannot tell for the {noun} {worst.name}. {verdict.reasons[0]}"
    return Standing(
        survives=survives,
        summary=summary,
        worst=worst.name,
        selector=worst.selector,
        unplaced=unplaced,
        pinned=_pinned(noun, cases),
    )


def _is_safe(margins: Margins, case: _Case) -> bool:
    checkpoint()
    return margins.is_safe(case.scenario) and not stalls(case.scenario)


def _worst(cases: Sequence[_Case]) -> tuple[_Case, Verdict] | None:
    """None if all survive. Once one does not, another is judged only if its quick trial says that it may be worse."""
    worst, harm, failures, work = None, (False, -1), 0, 0
    for each in cases:
        trial = each.scenario.play(WORST_ORDER, quick=True)
        if worst is None or (trial.fails and (True, len(trial.unplaced())) > harm):
            verdict = judge(each.scenario, screened=trial, work=_WORK)
            its = verdict.survives is False, len(verdict.trial.unplaced())
            if verdict.survives is not True and its > harm:
                worst, harm = (each, verdict), its
        failures, work = failures + trial.fails, work + trial.placing.work
        if worst and (failures >= _ENOUGH_FAILURES or (harm[0] and work >= _ENOUGH_WORK)):
            break
    return worst


def _pinned(noun: str, cases: Sequence[_Case]) -> tuple[Unplaced, ...]:
    counts: Counter[tuple[str, str]] = Counter()
    for scenario in (each.scenario for each in cases):
        for successor in scenario.pinned:
            counts[successor.pod.namespace, successor.pod_set.title] += scenario.needed[successor]
    sentence = f"Its volume can be reached from only one {noun}, so it would stay down until that is back."
    return tuple(
        Unplaced(namespace=namespace, workload=title, pods=pods, cause=Cause.VOLUMES, sentence=sentence, pinned=True)
        for (namespace, title), pods in sorted(counts.items(), key=lambda item: (-item[1], item[0]))[:_MAX_PINNED_ROWS]
    )
