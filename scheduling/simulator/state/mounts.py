"""Which claims the pods of each node use, and so how many more volumes a node can attach."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from functools import cached_property

from scheduling.kinds.csi import CSINode, NodeDriver
from scheduling.kinds.pod import Pod
from scheduling.rules.usage import NodeUsage
from scheduling.simulator.state.nodesets import NodesByAmount, NodeSet, set_of

_NO_LIMIT = 2**31


def claims_of(pod: Pod) -> list[str]:
    """Each as `namespace/name`."""
    return [f"{pod.namespace}/{name}" for name in pod.claim_names]


class Mounts:
    """The pods that a state starts with are indexed on first use, and forks share that. Changes are kept beside it."""

    def __init__(
        self, nodes: Sequence[NodeUsage], csi_nodes: Mapping[str, CSINode], driver_of: Callable[[str], str]
    ) -> None:
        self._initial = _InitialMounts(nodes, csi_nodes, driver_of)
        self._users: dict[str, dict[int, int]] = {}  # Of the claims that changed.
        self._added: dict[str, Counter[int]] = {}  # Volumes by driver and node. Negative where some were detached.

    def fork(self) -> "Mounts":
        fork = copy(self)
        fork._users = {claim: users.copy() for claim, users in self._users.items()}
        fork._added = {driver: added.copy() for driver, added in self._added.items()}
        return fork

    def users(self, claim: str) -> Mapping[int, int]:
        """How many pods use a claim, on each node that has any."""
        return self._users[claim] if claim in self._users else self._initial.users.get(claim, {})

    def change(self, claim: str, driver: str, position: int, pods: int) -> None:
        """Count so many more pods, or fewer, as users of a claim."""
        if claim not in self._users:
            self._users[claim] = dict(self.users(claim))
        users = self._users[claim]
        before = users.pop(position, 0)
        if before + pods > 0:
            users[position] = before + pods
        if driver and (attached := (position in users) - bool(before)):
            self._added.setdefault(driver, Counter())[position] += attached

    def add_nodes(self, added: Sequence[NodeUsage], like: str) -> None:
        self._initial = self._initial.plus(added, like)

    def installed(self, driver: str) -> "Installed":
        return self._initial.installed(driver)

    def spare(self, driver: str, position: int) -> int:
        """How many more volumes of a driver a node can attach."""
        added = self._added.get(driver)
        return self._initial.spare(driver)[0].get(position, _NO_LIMIT) - (added[position] if added else 0)

    def short_of(self, driver: str, volumes: int) -> NodeSet:
        changed = self._added.get(driver, ())
        since = set_of(position for position in changed if self.spare(driver, position) < volumes)
        return self._initial.spare(driver)[1].below(volumes) & ~set_of(changed) | since


class Installed:
    """What the nodes' CSINodes say of one driver."""

    def __init__(self, driver: str, csi_nodes: Mapping[int, CSINode]) -> None:
        self.on: dict[int, NodeDriver] = {
            position: each.drivers[driver] for position, each in csi_nodes.items() if driver in each.drivers
        }
        self.missing = set_of(csi_nodes.keys() - self.on.keys())
        self.limits = {
            position: each.allocatable.count
            for position, each in self.on.items()
            if each.allocatable and each.allocatable.count is not None
        }


class _InitialMounts:
    def __init__(
        self, nodes: Sequence[NodeUsage], csi_nodes: Mapping[str, CSINode], driver_of: Callable[[str], str]
    ) -> None:
        self._nodes = nodes
        self._csi_nodes = csi_nodes
        self._driver_of = driver_of
        self._installed: dict[str, Installed] = {}
        self._spare: dict[str, tuple[dict[int, int], NodesByAmount]] = {}

    def plus(self, added: Sequence[NodeUsage], like: str) -> "_InitialMounts":
        csi_nodes = self._csi_nodes
        if like in csi_nodes:
            csi_nodes = {**csi_nodes, **{each.node.name: csi_nodes[like] for each in added}}
        return _InitialMounts([*self._nodes, *added], csi_nodes, self._driver_of)

    @cached_property
    def users(self) -> dict[str, dict[int, int]]:
        found: defaultdict[str, dict[int, int]] = defaultdict(dict)
        for position, node_usage in enumerate(self._nodes):
            for claim in [claim for pod in node_usage.pods if pod.volumes for claim in claims_of(pod)]:
                found[claim][position] = found[claim].get(position, 0) + 1
        return dict(found)

    def installed(self, driver: str) -> Installed:
        if driver not in self._installed:
            names = (node_usage.node.name for node_usage in self._nodes) if self._csi_nodes else ()
            known = {at: self._csi_nodes[name] for at, name in enumerate(names) if name in self._csi_nodes}
            self._installed[driver] = Installed(driver, known)
        return self._installed[driver]

    def spare(self, driver: str) -> tuple[dict[int, int], NodesByAmount]:
        if driver not in self._spare:
            # A node's own count is the larger while a volume outlasts its pod, or a pod names a disk with no claim.
            spare = {
                at: limit - max(self._used[driver, at], self._nodes[at].node.attached_volumes.get(driver, 0))
                for at, limit in self.installed(driver).limits.items()
            }
            self._spare[driver] = spare, NodesByAmount(spare.get(at, _NO_LIMIT) for at in range(len(self._nodes)))
        return self._spare[driver]

    @cached_property
    def _used(self) -> Counter[tuple[str, int]]:
        return Counter((self._driver_of(claim), at) for claim, users in self.users.items() for at in users)
