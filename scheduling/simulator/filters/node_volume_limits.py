"""Refuses nodes that cannot attach the pod's volumes, because their CSINode limits how many a driver may have."""

from collections.abc import Iterator, Sequence

from scheduling.kinds.csi import CSI_DRIVERS, CSI_NODES, migrated_driver
from scheduling.kinds.pod import Pod
from scheduling.rules.text import join_and, pluralize
from scheduling.simulator.caveats import Caveat, minor_version, unread_caveats
from scheduling.simulator.filters.base import Excess
from scheduling.simulator.filters.volume_filter import VolumeFilter
from scheduling.simulator.state.mounts import claims_of
from scheduling.simulator.state.nodesets import NodeSet, has, set_of, union

_COUNTS_ATTACHMENTS_SINCE = 32  # The minor version of Kubernetes.


class NodeVolumeLimits(VolumeFilter):
    def prepare(self) -> bool:
        self._short: dict[tuple[str, int], NodeSet] = {}  # By driver and number, the nodes that cannot attach so many.
        self._holders: dict[str, NodeSet] = {}  # By claim, the nodes that have its volume already.
        # A disk that the pod names itself counts too. An inline CSI volume is not attached, and does not.
        disks = (each for each in self.pod_set.spec.volumes if not each.persistent_volume_claim and each.is_disk)
        self._disks = {self.key(f"{self.pod_set.title}/{each.name}"): migrated_driver(each) for each in disks}
        self._find_volumes()
        return bool(self._volumes or self.templates or any(self.caveats()))

    def filter(self) -> NodeSet:
        self._full = {driver: self._full_for(driver, claims) for driver, claims in self._volumes.items()}
        return union(self._full.values())

    def obstacles(self, position: int) -> list[str]:
        found = []
        for driver in (driver for driver, nodes in self._full.items() if has(nodes, position)):
            limit, spare = self.state.mounts.installed(driver).limits[position], self._spare(driver, position)
            more = f"only {pluralize(spare, 'more volume')}" if spare > 0 else "no more volumes"
            found.append(f"can attach {more} of {driver} (its limit is {limit})")
        return found

    def describe(self, among: NodeSet) -> str:
        drivers = [driver for driver, nodes in self._full.items() if nodes & among]
        return f"would exceed its limit on volumes of {join_and(drivers)}"

    def reserve(self, position: int) -> None:
        """VolumeBinding has recorded the replica's volumes."""
        for disk, driver in self._disks.items():
            self.state.mounts.change(disk, driver, position, 1)
        self.ordinal += 1
        self.release(position, ())

    def unresolvable(self) -> NodeSet:
        return 0

    def excess(self, position: int, pods: Sequence[Pod]) -> list[Excess]:
        return [self._excess(driver, position, pods) for driver, nodes in self._full.items() if has(nodes, position)]

    def release(self, position: int, pods: Sequence[Pod]) -> None:
        mounts, node = self.state.mounts, 1 << position
        for (driver, count), nodes in self._short.items():
            self._short[driver, count] = nodes | node if mounts.spare(driver, position) < count else nodes & ~node
        for claim, nodes in self._holders.items():
            self._holders[claim] = nodes | node if position in mounts.users(claim) else nodes & ~node
        self._find_volumes()

    def caveats(self) -> Iterator[Caveat]:
        snapshot = self.state.snapshot
        if self._drivers:
            yield from unread_caveats(snapshot, CSI_NODES)
        for name in sorted(self._drivers):
            if (driver := (snapshot.of(CSI_DRIVERS) or {}).get(name)) and driver.must_be_installed:
                with_it = {each.name for each in (snapshot.of(CSI_NODES) or {}).values() if name in each.drivers}
                if snapshot.nodes.keys() - with_it:
                    sentence = f"The driver {name} keeps pods off the nodes that lack it, which we do not model."
                    yield Caveat(sentence, voids_yes=True)

    def _find_volumes(self) -> None:
        """The next replica's claims, for each driver that has a limit on some node."""
        drivers = {self.key(name): self.driver_of(name, new) for name, new in self.claims().items()}
        drivers |= self._disks
        self._drivers = set(filter(None, drivers.values()))
        self._volumes: dict[str, list[str]] = {}
        for claim, driver in drivers.items():
            if driver and self.state.mounts.installed(driver).limits:
                self._volumes.setdefault(driver, []).append(claim)
        self._holders = {
            claim: self._holders[claim] if claim in self._holders else set_of(self.state.mounts.users(claim))
            for claims in self._volumes.values()
            for claim in claims
        }

    def _full_for(self, driver: str, claims: list[str]) -> NodeSet:
        lacking = [self.state.nodes.all] + [0] * len(claims)  # The nodes that have yet to attach at least so many.
        for claim in claims:
            for count in range(len(claims), 0, -1):
                lacking[count] |= lacking[count - 1] & ~self._holders[claim]
        for count in range(1, len(lacking)):
            if (driver, count) not in self._short:
                self._short[driver, count] = self.state.mounts.short_of(driver, count)
        return union([lacking[count] & self._short[driver, count] for count in range(1, len(lacking))])

    def _spare(self, driver: str, position: int) -> int:
        return self.state.mounts.spare(driver, position)

    def _excess(self, driver: str, position: int, pods: Sequence[Pod]) -> Excess:
        state, own = self.state, self._volumes[driver]
        amount = sum(not has(self._holders[claim], position) for claim in own) - self._spare(driver, position)
        # A victim's VolumeAttachment still counts in the scheduler's dry run, so evicting it would seem to be no use.
        minor = minor_version(state.snapshot.version) or _COUNTS_ATTACHMENTS_SINCE
        if minor >= _COUNTS_ATTACHMENTS_SINCE and state.nodes[position].attached_volumes.get(driver):
            return Excess(amount, [0] * len(pods))

        def is_freed(claim: str) -> bool:
            alone = state.mounts.users(claim).get(position) == 1
            return alone and claim not in own and state.storage.driver_of(claim) == driver

        return Excess(amount, [sum(map(is_freed, claims_of(pod))) for pod in pods])
