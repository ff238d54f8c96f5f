"""What is done to the nodes: a loss, a drain or an upgrade, each played through in a trial."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from msgspec.structs import replace

from scheduling.kinds.node import CORDON, Node, Taint
from scheduling.kinds.pod import Pod
from scheduling.rules.selectors import tolerated
from scheduling.simulator.results import Cause
from scheduling.simulator.scale_up.new_nodes import copy_of, join
from scheduling.simulator.state.cluster import ClusterState
from scheduling.simulator.state.nodesets import NodeSet, set_of
from scheduling.simulator.what_if.evictions import Evictions, Status
from scheduling.simulator.what_if.placing import MAX_SCORED, Room, Scores
from scheduling.simulator.what_if.stepwise import needing_steps
from scheduling.simulator.what_if.successors import Successor, Successors
from scheduling.simulator.what_if.trial import WORST_ORDER, Replica, Trial

UNREACHABLE, EVICTING = (Taint("node.kubernetes.io/unreachable", effect=each) for each in ("NoSchedule", "NoExecute"))
MAX_STEPWISE_PODS = 600  # In a larger drain, only the pods that need it are evicted node by node.


@dataclass(frozen=True, kw_only=True)
class Scenario:
    state: ClusterState  # Before. Each trial takes a fork.
    successors: Successors
    positions: Sequence[int]  # The nodes that go, in the order of their names, as kubectl takes them.
    lose: bool = False
    surge: int | None = None
    spares_pinned: bool = False  # Pods whose volumes go with the nodes are left out.
    dead_zones: frozenset[str] = frozenset()  # No node can be added there.
    statuses: dict[int, Status] = field(default_factory=dict)

    @cached_property
    def nodes(self) -> NodeSet:
        return set_of(self.positions)

    @cached_property
    def displaced(self) -> list[Pod]:
        return [pod for at in self.positions for pod in self.state.pods_on(at) if self.successors.must_move(pod)]

    @cached_property
    def alike(self) -> dict[Successor, list[Pod]]:
        """The displaced pods."""
        found = defaultdict(list)
        for pod in self.displaced:
            found[self.successors.of(pod)].append(pod)
        return dict(found)

    @cached_property
    def stepwise(self) -> set[Successor]:
        """Those that a drain evicts node by node."""
        return needing_steps(self.state, self.alike) if self.is_large else set(self.alike)

    @cached_property
    def needed(self) -> Counter[Successor]:
        """How many of each the controllers must make."""
        return Counter({each: len(pods) for each, pods in self.alike.items() if each.pod.owner})

    @cached_property
    def pinned(self) -> set[Successor]:
        """Those whose volumes can be reached only from the nodes that go."""
        state, others = self.state, self.state.nodes.all & ~self.nodes
        reaches = ((each, each.reach(state)) for each in self.needed if each.pod.volumes)
        return {each for each, reach in reaches if reach != state.nodes.all and not reach & others}

    @property
    def is_small(self) -> bool:
        return len(self.displaced) * len(self.state.nodes) <= MAX_SCORED

    @property
    def is_large(self) -> bool:
        return len(self.displaced) > MAX_STEPWISE_PODS

    def play(self, seed: int, *, quick: bool = False) -> Trial:
        """A `quick` trial leaves out the scores."""
        scores = Scores.NONE if quick else Scores.EXACT if self.is_small else Scores.ROUGH
        if scores is not Scores.EXACT:
            self.state.extension(Room)  # Forks then copy it.
        state = self.state.fork()
        trial = Trial(state, self.successors, Evictions(state, self.statuses), seed, scores)
        if self.lose:
            self._lose(trial)
        elif self.surge is not None:
            _upgrade(trial, self.positions, self.surge)
        else:
            self._drain(trial)
        return trial

    def _drain(self, trial: Trial) -> None:
        """Those that are evicted at once go first in every second trial, and last in the others."""
        _cordon(trial, self.positions)
        dead = set(self.state.nodes.names(self.state.nodes.not_ready & self.nodes))
        others = [pod for each, pods in self.alike.items() if each not in self.stepwise for pod in pods]
        if others and trial.chance.seed % 2:
            _drain_at_once(trial, others, dead)
        for position in self.positions if self.stepwise else ():
            queue = trial.on(position)
            _drain(
                trial, position, [each for each in queue if each.successor in self.stepwise] if others else queue, dead
            )
        if others and not trial.chance.seed % 2:
            _drain_at_once(trial, others, dead)

    def _lose(self, trial: Trial) -> None:
        """No kubelet ends the old pods, so they stay, terminating. We take the exclusive ones to be forced out."""
        lost = (_tainted(trial.state.nodes[at], UNREACHABLE, EVICTING) for at in self.positions)
        trial.state.update_nodes((replace(node, conditions={"Ready": "Unknown"}) for node in lost), failure="lost")
        replicas = [replica for position in self.positions for replica in trial.on(position)]
        spared = self.pinned if self.spares_pinned else set()
        staying = {each for each in self.needed if is_never_evicted(each.pod) and each not in spared}
        for each in replicas if staying else ():
            if each.successor in staying:
                sentence = f"It tolerates {EVICTING} with no time limit, so it stays on its lost node."
                trial.stop(each, Cause.TAINTS, sentence)
        leaving = [each for each in replicas if each.successor not in staying]
        trial.keep_counting(trial.remove(leaving, lingering=(each for each in leaving if not each.successor.exclusive)))
        trial.sitting_out(each for each in leaving if each.successor in spared)
        trial.settle()


def is_never_evicted(pod: Pod) -> bool:
    """From a lost node. The first toleration that matches decides."""
    matching = (each for each in pod.spec.tolerations if tolerated(EVICTING, (each,)))
    return next((each.toleration_seconds is None for each in matching), False)


def _tainted(node: Node, *taints: Taint) -> Node:
    return replace(node, taints=tuple(dict.fromkeys((*node.taints, *taints))))


def _cordon(trial: Trial, positions: Iterable[int]) -> None:
    trial.state.update_nodes(replace(_tainted(trial.state.nodes[at], CORDON), cordoned=True) for at in positions)


def _is_started(replica: Replica) -> bool:
    return replica.replaced or not (replica.pod.startup or replica.pod.deletion_deadline)


def _evict(trial: Trial, replicas: list[Replica], dead: Container[str], *, slowly: bool = False) -> list[Pod]:
    """The pods on `dead` nodes never end. With `slowly` the others have yet to, and are returned."""
    stranded = [each for each in replicas if not each.replaced and each.pod.node in dead]
    ending = [each for each in replicas if not each.successor.exclusive] if slowly else []
    lingering = trial.remove(replicas, lingering=dict.fromkeys(stranded + ending))
    trial.keep_counting(pod for pod in lingering if pod.node in dead)
    for each in stranded:
        if each.successor.exclusive:
            sentence = f"Its node {each.pod.node} is not Ready, so the old pod does not end until the node is deleted."
            trial.stop(each, Cause.ROLLOUT, sentence)
    return [pod for pod in lingering if pod.node not in dead]


def _drain(trial: Trial, position: int, queue: list[Replica], dead: Container[str] = ()) -> None:
    """kubectl asks to evict all of a node's pods at once, and asks again for those that were refused."""
    evictions, slowly = trial.evictions, trial.chance.seed % 4 in (0, 3)
    while queue:
        granted, refused = [], []
        for each in trial.chance.shuffled(queue):
            if budgets := evictions.refusing(each.pod, ready=each.ready, started=_is_started(each)):
                refused.append((each, budgets))
            else:
                granted.append(each)
                trial.set_ready(each, False)
        if not granted:
            trial.kept += refused
            trial.stuck.add(position)
            return
        ending = _evict(trial, granted, dead, slowly=slowly)
        trial.settle()
        if ending:
            here = trial.state.pods_on(position)  # Preemption may have taken some.
            trial.state.remove_pods([pod for pod in ending if pod in here])
            trial.settle()
        still_here = set(trial.on(position))
        queue = [each for each, _ in refused if each in still_here]


def _drain_at_once(trial: Trial, pods: Sequence[Pod], dead: Container[str]) -> None:
    """Evict what the budgets would let go if every replacement started, and take back what they then would not."""
    evictions = trial.evictions

    def keep(replica: Replica) -> bool:
        if budgets := evictions.refusing(replica.pod, ready=True):
            trial.kept.append((replica, budgets))
            trial.stuck.add(trial.state.nodes.positions[replica.pod.node])
        return bool(budgets)

    granted = [each for each in map(trial.replica, pods) if not each.replaced and not keep(each)]
    _evict(trial, granted, dead)
    trial.settle()
    if trial.victims and not trial.fails and trial.chance.seed == WORST_ORDER:
        for each in granted:  # A victim that is gone for good may have used up a budget before their turn.
            keep(each)
    waiting, back = {each for alike in trial.waiting.values() for each in alike}, []
    for each in reversed(granted) if waiting else ():
        if each in waiting and evictions.is_overdrawn(each.pod):
            trial.put_back(each)
            back.append(each.pod)
            keep(each)
    trial.state.add_pods(back)


def _upgrade(trial: Trial, positions: Sequence[int], surge: int) -> None:
    """The nodes of the surge join first. Then each old node is drained and deleted, and the next new one joins."""
    state = trial.state

    def add_copies(of: Sequence[int]) -> None:
        names = {position: f"{state.nodes[position].name} (new)" for position in of}
        join(state, {name: copy_of(state, position) for position, name in names.items()})
        trial.new_positions |= {position: state.nodes.positions[name] for position, name in names.items()}
        waiting = trial.unplaced()
        trial.nodes_added()
        trial.settle()
        trial.had_to_wait.update(each for each in waiting if each.position is not None)

    add_copies(positions[:surge])
    for step, position in enumerate(positions, 1):
        trial.step = step
        _cordon(trial, [position])
        _drain(trial, position, trial.on(position))
        if trial.stuck:
            return
        # Pods that tolerate the cordon may have come back. They go with the node, whatever their budgets say.
        trial.remove(trial.on(position))
        state.remove_nodes([state.nodes[position].name])
        add_copies(positions[step - 1 + surge : step + surge])
