"""Refuses a pod whose ReadWriteOncePod claim another pod has, and doubts one that needs a disk on two nodes.

The scheduler binds the second kind, and the pod then waits for ever with a Multi-Attach error.
"""

from collections.abc import Iterator, Sequence

from scheduling.kinds.persistent_volume import Volume
from scheduling.kinds.pod import Pod
from scheduling.simulator.caveats import Caveat
from scheduling.simulator.filters.base import Excess
from scheduling.simulator.filters.volume_filter import VolumeFilter
from scheduling.simulator.podset import NewClaim
from scheduling.simulator.results import Cause, Diagnosis
from scheduling.simulator.state.mounts import claims_of
from scheduling.simulator.state.nodesets import NodeSet, set_of

_ONE_POD, _ONE_NODE = "ReadWriteOncePod", "ReadWriteOnce"


class VolumeRestrictions(VolumeFilter):
    reviews = True
    counts_predecessor = True

    def prepare(self) -> bool:
        self._torn: set[str] = set()  # Claims that may be wanted on two nodes.
        self._disks = [
            each.name for each in self.pod_set.spec.volumes if not each.persistent_volume_claim and each.is_disk
        ]
        self._check_claims()
        return bool(self._claims or self._disks)

    def filter(self) -> NodeSet:
        return 0

    def obstacles(self, position: int) -> list[str]:
        return []

    def describe(self, among: NodeSet) -> str:
        return ""

    def review(self, choices: NodeSet) -> None:
        for name in self._in_use - self._torn:
            users = self.state.mounts.users(self.key(name))
            if choices & ~set_of(users) and self._is_for_one_node(name):
                self._torn.add(name)

    def reserve(self, position: int) -> None:
        """VolumeBinding has recorded the replica's volumes."""
        self.ordinal += 1
        self._check_claims()

    def unresolvable(self) -> NodeSet:
        nodes = self.state.nodes.all
        for name in self._taken:
            nodes &= set_of(self.state.mounts.users(self.key(name)))
        return self.state.nodes.all & ~nodes

    def excess(self, position: int, pods: Sequence[Pod]) -> list[Excess]:
        return [
            Excess(sum(self.state.mounts.users(claim).values()), [claims_of(pod).count(claim) for pod in pods])
            for claim in map(self.key, self._taken)
        ]

    def release(self, position: int, pods: Sequence[Pod]) -> None:
        self._check_claims()

    def caveats(self) -> Iterator[Caveat]:
        for name in sorted(self._torn):
            yield Caveat(
                f"The claim {name} is {_ONE_NODE}, and {self.pod_set.title} may be bound to another node than the one "
                "that has its volume. Such a pod does not start.",
                voids_yes=True,
                claim=self.key(name),
            )
        for name in self._disks:
            sentence = f"The volume {name} names a disk with no claim. We cannot see its zone, or who else uses it."
            yield Caveat(sentence, voids_yes=True)

    def _check_claims(self) -> None:
        """For the next replica."""
        self._claims = self.claims()
        self._in_use = {name for name in self._claims if self.state.mounts.users(self.key(name))}
        self._taken = sorted(name for name in self._in_use if _ONE_POD in self._access_modes(name, self._claims[name]))
        self._in_use.difference_update(self._taken)
        self.rejection = None
        if self._taken:
            sentence = f"The claim {self._taken[0]} is {_ONE_POD}, and another pod has it."
            self.rejection = Diagnosis(cause=Cause.UNUSABLE_CLAIM, sentence=sentence)

    def _access_modes(self, name: str, new: NewClaim | None) -> tuple[str, ...]:
        claim = self.state.storage.claims.get(self.key(name), new)
        return claim.access_modes if claim else ()

    def _is_for_one_node(self, name: str) -> bool:
        """The volume's modes decide, and only if it has to be attached: NFS and a host's folder do not."""
        storage, new = self.state.storage, self._claims[name]
        claim = storage.claims.get(self.key(name))
        volume = storage.volumes.get(claim.volume) if claim and claim.volume else storage.assumed.get(self.key(name))
        modes = volume.access_modes if isinstance(volume, Volume) else self._access_modes(name, new)
        if set(modes) != {_ONE_NODE}:
            return False
        if driver := self.driver_of(name, new):
            known = storage.drivers.get(driver)
            return known is None or known.attaches
        return isinstance(volume, Volume) and volume.is_disk
