"""Which devices are in use as a simulation adds and removes pods, and so which nodes can allocate some claims."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from copy import copy
from enum import Enum, auto
from typing import NamedTuple

from scheduling.integrations.dra.allocator import Allocation, Allocator, DeviceSet
from scheduling.integrations.dra.inventory import Inventory, NodeGroup
from scheduling.integrations.dra.kinds.claim_spec import ClaimSpec
from scheduling.integrations.dra.kinds.resource_claim import ResourceClaim
from scheduling.integrations.dra.matching import CannotTell, Matcher, names_in
from scheduling.kinds.pod import Pod
from scheduling.simulator.podset import PodSet
from scheduling.simulator.state.cluster import ClusterState
from scheduling.simulator.state.devices import Change, Event
from scheduling.simulator.state.nodesets import NodeSet

Claims = tuple[ClaimSpec, ...]

_BY_CHANCE = "It depends on which devices other pods get, which is chance where several ResourceSlices have them."


class Verdict(Enum):
    FIRST_CHOICE = auto()
    LATER_CHOICE = auto()
    REFUSED = auto()


# The nodes that have devices, by verdict. A sentence stands for those of which we cannot tell.
Verdicts = dict[Verdict | str, NodeSet]


class Held(NamedTuple):
    """An allocated claim."""

    key: str  # `namespace/name`. Empty for one that the simulation made for a single pod.
    position: int  # Of its devices' node. It is -1 if we know of none.
    devices: DeviceSet
    # Its namespace and spec if it comes and goes with its pod, so that a quota's use changes.
    charge: tuple[str, ClaimSpec] | None = None


class Judge:
    """Allocates one pod's claims on any node. Forks share it."""

    def __init__(self, inventory: Inventory, claims: Claims) -> None:
        expressions = [text for claim in claims for each in claim.alternatives for text in each.selectors]
        names = names_in([*expressions, *(each.attribute for claim in claims for each in claim.constraints)])
        self._claims, self._matcher, self._groups = claims, Matcher(), inventory.groups(names)
        self._allocators: dict[NodeGroup, Allocator | str] = {}
        self.doubt = ""  # Whatever the node.
        try:
            Allocator(claims, inventory.not_local(names), self._matcher)
        except CannotTell as error:
            self.doubt = str(error)
        self.at_start: Verdicts = defaultdict(int)
        self.matching: NodeSet = 0  # The nodes with a device that some request selects.
        for group, position in {group: at for at, group in self._groups.items()}.items():
            allocator = self.allocator(position)
            for used, nodes in group.by_used.items():
                self.at_start[_verdict(self.allocate(position, used))] |= nodes
                self.matching |= nodes if isinstance(allocator, Allocator) and allocator.selects_any else 0

    def allocator(self, position: int) -> Allocator | str:
        """For a node that had devices at the start. A sentence says why we cannot tell."""
        group = self._groups[position]
        if group not in self._allocators:
            try:
                self._allocators[group] = group.problem or Allocator(self._claims, group.devices, self._matcher)
            except CannotTell as error:
                self._allocators[group] = str(error)
        return self._allocators[group]

    def allocate(self, position: int, used: DeviceSet, by_chance: Sequence[DeviceSet] = ()) -> Allocation | str | None:
        if isinstance(allocator := self.allocator(position), str):
            return allocator
        if any(map(allocator.tells_apart, by_chance)):
            return _BY_CHANCE
        try:
            return allocator.allocate(used)
        except CannotTell as error:
            return str(error)


def _verdict(found: Allocation | str | None) -> Verdict | str:
    if isinstance(found, Allocation):
        return Verdict.FIRST_CHOICE if found.first_choice else Verdict.LATER_CHOICE
    return found or Verdict.REFUSED


class _Shared:
    """What all forks of a state have in common."""

    def __init__(self, state: ClusterState) -> None:
        self.inventory = Inventory(state.snapshot, state.devices.positions, state.devices.unbound)
        self.judges: dict[Claims, Judge] = {}


class Allocations:
    """A state's extension. It follows the state's journal, so call `catch_up` before anything else."""

    def __init__(self, state: ClusterState) -> None:
        self._state = state
        self._shared = state.devices.shared(_Shared, state)
        self.inventory = self._shared.inventory
        self.charged: Counter[tuple[str, ClaimSpec]] = Counter()  # Claims that were made, less those that went.
        self.unsure_rivals: frozenset[str] = frozenset()  # Waiting pods that may get devices without our knowing.
        self._seen = 0  # Of the journal.
        self._touched: list[int] = []  # The node of each change to its devices.
        # All of these hold only what differs from the inventory.
        self._used: dict[int, DeviceSet] = {}
        self._originals: dict[int, int] = {}  # For each added node, the one whose devices it has too.
        self._by_chance: dict[int, tuple[DeviceSet, ...]] = {}
        self._claims: dict[str, tuple[Held | None, int]] = {}  # With how many use each.
        self._of_pods: dict[tuple[str, str, int], tuple[Held, ...]] = {}  # Also of those that left, which may return.
        self._of_replicas: dict[int, tuple[tuple[PodSet, tuple[Held, ...]], ...]] = {}
        self._verdicts: dict[Claims, tuple[Verdicts, int]] = {}  # With how much of `_touched` they have seen.

    def fork(self, state: ClusterState) -> "Allocations":
        fork = copy(self)
        vars(fork).update({name: copy(each) for name, each in vars(self).items() if isinstance(each, dict | list)})
        fork._state = state
        return fork

    def invalidate(self) -> None:
        pass

    def catch_up(self) -> None:
        journal = self._state.devices.journal
        for event in journal[self._seen :]:
            self._follow(event)
        self._seen = len(journal)

    def judge(self, claims: Claims) -> Judge:
        if claims not in self._shared.judges:
            self._shared.judges[claims] = Judge(self.inventory, claims)
        return self._shared.judges[claims]

    def verdicts(self, claims: Claims) -> Verdicts:
        verdicts, seen = self._verdicts.get(claims) or (self.judge(claims).at_start, 0)
        if seen < len(self._touched):
            changed: Verdicts = defaultdict(int)
            for position in set(self._touched[seen:]):
                changed[_verdict(self.allocate(claims, position))] |= 1 << position
            stale = sum(changed.values())
            verdicts = {each: verdicts.get(each, 0) & ~stale | changed[each] for each in (*verdicts, *changed)}
            self._verdicts[claims] = verdicts, len(self._touched)
        return verdicts

    def allocator(self, claims: Claims, position: int) -> Allocator | str | None:
        """None if the node has no devices."""
        original = self._originals.get(position, position)
        return self.judge(claims).allocator(original) if original in self.inventory.slices else None

    def allocate(self, claims: Claims, position: int) -> Allocation | str | None:
        """What the claims would get on a node that has devices. It changes nothing."""
        original = self._originals.get(position, position)
        return self.judge(claims).allocate(original, self.used(position), self._by_chance.get(position, ()))

    def used(self, position: int) -> DeviceSet:
        return self._used[position] if position in self._used else self.inventory.used.get(position, 0)

    def shared_claim(self, key: str) -> tuple[Held | None, int]:
        """Its allocation, if it has one now, and how many pods use it."""
        if key in self._claims:
            return self._claims[key]
        claim = self.inventory.claims.get(key)
        return (self._held(claim), len(claim.consumers)) if claim and claim.allocated else (None, 0)

    def add_replica(self, pod_set: PodSet, position: int, claims: Sequence[Held], by_chance: DeviceSet) -> None:
        self._of_replicas[position] = (*self._of_replicas.get(position, ()), (pod_set, tuple(claims)))
        if by_chance:
            self._by_chance[position] = (*self._by_chance.get(position, ()), by_chance)
        self._count(claims, 1)

    def _follow(self, event: Event) -> None:
        change, position, subject = event
        if isinstance(subject, str):
            original = self._state.devices.positions.get(subject, -1)
            if original in self.inventory.slices:
                self._originals[position] = original
                self._touched.append(position)
        elif isinstance(subject, PodSet):
            self._count(self._pop_replica(position, subject), -1)
        elif change is Change.BOUND:
            self._of_pods[subject.namespace, subject.name, position] = self._pop_replica(position, subject)
        elif subject.spec.resource_claims or any("/" in name for name in subject.requests):
            self._count(self._held_by(subject, position), 1 if change is Change.ADDED else -1)

    def _pop_replica(self, position: int, like: PodSet | Pod) -> tuple[Held, ...]:
        replicas = list(self._of_replicas.get(position, ()))
        for at, (pod_set, claims) in reversed(list(enumerate(replicas))):
            if pod_set == like or (pod_set.namespace, pod_set.pod_name) == (like.namespace, _pod_name(like)):
                del replicas[at]
                self._of_replicas[position] = tuple(replicas)
                return claims
        return ()

    def _held_by(self, pod: Pod, position: int) -> tuple[Held, ...]:
        if (known := self._of_pods.get((pod.namespace, pod.name, position))) is not None:
            return known
        claims = map(self._held, self.inventory.by_consumer.get((pod.namespace, pod.name), ()))
        if position in self._originals:  # A DaemonSet's pod on a new node gets the same devices there.
            return tuple(each._replace(key="", position=position) for each in claims)
        return tuple(claims)

    def _held(self, claim: ResourceClaim) -> Held:
        charge = (claim.namespace, claim.spec) if claim.owner_uid else None
        return Held(f"{claim.namespace}/{claim.name}", *self.inventory.locate(claim.devices), charge)

    def _count(self, claims: Sequence[Held], sign: int) -> None:
        """A claim keeps its devices from its first user to its last."""
        for claim in claims:
            if claim.key:
                current, before = self.shared_claim(claim.key)
                claim, users = current or claim, max(0, before + sign)
                self._claims[claim.key] = claim if users else None, users
                if bool(users) == bool(current):
                    continue
            if claim.charge:
                self.charged[claim.charge] += sign
            if claim.devices:
                used = self.used(claim.position)
                self._used[claim.position] = used | claim.devices if sign > 0 else used & ~claim.devices
                self._touched.append(claim.position)


def _pod_name(subject: PodSet | Pod) -> str | None:
    return subject.name if isinstance(subject, Pod) else None
