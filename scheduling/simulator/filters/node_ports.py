"""Refuses nodes on which a host port that the pod needs is taken."""

from collections.abc import Sequence

from scheduling.kinds.common.podspec import PodSpec
from scheduling.kinds.pod import Pod
from scheduling.rules.text import join_and
from scheduling.simulator.constraints import clash, host_ports
from scheduling.simulator.filters.base import Excess, Filter
from scheduling.simulator.results import Cause
from scheduling.simulator.state.nodesets import NodeSet, has, union


class NodePorts(Filter):
    cause = Cause.PORTS
    node_local = True

    def pre_filter(self) -> bool:
        self._users: dict[str, NodeSet] = {}
        self._own: NodeSet = 0  # The nodes of its replicas.
        self._ports = host_ports(self.pod_set.spec)
        for port in self._ports:
            name = f"{port.host_port}/{port.protocol}"
            self._users[name] = self._users.get(name, 0) | self.state.pods.using(port)
        return bool(self._users)

    def filter(self) -> NodeSet:
        return union(self._users.values())

    def obstacles(self, position: int) -> list[str]:
        return [f"has host port {name} in use" for name, users in self._users.items() if has(users, position)]

    def describe(self, among: NodeSet) -> str:
        names = [name for name, users in self._users.items() if users & among]
        return f"has a host port in use that it needs ({join_and(names, 3)})"

    def reserve(self, position: int) -> None:
        self._own |= 1 << position
        for name in self._users:
            self._users[name] |= 1 << position

    def unresolvable(self) -> NodeSet:
        return self._own

    def excess(self, position: int, pods: Sequence[Pod]) -> list[Excess]:
        if not has(self.blocked, position):
            return []
        state = self.state
        specs = [pod.spec for pod in state.pods_on(position)] + [each.spec for each in state.pods.replicas_on(position)]
        return [Excess(sum(map(self._clashes, specs)), [self._clashes(pod.spec) for pod in pods])]

    def release(self, position: int, pods: Sequence[Pod]) -> None:
        """All that used its ports have gone."""
        self._users = {name: users & ~(1 << position) for name, users in self._users.items()}

    def _clashes(self, spec: PodSpec) -> bool:
        return any(clash(theirs, ours) for theirs in host_ports(spec) for ours in self._ports)
