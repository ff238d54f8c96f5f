"""What the filters for volumes share: the claims of the next replica."""

from abc import abstractmethod

from scheduling.kinds.persistent_volume import VOLUMES
from scheduling.kinds.persistent_volume_claim import CLAIMS
from scheduling.kinds.storage_class import STORAGE_CLASSES
from scheduling.simulator.filters.base import Filter
from scheduling.simulator.podset import NewClaim
from scheduling.simulator.results import Cause


class VolumeFilter(Filter):
    cause = Cause.VOLUMES
    selects_nodes = True

    def pre_filter(self) -> bool:
        new, volumes = self.pod_set.new_claims, self.pod_set.spec.volumes
        if not (new or volumes):
            return False
        # By name, each with how the manifest describes it, if it does.
        sources = (each.persistent_volume_claim for each in volumes)
        self.shared: dict[str, NewClaim | None] = {source.claim_name: None for source in sources if source}
        self.shared |= {claim.name: claim for claim in new if not claim.per_replica}
        self.templates = [claim for claim in new if claim.per_replica]
        self.ordinal = self.pod_set.first_ordinal + self.placed_before
        snapshot = self.state.snapshot
        # A kind that we cannot read says nothing about what exists.
        self.unread = None in (snapshot.of(CLAIMS), snapshot.of(VOLUMES), snapshot.of(STORAGE_CLASSES))
        return self.prepare()

    @abstractmethod
    def prepare(self) -> bool:
        """The rest of `pre_filter`."""

    def claims(self) -> dict[str, NewClaim | None]:
        """Those of the replica with this `ordinal`."""
        if self.unread:
            return {}
        return self.shared | {f"{claim.name}-{self.ordinal}": claim for claim in self.templates}

    def key(self, name: str) -> str:
        return f"{self.pod_set.namespace}/{name}"

    def driver_of(self, name: str, new: NewClaim | None) -> str:
        storage, key = self.state.storage, self.key(name)
        if new is None or key in storage.claims or key in storage.assumed_drivers:
            return storage.driver_of(key)
        volume = storage.volumes.get(new.volume)
        return volume.driver if volume else storage.driver_of_class(self.class_of(new))

    def class_of(self, claim: NewClaim) -> str:
        return self.state.storage.default_class if claim.storage_class is None else claim.storage_class
