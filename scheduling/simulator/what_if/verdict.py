"""Plays a scenario in the orders that can really occur, and judges it by all of them."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from scheduling.kinds.common.podspec import Requirement
from scheduling.kinds.common.quantities import total
from scheduling.kinds.pod import Pod
from scheduling.rules.selectors import flattened, matches
from scheduling.simulator.caveats import Caveat, cluster_caveats
from scheduling.simulator.constraints import anti_affinity_terms, hard_constraints
from scheduling.simulator.cycle import ENABLED_FILTERS, SchedulingCycle
from scheduling.simulator.podset import PodSet
from scheduling.simulator.results import Cause, Diagnosis
from scheduling.simulator.scale_up.prospects import Prospect, ScaleUp
from scheduling.simulator.state.nodesets import members, set_of, union
from scheduling.simulator.what_if.gangs import broken_gang, doubt_the_choice
from scheduling.simulator.what_if.scenario import Scenario
from scheduling.simulator.what_if.stalls import stalls
from scheduling.simulator.what_if.successors import Successor
from scheduling.simulator.what_if.trial import BEST_ORDER, WORST_ORDER, Trial

MAX_WORK = 30_000  # See `Placing.work`.
MAX_DETAILED = 50  # Shortages that are tried on an autoscaler's nodes, and whose nearest misses are found.
_MIN_TRIALS, _MAX_TRIALS = 4, 48
_CONTROL_PLANE = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler")
_ANY_POD = PodSet(kind="Pod", namespace="", name="")
ORDER = "It depends on the order in which pods are placed, and on ties between nodes: in some cases all of them run."
READINESS = "It may depend on whether the replacement of a pod that is not Ready becomes Ready."


@dataclass(slots=True)
class Shortage:
    """Pods of one workload that do not run again, for one reason."""

    successor: Successor  # Of the first.
    refusal: Diagnosis | None  # None if they lack only a node.
    pinned: bool
    secondary: bool  # They wait for other pods that do not run.
    pods: int = 0
    prospect: Prospect | None = None
    gang: tuple[int, int] | None = None  # From `broken_gang`.


@dataclass(slots=True)
class Verdict:
    survives: bool | None
    trial: Trial  # Where trials disagree, one that fails.
    shortages: list[Shortage] = field(default_factory=list)
    reasons: list[str] = field(default_factory=list)
    caveats: dict[Caveat, None] = field(default_factory=dict)
    halt: str = ""  # Why no pod at all would be replaced.
    after_scale_up: bool = False
    curable: bool = False  # More nodes may be all that it takes.


def judge(scenario: Scenario, *, safe: bool = False, screened: Trial | None = None, work: int = MAX_WORK) -> Verdict:
    """`safe` says that `Margins` has found it so. `screened` is its quick trial in the worst order."""
    played = trials(scenario, safe=safe, screened=screened, work=work)
    first = next(played)
    fails, opposite = first.fails, None
    if not safe:
        doubt_the_choice(scenario, first)
    stalled = stalls(scenario)
    caveats = _caveats(first) | dict.fromkeys(stalled)
    if not (fails and _is_certain_no(scenario, first)):
        for trial in played:
            caveats |= _caveats(trial)
            if trial.fails != fails:
                opposite = trial
                break
    verdict = Verdict(True, opposite if opposite and not fails else first, caveats=caveats, halt=halt(scenario))
    if fails or opposite:
        _judge_failure(scenario, verdict)
        if stalled:
            verdict.curable = verdict.after_scale_up = False
    elif voiding := [each.sentence for each in caveats if each.voids_yes]:
        verdict.survives, verdict.reasons = None, voiding
    if opposite:
        guessed = first.guessed_readiness or opposite.guessed_readiness
        verdict.survives, verdict.reasons = None, [READINESS] * guessed + [ORDER] * (not (safe and guessed))
    if verdict.halt:
        verdict.survives, verdict.reasons, verdict.curable, verdict.after_scale_up = False, [], False, False
    return verdict


def trials(
    scenario: Scenario, *, safe: bool = False, screened: Trial | None = None, work: int = MAX_WORK
) -> Iterator[Trial]:
    """The one in the worst order, and then those that could end otherwise.

    Unless the scenario is `safe`, they go on until one has had the scores, which can crowd pods onto scarce nodes.
    """
    small = scenario.is_small
    if screened is None or (small and not _is_certain_no(scenario, screened)):
        screened = scenario.play(WORST_ORDER, quick=safe or not small)
    yield (first := screened)
    if safe and not any(map(first.evictions.budgets.covering, first.not_recreated)):
        if first.fails and first.guessed_readiness:
            yield scenario.play(BEST_ORDER, quick=True)
        return
    work -= first.placing.work
    start = BEST_ORDER if small or safe or first.fails else WORST_ORDER
    ordered = not scenario.lose and (scenario.surge is not None or bool(scenario.stepwise))
    least = _MIN_TRIALS if small else max(start, BEST_ORDER * (ordered or not scenario.is_large)) + 1
    for seed in range(start, _MAX_TRIALS if first.chance.consulted or not small else _MIN_TRIALS):
        if work < 0 and seed >= least:
            return
        yield (trial := scenario.play(seed, quick=safe))
        work -= trial.placing.work + len(scenario.state.nodes)


def halt(scenario: Scenario) -> str:
    """Why the cluster would replace no pod, or nothing. A managed control plane is not among the nodes."""
    state = scenario.state
    for name in _CONTROL_PLANE:
        if state.snapshot.leases.get(name) is False and scenario.needed:
            return f"its {name} is not running"
    static = [pod for at in scenario.positions for pod in state.pods_on(at) if _is_static(pod)] if scenario.lose else []
    for name in sorted({pod.labels.get("component", "") for pod in static}.intersection(_CONTROL_PLANE)):
        every = list(filter(_is_static, state.pods.at_start("kube-system", (Requirement("component", "In", (name,)),))))
        left = sum(state.snapshot.is_ready(pod) and not state.nodes.named(pod.node) & scenario.nodes for pod in every)
        if every and left <= (len(every) // 2 if name == "etcd" else 0):
            return "etcd would lose its quorum" if left else f"its only {name} would be lost"
    return ""


def _is_static(pod: Pod) -> bool:
    return pod.owner is not None and pod.owner.kind == "Node"


def _caveats(trial: Trial) -> dict[Caveat, None]:
    unreadable = dict.fromkeys(cluster_caveats(trial.state, _ANY_POD))  # Such a pod may be among those that move.
    return {each: None for own in trial.caveats.values() for each in own} | trial.evictions.caveats | unreadable


def _judge_failure(scenario: Scenario, verdict: Verdict) -> None:
    """It is a no if there is one cause that neither a new node nor anything out of our sight could end."""
    trial = verdict.trial
    trial.state.refresh()
    verdict.shortages = shortages = _shortages(scenario, trial)
    causes = [each for each in shortages if not each.secondary]
    hopeless = _keeps_anyway(trial)
    verdict.curable = bool(causes) and not hopeless and all(each.refusal is None for each in causes)
    nodeless = [each for each in causes if each.refusal is None]
    scale_up = ScaleUp(trial.state, scenario.dead_zones) if nodeless else None
    if scale_up and scale_up.autoscaler:
        verdict.caveats |= dict.fromkeys(Caveat(each.sentence) for each in scale_up.caveats())
        for each in nodeless[:MAX_DETAILED]:
            successor = each.successor
            each.prospect = scale_up.prospect(successor.pod_set, each.pods, trial.next_replica(successor))
        untried = {id(each) for each in nodeless[MAX_DETAILED:]}
        causes = [each for each in causes if id(each) not in untried]
    doubts = [each.sentence for each in trial.evictions.caveats]
    certain = not doubts and (hopeless or not causes)
    for each in causes:
        own = [caveat.sentence for caveat in trial.caveats.get(each.successor, ()) if caveat.voids_no]
        if each.prospect and each.prospect.possible:
            own.append(f"{each.successor.pod_set.title}: {each.prospect.sentence}")
        certain |= not own
        doubts += own
    verdict.survives, verdict.reasons = (False, []) if certain else (None, doubts)
    verdict.after_scale_up = not certain and verdict.curable and all(e.prospect and e.prospect.found for e in causes)


def _shortages(scenario: Scenario, trial: Trial) -> list[Shortage]:
    """The largest first."""
    found: dict[tuple[object, ...], Shortage] = {}
    added = set_of(trial.new_positions.values())

    def add(successor: Successor, refusal: Diagnosis | None, secondary: bool, pods: int) -> None:
        pinned = refusal is None and successor in scenario.pinned and not successor.reach(trial.state) & added
        key = successor.pod.namespace, successor.pod_set.title, refusal and refusal.cause, pinned, secondary
        found.setdefault(key, Shortage(successor, refusal, pinned, secondary)).pods += pods

    waiting = Counter(each.successor for each in trial.left_waiting())
    for successor in sorted(waiting, key=lambda each: each.ordinal):
        refusal = None if trial.has_pending(successor) else trial.why_not_made(successor)
        add(successor, refusal, trial.waits_for_others(successor), waiting[successor])
    for replica, refusal in trial.stopped:
        if replica.judged:
            add(replica.successor, refusal, False, 1)
    for each in found.values():
        each.gang = None if each.refusal else broken_gang(scenario, trial, each.successor)
        if each.gang and scenario.lose:  # Its pods were lost together, so those that found a node do not start either.
            each.pods += each.gang[0]
    return sorted(found.values(), key=lambda each: (-each.pods, each.successor.pod.namespace, each.successor.pod.name))


def _keeps_anyway(trial: Trial) -> bool:
    """Whether a budget would hang the drain even if every replacement started."""
    evictions = trial.evictions
    missing = {id(budget) for each in trial.waiting for budget in evictions.budgets.covering(each.pod)}
    kept = ((replica.pod, budgets[0]) for replica, budgets in trial.kept)
    return any(id(budget) not in missing or evictions.is_hopeless(budget, pod) for pod, budget in kept)


def _is_certain_no(scenario: Scenario, trial: Trial) -> bool:
    """Whether no other order could end better."""
    if any(trial.evictions.is_hopeless(budgets[0], replica.pod) for replica, budgets in trial.kept):
        return True
    waiting, nodes = [each for each in trial.waiting if each in scenario.needed], trial.state.nodes
    if any(each.refusal for each in waiting):
        return True
    if scenario.surge is not None:
        return False
    if any(replica.successor in scenario.needed for replica, _ in trial.stopped):
        return True
    if any(each in scenario.pinned or not nodes.for_daemon_set(each.pod_set.spec) for each in waiting):
        return True
    if _exceeds_all_room(trial, waiting):
        return True
    return any(_lacks_domains(scenario, trial, each) or _is_spread_out(trial, each) for each in waiting)


def _exceeds_all_room(trial: Trial, waiting: list[Successor]) -> bool:
    """Whether what is left over is more than the nodes of any displaced pod have free together."""
    state = trial.state
    if not waiting or any(each.pod_set.spec.priority > state.pods.lowest_priority for each in trial.caveats):
        return False
    specs = {id(each.pod.spec): each.pod_set.spec for each in trial.caveats}
    nodes = union(map(state.nodes.for_daemon_set, specs.values()))
    free = total([{name: max(0, n) for name, n in state.free[at].items()} for at in members(nodes)])
    left = [each.successor.pod_set.requests for each in (*trial.unplaced(), *(kept for kept, _ in trial.kept))]
    return any(amount > free.get(name, 0) for name, amount in total(left).items())


def _lacks_domains(scenario: Scenario, trial: Trial, successor: Successor) -> bool:
    """Whether its replicas keep apart, and outnumber the domains that none of those that stay has taken."""
    state, pod_set, home = scenario.state, successor.pod_set, successor.pod.namespace
    allowed = trial.state.nodes.for_daemon_set(pod_set.spec)
    for term in anti_affinity_terms(pod_set.spec):
        selector, key = flattened(term.label_selector), term.topology_key
        if state.looks_in(term, home, home) and matches(selector, pod_set.labels):
            lasting = (
                state.nodes.positions[pod.node]
                for pod in state.pods.at_start(home, selector)
                if pod.owner == pod_set.owner and not pod.deletion_deadline
            )
            free = allowed & ~state.nodes.sharing_domain(key, members(set_of(lasting) & ~scenario.nodes))
            domains = {state.nodes[position].labels.get(key) for position in members(free)}
            if None not in domains and len(domains) < scenario.needed[successor]:
                return True
    return False


def _is_spread_out(trial: Trial, successor: Successor) -> bool:
    """Whether its one spread constraint holds it to a domain in which it may use no node."""
    pod_set = successor.pod_set
    if len(hard_constraints(pod_set.spec)) != 1 or trial.kept:
        return False
    cycle = SchedulingCycle(
        trial.state, pod_set, filters=(each for each in ENABLED_FILTERS if each.cause is Cause.SPREAD)
    )
    return not cycle.passing & trial.state.nodes.for_daemon_set(pod_set.spec)
