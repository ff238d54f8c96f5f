"""The claims that a pod set's replicas need, and that the cluster does not have yet."""

from collections.abc import Iterator

from scheduling.kinds.persistent_volume_claim import CLAIMS
from scheduling.simulator.podset import NewClaim, PodSet
from scheduling.simulator.state.cluster import ClusterState


def missing_claims(state: ClusterState, pod_set: PodSet, count: int, first: int = 0) -> Iterator[tuple[str, NewClaim]]:
    """Each with its key, for `count` replicas from the one at index `first`."""
    existing = state.snapshot.of(CLAIMS) or {}
    start = pod_set.first_ordinal + first
    for claim in pod_set.new_claims if count else ():
        prefix = f"{pod_set.namespace}/{claim.name}"
        keys = [f"{prefix}-{ordinal}" for ordinal in range(start, start + count)] if claim.per_replica else [prefix]
        yield from ((key, claim) for key in keys if key not in existing)
