"""Picks the devices of one node for a pod's claims, in the order in which kube-scheduler tries them.

A set of a node's devices is an integer with a bit for each.
"""

from collections.abc import Iterator, Sequence
from math import factorial
from typing import NamedTuple

from scheduling.integrations.dra.kinds.claim_spec import MAX_DEVICES, ClaimSpec, Constraint, Request
from scheduling.integrations.dra.matching import CannotTell, Device, Matcher
from scheduling.rules.checkpoints import checkpoint
from scheduling.rules.selectors import tolerated
from scheduling.simulator.state.nodes import blocks
from scheduling.simulator.state.nodesets import members, set_of, union

DeviceSet = int

_MAX_STEPS = 5_000
# The scheduler tries every order of the same devices, and gives up on a node after ten seconds.
_MAX_SCHEDULER_STEPS = 1_000_000

_Values = dict[tuple[int, Constraint], str]  # What each constraint of each claim has settled on.


class Option(NamedTuple):
    """One alternative of a request, on one node."""

    request: Request
    selected: DeviceSet
    usable: DeviceSet  # Those of them whose taints it tolerates.
    constraints: tuple[Constraint, ...]

    def lacks(self, used: DeviceSet) -> int:
        return (self.request.count or self.selected.bit_count() or 1) - (self.usable & ~used).bit_count()


class Allocation(NamedTuple):
    devices: tuple[DeviceSet, ...]  # For each claim.
    first_choice: bool  # No request fell back to a later alternative.
    # The devices among which the scheduler picks by chance, since it takes a node's slices in no fixed order.
    by_chance: DeviceSet


class Allocator:
    """For all nodes with these devices. The claims' requests must hold their classes' selectors too."""

    def __init__(self, claims: Sequence[ClaimSpec], devices: Sequence[Device], matcher: Matcher) -> None:
        """Raises `CannotTell`."""
        self._devices = devices
        self._claims = len(claims)
        self.requests = [
            (index, [self._option(claim, each, matcher) for each in alternatives])
            for index, claim in enumerate(claims)
            for alternatives in claim.requests
        ]
        self._options = [option for _, options in self.requests for option in options]
        self.selects_any = any(each.selected for each in self._options)
        self._known: dict[DeviceSet, Allocation | None] = {}

    def allocate(self, used: DeviceSet) -> Allocation | None:
        """Raises `CannotTell`."""
        if used not in self._known:
            checkpoint()
            self._known[used] = self._allocate(used)
        return self._known[used]

    def tells_apart(self, devices: DeviceSet) -> bool:
        """Whether it can matter which of these devices are the free ones."""
        touching = (each for each in self._options if each.usable & devices)
        return any(each.constraints or devices & ~each.usable for each in touching)

    def _option(self, claim: ClaimSpec, request: Request, matcher: Matcher) -> Option:
        devices = self._devices
        selected = [at for at, each in enumerate(devices) if matcher.selects(request.selectors, each)]
        if feature := next((devices[at].unmodelled for at in selected if devices[at].unmodelled), ""):
            raise CannotTell(f"Its request {request.name} can get {feature}, which we do not model.")
        tolerations = request.tolerations
        usable = (at for at in selected if all(tolerated(t, tolerations) for t in filter(blocks, devices[at].taints)))
        constraints = tuple(each for each in claim.constraints if each.covers(request))
        return Option(request, set_of(selected), set_of(usable), constraints)

    def _allocate(self, used: DeviceSet) -> Allocation | None:
        self._steps = self._scheduler_steps = 0
        for claim in range(self._claims):
            sizes = (options[0] for index, options in self.requests if index == claim)
            if sum(each.request.count or each.selected.bit_count() for each in sizes) > MAX_DEVICES:
                raise CannotTell(f"It asks for more than {MAX_DEVICES} devices in one claim, which is an error.")
        if (picks := self._search(0, used, {}, 1)) is None:
            return None
        if self._scheduler_steps > _MAX_SCHEDULER_STEPS:
            raise CannotTell("The scheduler may run out of time before it finds the devices for its claims.")
        devices = [0] * self._claims
        for (claim, _), (_, picked) in zip(self.requests, picks, strict=True):
            devices[claim] |= picked
        free = [each.usable & ~used for each in self._options]
        open_choice = any(self._spans_slices(each) and each & ~union(devices) for each in free)
        return Allocation(tuple(devices), not any(rank for rank, _ in picks), union(free) if open_choice else 0)

    def _spans_slices(self, devices: DeviceSet) -> bool:
        return len({self._devices[at].slice for at in members(devices)}) > 1

    def _search(self, at: int, used: DeviceSet, values: _Values, orders: int) -> list[tuple[int, DeviceSet]] | None:
        """For the requests from `at` on: the alternative and its devices. `orders` counts those of earlier picks."""
        if at == len(self.requests):
            return []
        claim, options = self.requests[at]
        for rank, option in enumerate(options):
            count = option.request.count
            if count is None:
                picks = self._all(claim, option, used, values)
            else:
                picks = self._some(claim, option, option.usable & ~used, count, values, orders)
            for picked, settled in picks:
                rest = self._search(at + 1, used | picked, settled, orders * factorial(count or 1))
                if rest is not None:
                    return [(rank, picked), *rest]
        return None

    def _all(self, claim: int, option: Option, used: DeviceSet, values: _Values) -> Iterator[tuple[DeviceSet, _Values]]:
        for at in members(option.selected):
            if (used | ~option.usable) >> at & 1:
                return
            if (settled := self._settled(claim, option, at, values)) is None:
                raise CannotTell(f"Its request {option.request.name} is for all devices, and one fails matchAttribute.")
            values = settled
        if option.selected:
            yield option.selected, values

    def _some(
        self, claim: int, option: Option, free: DeviceSet, count: int, values: _Values, orders: int
    ) -> Iterator[tuple[DeviceSet, _Values]]:
        """Each way to pick so many, those with the first devices first."""
        self._steps += 1
        if self._steps > _MAX_STEPS:
            raise CannotTell("There are too many ways to allocate its claims for us to try them all.")
        if not count:
            yield 0, values
            return
        free = candidates = set_of(at for at in members(free) if self._settled(claim, option, at, values) is not None)
        for at in members(candidates):
            if free.bit_count() < count:
                break
            free ^= 1 << at
            settled = self._settled(claim, option, at, values) or {}
            for picked, final in self._some(claim, option, free, count - 1, settled, orders):
                yield picked | 1 << at, final
        picked_before = (option.request.count or 0) - count
        self._scheduler_steps += orders * factorial(picked_before + min(count - 1, candidates.bit_count()))

    def _settled(self, claim: int, option: Option, at: int, values: _Values) -> _Values | None:
        """The constraints' values with this device among the picks. None if it breaks one."""
        for constraint in option.constraints:
            value = dict(self._devices[at].values).get(f"attributes:{constraint.attribute}")
            if value == "other:":
                raise CannotTell(f"We do not model matchAttribute on {constraint.attribute}, which is a list.")
            if value is None or values.get((claim, constraint), value) != value:
                return None
            values = values | {(claim, constraint): value}
        return values
