"""The DaemonSet controller: one pod for each node that it selects, replaced a few nodes at a time."""

from collections import Counter
from itertools import islice

from scheduling.kinds.pod import Pod
from scheduling.rules.budgets import scaled
from scheduling.rules.selectors import required_node_affinity, tolerated
from scheduling.rules.text import first_few
from scheduling.simulator.caveats import Caveat
from scheduling.simulator.results import Cause, Diagnosis
from scheduling.simulator.rollout.base import Rollout, Stop
from scheduling.simulator.rollout.plan import Plan
from scheduling.simulator.rollout.trial import Trial
from scheduling.simulator.scheduler import Victim
from scheduling.simulator.state.cluster import ClusterState
from scheduling.simulator.state.nodesets import NodeSet, has, members, set_of

# Past this many, old pods are replaced in larger batches. That can change only where a rollout that hangs would stop.
_MAX_BATCHES = 8


class DaemonSetRollout(Rollout):
    def __init__(self, plan: Plan, trial: Trial) -> None:
        super().__init__(plan, trial)
        self._selected = trial.state.nodes.for_daemon_set(plan.asked.spec)  # Whatever admission then adds to the pods.
        self.wanted = self._selected.bit_count()
        self._surge = scaled(self.strategy.max_surge, self.wanted, round_up=True)
        self._unavailable = scaled(self.strategy.max_unavailable, self.wanted, round_up=True) or 1
        self._running: NodeSet = 0
        self._starting: NodeSet = 0  # Of those.
        self._pending: NodeSet = 0
        self._kept: dict[int, Pod] = {}
        self._old: dict[int, Pod] = {}
        self._refused_in: ClusterState | None = None
        self._leaving = {at: pod for pod in plan.running.terminating if (at := self._node_of(pod)) is not None}
        if not self.refusal:
            self._sort_pods()

    def step(self) -> bool:
        self._leaving = {at: pod for at, pod in self._leaving.items() if not self.trial.is_gone(pod)}
        wanting = self._lacking() | (self._next_batch() if self._surge else 0)
        stride = self.trial.stride(self.wanted)
        created = self.trial.create(self.plan.template, min(wanting.bit_count(), stride))
        self._pending |= set_of(islice(members(wanting), created))
        count = min(self._pending.bit_count(), stride)
        placed = set_of(self.schedule(self.plan.template, count, self._running.bit_count(), self._pending))
        self._running |= placed
        self._starting |= placed
        self._pending &= ~placed
        if self._pending and (created or placed or self._refused_in is None):
            self._refused_in = self.trial.state.fork()
        replaced = self._available & set_of(self._old) if self._surge else self._next_batch()
        for position in members(replaced):
            self._leaving[position] = self._old.pop(position)
            self.delete([self._leaving[position]])
        return bool(created or placed or replaced)

    def start_pods(self) -> bool:
        starting, self._starting = self._starting, 0
        return bool(starting and self._old)

    def lose(self, victim: Victim) -> bool:
        position = self.trial.state.nodes.positions[victim.pod.node]
        if self._old.get(position) == victim.pod:
            self.trial.quota.credit(self._old.pop(position))
        elif victim.replica_of is self.pod_set or self._kept.get(position) == victim.pod:
            self._running &= ~(1 << position)
            self._refused_in = None
            self._pending |= 1 << position
        else:
            return False
        return True

    def placements(self) -> Counter[int]:
        return Counter(members(self._available))

    def stop(self) -> Stop:
        limit = f"maxSurge {self._surge:,}" if self._surge else f"maxUnavailable {self._unavailable:,}"
        hang = f"with {limit}, the next old pod leaves only when a new one runs" if self._old else ""
        uncreated = self._lacking() | (self._next_batch() if self._surge else 0)
        outdated = set_of(self._old) & ~(uncreated | self._pending)
        if not (self._pending or uncreated):
            return Stop(self.plan.template, outdated=outdated, refusal=self._on_nodes_that_are_down(), hang=hang)
        return Stop(
            self.plan.template,
            self._running.bit_count(),
            self._pending.bit_count(),
            uncreated.bit_count(),
            nodes=self._pending,
            outdated=outdated,
            state=self._refused_in,
            hang=hang,
        )

    @property
    def _available(self) -> NodeSet:
        return self._running & ~self._starting & ~self.trial.state.nodes.not_ready

    def _on_nodes_that_are_down(self) -> Diagnosis:
        nodes = self.trial.state.nodes
        down = self._selected & nodes.not_ready
        answering = all(nodes[position].conditions.get("Ready") == "False" for position in members(down))
        if answering and self.pod_set.spec.host_network:
            sentence = f"{self.pod_set.title} may be what its nodes need to become Ready, as a network plugin is."
            self.caveats[Caveat(sentence, voids_no=True)] = None
        sentence = f"It selects nodes that are not Ready, where its pods would not run: {first_few(nodes.names(down))}."
        return Diagnosis(cause=Cause.UNUSABLE_NODES, sentence=sentence)

    def _sort_pods(self) -> None:
        plan, current = self.plan, {pod.name for pod in self.plan.current}
        on_delete = self.strategy.type == "OnDelete"
        for pod in plan.running.pods:
            position = self._node_of(pod)
            if position is None or not has(self._selected, position):
                if position is None or not self._may_linger(position):
                    self.delete([pod])
            elif not pod.node and not (pod.name in current or on_delete):
                self.delete([pod])
            elif not pod.node:
                self._pending |= 1 << position
            elif pod.name in current or on_delete:
                self._kept[position] = pod
                self._running |= 1 << position
            else:
                self._old[position] = pod
        if self._old:
            self.notes.append(f"{self.pod_set.title} runs here already. Its new pods replace those.")
        elif self._kept:
            why = ". With OnDelete its pods stay until you delete them" if on_delete else ", and keeps its pods"
            self.notes.append(f"{self.pod_set.title} runs here already{why}.")

    def _lacking(self) -> NodeSet:
        """The selected nodes that have no pod at all."""
        return self._selected & ~(self._running | self._pending | set_of(self._old) | set_of(self._leaving))

    def _next_batch(self) -> NodeSet:
        """The nodes whose old pods the strategy now lets it replace."""
        old = set_of(self._old)
        if self._surge:
            allowed = self._surge - (old & (self._pending | self._running)).bit_count()
        else:
            allowed = (
                self._unavailable
                - (self._selected & ~self._available & (~old | self.trial.state.nodes.not_ready)).bit_count()
            )
        count = max(allowed, self.wanted // _MAX_BATCHES) if allowed > 0 else 0
        return set_of(islice(members(old & ~self._pending & ~self._running), count))

    def _node_of(self, pod: Pod) -> int | None:
        """One that is pending names its node in its affinity."""
        required = required_node_affinity(pod.spec)
        terms = required.node_selector_terms if required else ()
        named = (name for term in terms for part in term.match_fields for name in part.values)
        return self.trial.state.nodes.positions.get(pod.node or next(named, ""))

    def _may_linger(self, position: int) -> bool:
        """A NoSchedule taint keeps a new pod away, but does not end the old one."""
        nodes, spec = self.trial.state.nodes, self.plan.asked.spec
        evicting = (each for each in nodes[position].taints if each.effect == "NoExecute")
        return has(nodes.selected_by(spec), position) and all(tolerated(each, spec.tolerations) for each in evicting)
