"""NodeResourcesFit for clusters with reservations.

koord-scheduler gives a pod what nobody reserved, and one reservation that the pod owns. Any other scheduler does not
see reservations, and may use their room.
"""

from collections.abc import Iterator, Sequence

from scheduling.integrations.koordinator.reservation import RESERVATIONS
from scheduling.integrations.koordinator.reserved_room import ReservationState, ReservedRoom, Tier
from scheduling.integrations.koordinator.rights import LEASE
from scheduling.kinds.common.podspec import PodSpec
from scheduling.kinds.common.quantities import Amounts, format_quantity, total
from scheduling.kinds.pod import Pod
from scheduling.rules.text import first_few
from scheduling.simulator.caveats import Caveat
from scheduling.simulator.filters.base import PodSignature
from scheduling.simulator.filters.node_resources_fit import NodeResourcesFit
from scheduling.simulator.podset import pod_set_of
from scheduling.simulator.results import Cause, Diagnosis
from scheduling.simulator.state.cluster import ClusterState
from scheduling.simulator.state.nodesets import NodesByAmount, NodeSet, has, members, union

KOORD_SCHEDULER = "koord-scheduler"


class ReservationAwareFit(NodeResourcesFit):
    def pre_filter(self) -> bool:
        self._reservations = self.state.extension(ReservationState)
        self._index = self._reservations.index
        self._sees_reservations = self.pod_set.spec.scheduler_name == KOORD_SCHEDULER and self._index.holds_room
        self._owned: dict[Tier, NodeSet] = {}
        self._allocated: set[str] = set()  # Reservations that its replicas were charged to.
        self._intruded: set[str] = set()  # Reservations whose room its replicas took without seeing them.
        super().pre_filter()
        groups = self.state.snapshot.api_groups
        if self.pod_set.spec.scheduler_name == KOORD_SCHEDULER and groups and RESERVATIONS.group not in groups:
            sentence = f"It asks for {KOORD_SCHEDULER}, but Koordinator is not installed, so it would wait for ever."
            self.rejection = Diagnosis(cause=Cause.NO_ANSWER, sentence=sentence)
        self._wanted = self._requests.keys() - {"pods"}  # A reservation with none of these left is of no use.
        if self._sees_reservations:
            for tier in self._index.tiers:
                if nodes := tier.owners.owned_by(self.pod_set):
                    self._owned[tier] = nodes & union(map(tier.holding, self._wanted))
            self.short = self._with_offers(self.short, self._requests)
            for position in members(union(self._owned.values()) & self.state.free.changed):
                self._recheck(position)
        elif self._index.nodes:
            self.avoided = self._index.nodes & union(self._short_of_unreserved().values())
        return True

    def available(self, position: int) -> Amounts:
        return self._best_offer(position)[0] if self._sees_reservations else self.state.free[position]

    def reserve(self, position: int) -> None:
        rooms = self._index.by_node.get(position)
        if rooms and self._sees_reservations:
            if room := self._best_offer(position)[1]:
                self._allocated.add(room.reservation.name)
                self._reservations.allocate(self._index, room, self._requests)
        elif rooms and has(self.avoided, position):
            self._intruded.update(each.reservation.name for each in rooms if any(each.remaining.values()))
        super().reserve(position)
        if rooms and not self._sees_reservations and self._lacking(self._index.unreserved(position)):
            self.avoided |= 1 << position

    def release(self, position: int, pods: Sequence[Pod]) -> None:
        if not self._index.holds_room:
            super().release(position, pods)
            return
        allocated, intruded = self._allocated, self._intruded
        self.pre_filter()  # What is reserved depends on which pods there are.
        self._allocated, self._intruded = allocated, intruded

    def caveats(self) -> Iterator[Caveat]:
        if self.pod_set.spec.scheduler_name != KOORD_SCHEDULER:
            return
        yield Caveat("Of koord-scheduler's own rules only the room that reservations hold is checked.")
        snapshot = self.state.snapshot
        if snapshot.api_groups and not self._seems_to_run():
            yield Caveat(f"Nothing shows that {KOORD_SCHEDULER} runs: it renews no Lease.", voids_yes=True)
        if snapshot.of(RESERVATIONS) is None or any(each.kind == "reservations" for each in snapshot.unreadable):
            yield Caveat("Reservations cannot be read, and may hold some of this room.", voids_yes=True)

    def notes(self, *, all_placed: bool) -> Iterator[str]:
        if self._allocated:
            yield f"{self.pod_set.title} draws on room that is reserved for it by {first_few(self._allocated)}."
        if self._intruded:
            yield (
                f"{self.pod_set.title} fits only by using room that is reserved by {first_few(self._intruded)}: "
                "its scheduler does not see reservations."
            )

    @classmethod
    def signature(cls, state: ClusterState, spec: PodSpec) -> PodSignature | None:
        """A reservation's owners may single out a pod by its name or by any label."""
        index = state.extension(ReservationState).index
        if spec.scheduler_name != KOORD_SCHEDULER or not index.nodes:
            return None

        def owned(pod: Pod) -> tuple[NodeSet, ...]:
            pod_set = pod_set_of(pod)
            return tuple(tier.owners.owned_by(pod_set) for tier in index.tiers)

        return owned

    def _seems_to_run(self) -> bool:
        """Uninstalling leaves the CRDs. One that keeps its Lease elsewhere shows itself by what it has scheduled."""
        snapshot = self.state.snapshot
        if LEASE.name in snapshot.leases:
            return snapshot.leases[LEASE.name]
        bound = (pod.spec.scheduler_name for pod in snapshot.pods.values() if pod.node)
        return bool(self._index.nodes) or KOORD_SCHEDULER in bound

    def _by_amount(self, resource: str) -> NodesByAmount:
        return self._index.by_unreserved(resource) if self._sees_reservations else super()._by_amount(resource)

    def _find_short(self) -> dict[str, NodeSet]:
        return self._short_of_unreserved() if self._sees_reservations else super()._find_short()

    def _short_of(self, requests: Amounts) -> dict[str, NodeSet]:
        return self._with_offers(super()._short_of(requests), requests)

    def _obstacle(self, position: int, resource: str, lack: int) -> str:
        text = super()._obstacle(position, resource, lack)
        held = self.state.free[position].get(resource, 0) - self.available(position).get(resource, 0)
        return f"{text} (reservations hold {format_quantity(resource, held)})" if held else text

    def _short_of_unreserved(self) -> dict[str, NodeSet]:
        return {name: self._index.short_of_unreserved(name, amount) for name, amount in self._requests.items()}

    def _with_offers(self, short: dict[str, NodeSet], requests: Amounts) -> dict[str, NodeSet]:
        """What `_best_offer` leaves short, on all nodes at once."""
        for tier, owned in self._owned.items():
            offer = {name: tier.by_offered(name).below(amount) for name, amount in requests.items()}
            no_worse = owned & ~union(offer[name] & ~nodes for name, nodes in short.items())
            short = {name: nodes & (offer[name] | ~no_worse) for name, nodes in short.items()}
        return short

    def _best_offer(self, position: int) -> tuple[Amounts, ReservedRoom | None]:
        """What koord-scheduler can give the pod on a node, and the reservation that it would use."""
        unreserved = self._index.unreserved(position)
        best: tuple[Amounts, ReservedRoom | None] = unreserved, None
        for room in (tier.rooms[position] for tier, owned in self._owned.items() if has(owned, position)):
            offer = total((unreserved, room.remaining))
            better = best[1] is None or self._lacking(offer).keys() < self._lacking(best[0]).keys()
            if better and any(map(room.remaining.get, self._wanted)):
                best = offer, room
        return best
