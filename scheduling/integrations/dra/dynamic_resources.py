"""kube-scheduler's DynamicResources: refuses nodes on which a pod's claims cannot be allocated or used.

As in the scheduler, no pod is preempted for its devices. Those of a pod that is preempted for other room come free.
"""

from collections.abc import Hashable, Iterator
from typing import NamedTuple

from scheduling.integrations.dra.allocations import Allocations, Claims, Held, Verdict
from scheduling.integrations.dra.allocator import Allocation, Allocator
from scheduling.integrations.dra.demand import EXTENDED_RESOURCES_SINCE, Claim, Demand, serving_classes
from scheduling.integrations.dra.kinds.claim_spec import Request
from scheduling.integrations.dra.kinds.device_class import DEVICE_CLASSES
from scheduling.integrations.dra.kinds.resource_slice import RESOURCE_SLICES
from scheduling.integrations.dra.quota import exceeded_quotas
from scheduling.kinds.common.podspec import PodSpec
from scheduling.kinds.common.quantities import gpus
from scheduling.kinds.pod import Pod
from scheduling.rules.text import first_few, join_and, pluralize
from scheduling.simulator.caveats import Caveat, minor_version
from scheduling.simulator.filters.base import Filter, PodSignature
from scheduling.simulator.results import Cause, Diagnosis
from scheduling.simulator.state.cluster import ClusterState
from scheduling.simulator.state.devices import UNCOUNTED
from scheduling.simulator.state.nodesets import NodeSet, has, union

_MAX_CONSUMERS = 256  # Of one claim.
_SCORES_ALTERNATIVES_SINCE = 35


class _Need(NamedTuple):
    """The claims that have yet to be allocated if the pod goes to one of some nodes."""

    nodes: NodeSet
    claims: list[Claim]

    @property
    def specs(self) -> Claims:
        return tuple(each.spec for each in self.claims)

    @property
    def takes_devices(self) -> bool:
        return any(each.spec.requests for each in self.claims)


class DynamicResources(Filter):
    cause = Cause.DEVICES

    def pre_filter(self) -> bool:
        state, pod_set = self.state, self.pod_set
        self._caveats: dict[Caveat, None] = {}
        self._needs: list[_Need] = []
        self._out_of_reach: dict[str, NodeSet] = {}  # By why a claim that is allocated is of no use there.
        self._demand: Demand | None = None
        self._unjudged: NodeSet = 0
        if not pod_set.spec.resource_claims and not serving_classes(state.snapshot, pod_set):
            return self._may_be_served()
        self._allocations = state.extension(Allocations)
        self._demand = demand = Demand(state.snapshot, self._allocations.inventory, pod_set)
        self._by_plugin = {name: state.free.short_of(name, UNCOUNTED // 2) for name in demand.extended}
        for name in demand.extended if pod_set.spec.resource_claims else ():
            if any(node.allocatable.get(name) for node in state.snapshot.nodes.values()):
                # On such a node the scheduler of 1.34 wants the plugin's resource, and as many devices from DRA.
                demand.doubts.append(f"It has claims and requests {name}, which both DRA and a device plugin offer.")
        for sentence in demand.doubts:
            # No node is then refused for its devices, so only a shortage of what DRA may serve is in doubt.
            self._doubt(sentence, voids_no=bool(demand.extended))
        if demand.refusal and not demand.doubts:
            # Without slices the other kinds may not have been read, and no node could take it anyway.
            none = "It claims devices, and no driver publishes any in this cluster."
            sentence = demand.refusal if state.snapshot.of(RESOURCE_SLICES) or demand.waiting else none
            self.rejection = Diagnosis(cause=self.cause, sentence=sentence)
        self._eligible = state.nodes.for_daemon_set(pod_set.spec)
        self._allocations.catch_up()
        if demand.waiting and not self.rejection:
            for limit in self._exceeded(demand.claims):
                self.rejection = Diagnosis(cause=self.cause, sentence=f"Its ResourceClaim would exceed {limit}.")
        return True

    def filter(self) -> NodeSet:
        if (demand := self._demand) is None:
            return 0
        if demand.doubts or self.rejection:  # With doubts, all that is known is what the other filters say.
            return 0
        self._allocations.catch_up()
        self._out_of_reach, self.avoided, self._unjudged = {}, 0, 0
        self._needs = [_Need(self.state.nodes.all, [each for each in demand.claims if not self._is_allocated(each)])]
        for resource, claim in demand.extended.items():
            by_plugin = self._by_plugin[resource]
            self._needs = [
                variant
                for nodes, claims in self._needs
                for variant in (_Need(nodes & by_plugin, claims), _Need(nodes & ~by_plugin, [*claims, claim]))
            ]
        return union([*map(self._refusing, self._needs), *self._out_of_reach.values()])

    def reserve(self, position: int) -> None:
        if self._demand is None or self._demand.doubts or self.rejection:
            return
        need, namespace = self._need_on(position), self.pod_set.namespace
        self._allocations.catch_up()
        for limit in self._exceeded(need.claims):
            self._caveats[Caveat(f"Its ResourceClaims may exceed {limit}.", voids_yes=True)] = None
        found = self._allocations.allocate(need.specs, position) if need.takes_devices else None
        allocation = found if isinstance(found, Allocation) else Allocation((0,) * len(need.claims), True, 0)
        shared = (self._allocations.shared_claim(each.key)[0] for each in self._demand.claims if each.key)
        new = (
            Held(each.key, position if devices else -1, devices, (namespace, each.written) if _is_new(each) else None)
            for each, devices in zip(need.claims, allocation.devices, strict=True)
        )
        self._allocations.add_replica(self.pod_set, position, [*filter(None, shared), *new], allocation.by_chance)

    def contested(self, predecessor: Pod, leaving: NodeSet) -> int | None:
        return None if self._demand else 0

    def obstacles(self, position: int) -> list[str]:
        found = [why for why, nodes in self._out_of_reach.items() if has(nodes, position)]
        need = self._need_on(position)
        if has(self._unjudged, position):
            found.append("has devices that we cannot judge")
        elif has(self._refusing(need), position):
            allocator = self._allocations.allocator(need.specs, position)
            if isinstance(allocator, Allocator):
                found += _shortages(allocator, self._allocations.used(position))
            else:
                found.append("has no devices")
        return found

    def describe(self, among: NodeSet) -> str:
        parts = [why for why, nodes in self._out_of_reach.items() if nodes & among]
        lacking = (need for need in self._needs if among & self._refusing(need) & ~union(self._out_of_reach.values()))
        asked = [listed for need in lacking for claim in need.claims for listed in claim.spec.requests]
        if asked:
            wanted = dict.fromkeys(" or ".join(map(_asked, alternatives)) for alternatives in asked)
            parts.append(f"lacks free devices for its claims ({join_and(list(wanted), 3)})")
        return " or ".join(parts)

    def closest(self, among: NodeSet) -> int:
        """One that has devices of the kind that it asks for, if there is any."""
        inventory = self._allocations.inventory
        matching = union(self._allocations.judge(need.specs).matching for need in self._needs if need.takes_devices)
        return self.state.emptiest(among & matching or among & inventory.nodes or among)

    def caveats(self) -> Iterator[Caveat]:
        yield from self._caveats
        if self._demand and not self._demand.waiting and (rivals := self._allocations.unsure_rivals):
            yield Caveat(f"We cannot tell which devices waiting pods take first: {first_few(rivals)}.", True, True)

    @classmethod
    def signature(cls, state: ClusterState, spec: PodSpec) -> PodSignature | None:
        """A pod's claim may be missing, be allocated already, or come from an older template of the same name."""
        if not spec.resource_claims:
            return None
        by_owner = state.extension(Allocations).inventory.by_owner

        def own_claims(pod: Pod) -> Hashable:
            claims = (by_owner.get((pod.uid, each.name)) for each in spec.resource_claims)
            return tuple(each and (each.spec, (each.allocated or each.deleting) and each.name) for each in claims)

        return own_claims

    def _may_be_served(self) -> bool:
        """For a pod that requests GPUs, where we cannot read whether DRA serves them."""
        snapshot = self.state.snapshot
        if not gpus(self.pod_set.requests) or None not in (snapshot.of(RESOURCE_SLICES), snapshot.of(DEVICE_CLASSES)):
            return False
        if (minor_version(snapshot.version) or 0) < EXTENDED_RESOURCES_SINCE:
            return False
        self._caveats[Caveat("DRA may serve its GPUs, but we cannot read its objects.", voids_no=True)] = None
        return True

    def _is_allocated(self, claim: Claim) -> bool:
        """If it is, this notes the nodes that cannot use it."""
        held, users = self._allocations.shared_claim(claim.key) if claim.key else (None, 0)
        if held is None or (existing := claim.existing) is None:
            return False
        nodes, title = self.state.nodes, f"the ResourceClaim {existing.name}"
        if users >= _MAX_CONSUMERS:
            self._out_of_reach[f"cannot add a pod to {title}, which {_MAX_CONSUMERS} use"] = nodes.all
        elif held.position >= 0 or existing.node:
            name = nodes[held.position].name if held.position >= 0 else existing.node
            self._out_of_reach[f"cannot use {title}, whose devices are on {name}"] = nodes.all & ~nodes.named(name)
        elif existing.node_selector:
            reach = nodes.selected(existing.node_selector.node_selector_terms)
            self._out_of_reach[f"cannot reach the devices of {title}"] = nodes.all & ~reach
        if not users:
            self._doubt(f"No pod uses {title}, so its devices are about to be given back.")
        return True

    def _refusing(self, need: _Need) -> NodeSet:
        if not need.takes_devices:
            return 0
        if doubt := self._allocations.judge(need.specs).doubt:
            self._doubt(doubt)
        verdicts = self._allocations.verdicts(need.specs)
        for verdict, nodes in verdicts.items():
            if isinstance(verdict, str):
                self._unjudged |= nodes & need.nodes
                if nodes & need.nodes & self._eligible:
                    self._doubt(verdict)
        later = verdicts.get(Verdict.LATER_CHOICE, 0) & need.nodes
        if later and (minor_version(self.state.snapshot.version) or 0) >= _SCORES_ALTERNATIVES_SINCE:
            self.avoided |= later
        return need.nodes & ~(verdicts.get(Verdict.FIRST_CHOICE, 0) | later)

    def _need_on(self, position: int) -> _Need:
        return next(each for each in self._needs if has(each.nodes, position))

    def _exceeded(self, claims: list[Claim]) -> Iterator[str]:
        new = [each.written for each in claims if _is_new(each)]
        return exceeded_quotas(self.state, self.pod_set.namespace, new, self._allocations.charged)

    def _doubt(self, sentence: str, *, voids_no: bool = True) -> None:
        self._caveats[Caveat(sentence, voids_yes=True, voids_no=voids_no)] = None
        if self._demand and self._demand.waiting:
            self._allocations.unsure_rivals |= {f"{self.pod_set.namespace}/{self.pod_set.name}"}


def _is_new(claim: Claim) -> bool:
    """Whether it has yet to be created, so that no quota counts it."""
    return claim.existing is None or claim.existing.only_in_manifest


def _asked(request: Request) -> str:
    return f"{request.count or 'all'} of the class {request.device_class}"


def _shortages(allocator: Allocator, used: int) -> list[str]:
    found = []
    for _, options in allocator.requests:
        if all(each.lacks(used) > 0 for each in options):
            option = min(options, key=lambda each: (not each.selected, each.lacks(used)))
            selected, name = option.selected, option.request.device_class
            if not selected:
                found.append(f"has no device of the class {name} that its request {option.request.name} selects")
                continue
            why = f"{(selected & used).bit_count()} of {selected.bit_count()} in use"
            if tainted := (selected & ~option.usable & ~used).bit_count():
                why += f", {tainted} tainted"
            found.append(f"lacks {pluralize(option.lacks(used), 'device')} of the class {name} ({why})")
    constraints = {each.attribute for _, options in allocator.requests for o in options for each in o.constraints}
    if constraints:
        return found or [f"has too few free devices with the same {first_few(constraints)}"]
    return found or ["has too few free devices for all of its requests together"]
