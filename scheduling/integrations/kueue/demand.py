"""What one pod set asks of a queue."""

from functools import lru_cache

import msgspec
from msgspec.structs import replace

from scheduling.kinds.common.interning import SHARED_CACHE_SIZE
from scheduling.kinds.common.meta import Cached
from scheduling.kinds.common.podspec import Labels, NodeSelectorTerm, PodSpec, Toleration
from scheduling.kinds.common.quantities import Amounts
from scheduling.kinds.common.requests import pod_requests
from scheduling.rules.selectors import required_node_affinity


class Placement(Cached, frozen=True):
    """What decides which flavors suit a pod set."""

    node_selector: Labels
    terms: tuple[NodeSelectorTerm, ...]
    tolerations: tuple[Toleration, ...]
    topology: bool  # It asks for topology-aware scheduling.


class Demand(Cached, frozen=True, kw_only=True):
    count: int
    totals: Amounts  # Of all its pods, without their `pods` slots.
    placement: bytes  # Packed, so that it can be a key. Read it with `unpack_placement`.

    def scaled_to(self, count: int) -> "Demand":
        totals = {name: amount * count // max(1, self.count) for name, amount in self.totals.items()}
        return replace(self, count=count, totals=totals)


unpack_placement = msgspec.msgpack.Decoder(Placement).decode


def pack_placement(spec: PodSpec, *, topology: bool) -> bytes:
    required = required_node_affinity(spec)
    terms = required.node_selector_terms if required else ()
    return shared(msgspec.msgpack.encode(Placement(spec.node_selector or {}, terms, spec.tolerations, topology)))


@lru_cache(SHARED_CACHE_SIZE)
def shared(packed: bytes) -> bytes:
    return packed


def totals_of(spec: PodSpec, count: int) -> Amounts:
    """A request of zero stays, since Kueue gives it a flavor too."""
    resources = (each.resources for each in (*spec.containers, *spec.init_containers))
    named = {name: 0 for each in resources if each for name in each.requests or ()}
    return named | {name: amount * count for name, amount in pod_requests(spec).items() if name != "pods"}
