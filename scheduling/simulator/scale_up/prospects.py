"""Tries a pod on the nodes that the cluster's autoscalers might add."""

from collections.abc import Container, Iterable
from dataclasses import dataclass
from functools import cached_property

import msgspec
from msgspec.structs import replace

from scheduling.integrations import AUTOSCALERS
from scheduling.integrations.base import Autoscaler
from scheduling.kinds.common.quantities import Amounts
from scheduling.kinds.node import ZONE
from scheduling.kinds.node_pool import NodePool
from scheduling.rules.text import first_few, join_and
from scheduling.simulator.caveats import Caveat, unread_caveats
from scheduling.simulator.cycle import SchedulingCycle
from scheduling.simulator.podset import PodSet
from scheduling.simulator.scale_up.autoscalers import autoscalers_in, is_served, nodes_of
from scheduling.simulator.scale_up.new_nodes import NewNode, copies, from_pool, join
from scheduling.simulator.state.cluster import ClusterState
from scheduling.simulator.state.nodesets import union

_POOL_KINDS = tuple(each.node_pools for each in AUTOSCALERS if each.node_pools)
_ANY_POOL = NodePool(name="", open_domains=("",))


@dataclass(frozen=True, slots=True)
class Prospect:
    sentence: str
    possible: bool = False  # A new node may take it.
    found: bool = False  # And we know which.


class ScaleUp:
    """For one state, which must not change meanwhile."""

    def __init__(self, state: ClusterState, dead_zones: Container[str] = ()) -> None:
        self._state = state
        self._dead_zones = dead_zones
        self._autoscalers = autoscalers_in(state.snapshot)
        self._grown: dict[bytes, ClusterState] = {}
        self.autoscaler = self._autoscalers[0].title if self._autoscalers else ""

    def caveats(self) -> list[Caveat]:
        """They bear only on a shortage."""
        return [each for kind in _POOL_KINDS for each in unread_caveats(self._state.snapshot, kind)]

    def prospect(self, pod_set: PodSet, count: int = 1, first: int = 0) -> Prospect | None:
        """For `count` pods that have no node, from the replica `first` on. None if there is no autoscaler."""
        if not self.autoscaler:
            return None
        state = self._state
        suited = [pool for pool in self._pools if self._taking(from_pool(state, pool, pod_set, first), pod_set, first)]
        pools = [pool for pool in suited if pool.remaining.get("nodes", 1) > 0]
        if pools and sum(_room(pool.remaining, pod_set.requests, count) for pool in pools) >= count:
            names = first_few(pool.name for pool in pools)
            who = _titles(each for each in self._autoscalers if each.node_pools)
            return Prospect(f"{who} could add a node for it from the NodePool {names}.", True, True)
        if self._unseen:
            who = _titles(self._unseen)
            if taking := self._taking(self._copies, pod_set, first):
                like = first_few(state.nodes[each.like].name for each in taking[:1] if each.like is not None)
                return Prospect(f"{who} could add a node like {like}, which would take it.", True, True)
            if self._taking(from_pool(state, _ANY_POOL, pod_set, first), pod_set, first):
                return Prospect(f"We cannot see the pools of {who}. One that has no node now might take it.", True)
        if pod_set.spec.resource_claims and not (suited or SchedulingCycle(state, pod_set, first).rejection):
            without = replace(pod_set, spec=replace(pod_set.spec, resource_claims=()))
            if (otherwise := self.prospect(without, count, first)) and otherwise.possible:
                return Prospect("A new node might take it, but we cannot tell which devices one would have.", True)
        if capped := suited or [pool for pool in self._pools if self._is_capped(pool, pod_set, first)]:
            return Prospect(f"The limits of the NodePool {first_few(pool.name for pool in capped)} leave too little.")
        return Prospect(f"No node that {_titles(self._autoscalers)} could add would take it.")

    @cached_property
    def _pools(self) -> list[NodePool]:
        return [pool for kind in _POOL_KINDS for pool in (self._state.snapshot.of(kind) or {}).values()]

    @cached_property
    def _unseen(self) -> list[Autoscaler]:
        """The autoscalers whose pools we cannot read."""
        return [each for each in self._autoscalers if self.caveats() or not is_served(each, self._state.snapshot)]

    @cached_property
    def _copies(self) -> list[NewNode]:
        return copies(self._state, union(nodes_of(each, self._state.nodes) for each in self._unseen))

    def _is_capped(self, pool: NodePool, pod_set: PodSet, first: int) -> bool:
        unlimited = from_pool(self._state, replace(pool, remaining={}), pod_set, first)
        return bool(pool.remaining and self._taking(unlimited, pod_set, first))

    def _taking(self, new_nodes: Iterable[NewNode], pod_set: PodSet, first: int) -> list[NewNode]:
        """Those of the nodes that would take the pod."""
        possible = (each for each in new_nodes if each.labels.get(ZONE) not in self._dead_zones)
        named = {f"(new node {number})": each for number, each in enumerate(possible)}
        if not named:
            return []
        key = msgspec.json.encode(named)
        if key not in self._grown:
            self._grown[key] = self._state.fork()
            join(self._grown[key], named)
        state = self._grown[key]
        passing = SchedulingCycle(state, pod_set, first).passing
        return [each for name, each in named.items() if passing & state.nodes.named(name)]


def _titles(autoscalers: Iterable[Autoscaler]) -> str:
    return join_and([each.title for each in autoscalers])


def _room(remaining: Amounts, requests: Amounts, most: int) -> int:
    """How many such pods a pool's limits allow at best."""
    return min(
        [most, *(remaining[name] // amount for name, amount in requests.items() if amount and name in remaining)]
    )
