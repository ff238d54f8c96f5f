"""The room that reservations still hold during a simulation."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from itertools import zip_longest
from weakref import proxy

from scheduling.integrations.koordinator.node_reservation import set_aside
from scheduling.integrations.koordinator.owners import Owners
from scheduling.integrations.koordinator.reservation import Balance, Reservation, own_balances
from scheduling.kinds.common.quantities import Amounts, minus, total
from scheduling.rules.usage import NodeUsage
from scheduling.simulator.state.cluster import ClusterState
from scheduling.simulator.state.nodes import NodeIndex
from scheduling.simulator.state.nodesets import NodesByAmount, NodeSet, members, set_of


@dataclass(frozen=True, slots=True)
class ReservedRoom:
    reservation: Reservation
    position: int  # Of its node.
    remaining: Amounts
    open: bool  # Another owner may still use it.

    def after(self, requests: Amounts) -> "ReservedRoom":
        if self.reservation.allocate_once:  # Its first owner ends it, which releases the rest.
            return replace(self, remaining={}, open=False)
        remaining = {name: max(0, left - requests.get(name, 0)) for name, left in self.remaining.items()}
        return replace(self, remaining=remaining)


def _is_open(balance: Balance) -> bool:
    reservation = balance.reservation
    return not (reservation.deleting or reservation.unschedulable or (reservation.allocate_once and balance.owners))


class ReservationState:
    """An extension of `ClusterState`."""

    def __init__(self, state: ClusterState) -> None:
        self._state = state
        self._allocations: list[tuple[str, Amounts]] = []  # What placed replicas took, by reservation.
        self._index: ReservationIndex | None = None
        self._none_among: NodeIndex | None = None  # Nodes of which none reserves room. That holds whatever pods move.

    def fork(self, state: ClusterState) -> "ReservationState":
        fork = ReservationState(state)
        fork._allocations, fork._none_among = self._allocations.copy(), self._none_among
        fork._index = self._index and self._index.fork(state)
        return fork

    def invalidate(self) -> None:
        self._index = None

    def allocate(self, index: "ReservationIndex", room: ReservedRoom, requests: Amounts) -> None:
        """In the index that a cycle works with, and in every later one."""
        index.allocate(room, requests)
        self._allocations.append((room.reservation.name, requests))

    @property
    def index(self) -> "ReservationIndex":
        if self._index is None:
            state = self._state
            usage = () if self._none_among is state.nodes else state.usage()
            reserving = [each for each in usage if each[1].balances or each[1].node.reservation]
            self._none_among = None if reserving else state.nodes
            self._index = ReservationIndex(state, reserving, self._allocations)
        return self._index


class ReservationIndex:
    """Reservations by node. Its sorted amounts may be out of date for the nodes in `state.free.changed`."""

    def __init__(
        self,
        state: ClusterState,
        reserving: Sequence[tuple[int, NodeUsage]],
        allocations: Sequence[tuple[str, Amounts]],
    ) -> None:
        self._free = state.free
        self._end = state.nodes.all.bit_length()
        self._unreserved: dict[str, NodesByAmount] = {}
        self._tiers: list[Tier] | None = None
        self.by_node = {
            position: [
                ReservedRoom(each.reservation, position, each.remaining, _is_open(each))
                for each in own_balances(node_usage.balances)
            ]
            for position, node_usage in reserving
            if node_usage.balances
        }
        self.nodes = set_of(self.by_node)
        self._set_aside = {at: set_aside(usage.node.reservation) for at, usage in reserving if usage.node.reservation}
        self.holds_room = bool(reserving)
        by_name = {room.reservation.name: room for rooms in self.by_node.values() for room in rooms}
        for name, requests in allocations:
            if name in by_name:
                by_name[name] = self.allocate(by_name[name], requests)

    def fork(self, state: ClusterState) -> "ReservationIndex":
        """A fork starts with the same changed nodes, so what has been sorted so far holds for it too."""
        fork = copy(self)
        fork._free, fork._unreserved, fork.by_node = state.free, self._unreserved.copy(), self.by_node.copy()
        fork._tiers = self._tiers and [tier.fork(proxy(fork)) for tier in self._tiers]
        return fork

    def allocate(self, room: ReservedRoom, requests: Amounts) -> ReservedRoom:
        """Returns the room that takes its place. Forks share rooms and their lists, so neither is changed."""
        after, position = room.after(requests), room.position
        self.by_node[position] = [after if each is room else each for each in self.by_node[position]]
        for tier in self._tiers or ():
            if tier.rooms.get(position) is room:
                tier.rooms[position] = after
        return after

    def unreserved(self, position: int) -> Amounts:
        held = [room.remaining for room in self.by_node.get(position, ())]
        return minus(self._free[position], total([*held, self._set_aside.get(position, {})]))

    def by_unreserved(self, resource: str) -> NodesByAmount:
        if resource not in self._unreserved:
            amounts = (self.unreserved(position).get(resource, 0) for position in range(self._end))
            self._unreserved[resource] = NodesByAmount(amounts)
        return self._unreserved[resource]

    def short_of_unreserved(self, resource: str, amount: int) -> NodeSet:
        changed = self._free.changed
        since = set_of(position for position in members(changed) if self.unreserved(position).get(resource, 0) < amount)
        return self.by_unreserved(resource).below(amount) & ~changed | since

    @property
    def tiers(self) -> list["Tier"]:
        """The first open reservation of each node, then the second, and so on."""
        if self._tiers is None:
            by_node = ([room for room in self.by_node.get(at, ()) if room.open] for at in range(self._end))
            self._tiers = [Tier(rooms, proxy(self)) for rooms in zip_longest(*by_node)]
        return self._tiers


class Tier:
    """At most one reservation for each node, so that a set of nodes can stand for a set of reservations."""

    def __init__(self, rooms: Sequence[ReservedRoom | None], index: ReservationIndex) -> None:
        self.rooms = {position: room for position, room in enumerate(rooms) if room}
        self.owners = Owners(room.reservation if room else None for room in rooms)
        self._index = index
        self._offered: dict[str, NodesByAmount] = {}
        self._holding: dict[str, NodeSet] = {}

    def fork(self, index: ReservationIndex) -> "Tier":
        fork = copy(self)
        fork.rooms, fork._index = self.rooms.copy(), index
        fork._offered, fork._holding = self._offered.copy(), self._holding.copy()
        return fork

    def holding(self, resource: str) -> NodeSet:
        """The nodes whose reservation has some of a resource left."""
        if resource not in self._holding:
            self._holding[resource] = set_of(at for at, room in self.rooms.items() if room.remaining.get(resource))
        return self._holding[resource]

    def by_offered(self, resource: str) -> NodesByAmount:
        """By what an owner could get: the rest of the reservation, and what nobody reserved on its node."""
        if resource not in self._offered:
            offered = [0] * (max(self.rooms) + 1)
            for at, room in self.rooms.items():
                offered[at] = self._index.unreserved(at).get(resource, 0) + room.remaining.get(resource, 0)
            self._offered[resource] = NodesByAmount(offered)
        return self._offered[resource]
