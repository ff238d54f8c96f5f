"""Refuses nodes from which the pod's claims cannot be bound or reached. An unusable claim refuses the pod outright.

It also covers the scheduler's VolumeZone plugin, and records each replica's volumes for the filters that follow.
"""

from collections.abc import Iterator
from dataclasses import replace

from scheduling.kinds.csi import CSI_DRIVERS, STORAGE_CAPACITIES
from scheduling.kinds.persistent_volume import Volume
from scheduling.kinds.persistent_volume_claim import Claim
from scheduling.rules.selectors import flattened
from scheduling.rules.text import first_few
from scheduling.simulator.caveats import Caveat, unread_caveats
from scheduling.simulator.filters.provisioning import binding_caveats, provisioning_caveats
from scheduling.simulator.filters.volume_filter import VolumeFilter
from scheduling.simulator.podset import NewClaim
from scheduling.simulator.results import Cause, Diagnosis
from scheduling.simulator.state.nodesets import NodeSet, has
from scheduling.simulator.state.storage import VolumeMatch, VolumeRequest, big_enough


class VolumeBinding(VolumeFilter):
    reviews = True

    def prepare(self) -> bool:
        if not (self.shared or self.templates):
            return False
        self._caveats: set[Caveat] = set()
        self._without_driver: dict[str, NodeSet] = {}  # Nodes that a replica could have been bound to.
        self._domains: dict[str, list[NodeSet]] = {}  # By driver.
        self._provisions = False
        self._check_claims()
        return True

    def filter(self) -> NodeSet:
        allowed = everywhere = self.state.nodes.all
        for nodes in self._limits.values():
            allowed &= nodes
        return everywhere ^ allowed

    def obstacles(self, position: int) -> list[str]:
        return [text for text, nodes in self._limits.items() if not has(nodes, position)]

    def describe(self, among: NodeSet) -> str:
        return " or ".join(text for text, nodes in self._limits.items() if among & ~nodes)

    def review(self, choices: NodeSet) -> None:
        choices &= ~self.blocked
        for driver in filter(None, self._drivers.values()):
            if missing := choices & self.state.mounts.installed(driver).missing:
                self._without_driver[driver] = self._without_driver.get(driver, 0) | missing
        for name, places in self._bound_early.items():
            if not all(nodes & choices for nodes in places):
                sentence = f"Claim {name} is bound before its pod is scheduled, maybe where the pod cannot run."
                self._caveats.add(Caveat(sentence, voids_yes=True))

    def reserve(self, position: int) -> None:
        for name, match in self._matches.items():
            self._assume(name, match, position)
        for name, driver in self._drivers.items():
            self.state.storage.assumed_drivers.setdefault(self.key(name), driver)
            self.state.mounts.change(self.key(name), self.state.storage.driver_of(self.key(name)), position, 1)
        self.ordinal += 1
        if self.templates or self._matches:
            self._check_claims()

    def caveats(self) -> Iterator[Caveat]:
        yield from sorted(self._caveats, key=lambda caveat: caveat.sentence)
        for driver, nodes in self._without_driver.items():
            names = first_few(self.state.nodes.names(nodes))
            sentence = f"The scheduler may bind {self.pod_set.title} to nodes that lack the driver {driver}: {names}."
            yield Caveat(sentence, voids_yes=True)
        if self.unread:
            yield Caveat("Claims, volumes or storage classes cannot be read.", voids_yes=True)
        elif self._provisions:
            yield from unread_caveats(self.state.snapshot, CSI_DRIVERS)
            if any(each.publishes_capacity for each in self.state.storage.drivers.values()):
                yield from unread_caveats(self.state.snapshot, STORAGE_CAPACITIES)

    def _assume(self, name: str, match: VolumeMatch, position: int) -> None:
        storage, key, driver = self.state.storage, self.key(name), self._drivers[name]
        request = self._requests[name]
        self._caveats.update(binding_caveats(storage, self.pod_set, name, request))
        if volume := match.volume_for(position):
            storage.take(volume)
            storage.assumed[key], storage.assumed_drivers[key] = storage.volumes[volume], storage.volumes[volume].driver
            return
        self._caveats.update(provisioning_caveats(storage, self.pod_set, name, request, self.claims()[name]))
        if not storage.provision(request, position):
            sentence = f"The new volumes may need more than the capacity that class {request.storage_class} has left."
            self._caveats.add(Caveat(sentence, voids_yes=True))
        domain = next((nodes for nodes in self._domains_of(driver) if has(nodes, position)), None)
        if domain is None and name in self.shared:
            self._caveats.add(
                Caveat(f"Where the volume of claim {name} can be attached is not known until it is made.")
            )
        storage.assumed[key] = domain or match.nodes

    def _domains_of(self, driver: str) -> list[NodeSet]:
        """The sets of nodes that can share a new volume of this driver. There are none if its nodes do not say."""
        if driver not in self._domains:
            found: dict[tuple[str | None, ...], NodeSet] = {}
            for position, each in self.state.mounts.installed(driver).on.items():
                values = tuple(map(self.state.nodes[position].labels.get, each.topology_keys or ()))
                found[values] = found.get(values, 0) | 1 << position
            self._domains[driver] = list(found.values())
        return self._domains[driver]

    def _check_claims(self) -> None:
        """For the next replica."""
        self.rejection, self.avoided = None, 0
        self._limits: dict[str, NodeSet] = {}
        self._requests: dict[str, VolumeRequest] = {}
        # Claims that are bound with no regard to their pod, each with the nodes of every volume that it may get.
        self._bound_early: dict[str, list[NodeSet]] = {}
        claims, storage = self.claims(), self.state.storage
        self._drivers = {name: self.driver_of(name, new) for name, new in claims.items()}
        for name, new in claims.items():
            self._add(name, new)
        found = storage.match(list(self._requests.values())) if self._requests else []
        self._matches: dict[str, VolumeMatch] = dict(zip(self._requests, found, strict=True))
        for name, match in self._matches.items():
            request = self._requests[name]
            self._limits[f"lacks a volume for claim {name}"] = match.nodes
            self._provisions |= bool(storage.driver_of_class(request.storage_class))
            self.avoided |= storage.used_up(request.storage_class, request.size)

    def _add(self, name: str, new: NewClaim | None) -> None:
        storage, key = self.state.storage, self.key(name)
        wanted = storage.claims.get(key, new)
        if wanted is None:
            self._absent("persistentvolumeclaims", name, Cause.MISSING_CLAIM, f"The claim {name} does not exist.")
        elif (assumed := storage.assumed.get(key)) is not None:
            reach = storage.reach(assumed) if isinstance(assumed, Volume) else assumed
            self._limits[f"cannot reach the volume of claim {name}"] = reach
        elif isinstance(wanted, Claim):
            self._add_existing(wanted)
        elif wanted.bind_completed and not self._is_unclaimed(wanted.volume):
            self._refuse(f"The claim {name} would be Lost. Remove its annotation pv.kubernetes.io/bind-completed.")
        elif wanted.volume:
            self._add_named(name, wanted)
        else:
            self._add_new(name, wanted)

    def _is_unclaimed(self, name: str) -> bool:
        volume = self.state.storage.volumes.get(name)
        return volume is not None and volume.claim is None

    def _add_existing(self, claim: Claim) -> None:
        storage = self.state.storage
        if claim.deleting:
            self._refuse(f"The claim {claim.name} is being deleted.")
        elif claim.bound:
            self._add_volume(claim.name, claim.volume)
        elif (storage_class := storage.classes.get(claim.storage_class)) is None and claim.storage_class:
            sentence = f"The claim {claim.name} is not bound, and its class {claim.storage_class} does not exist."
            self._absent("storageclasses", claim.storage_class, Cause.UNUSABLE_CLAIM, sentence)
        elif claim.volume or storage_class is None or not storage_class.waits_for_consumer:
            self._refuse(f"The claim {claim.name} is not bound, and must be before the pod is scheduled.")
        else:
            self._request(claim.name, claim, claim.storage_class)

    def _add_volume(self, name: str, volume_name: str) -> Volume | None:
        storage = self.state.storage
        if volume := storage.volumes.get(volume_name):
            self._limits[f"cannot reach the volume of claim {name}"] = storage.reach(volume) & storage.zone(volume)
        else:
            sentence = f"The volume {volume_name} of claim {name} does not exist."
            self._absent("persistentvolumes", volume_name, Cause.UNUSABLE_CLAIM, sentence)
        return volume

    def _add_named(self, name: str, claim: NewClaim) -> None:
        """A new claim that names its volume is bound at once, or never."""
        if volume := self._add_volume(name, claim.volume):
            request = VolumeRequest(claim.size, self.class_of(claim), claim.access_modes, claim.volume_mode, None)
            suits = big_enough(volume, request) and set(claim.access_modes) <= set(volume.access_modes)
            is_kept = self.state.storage.kept_for.get((self.pod_set.namespace, name)) is volume
            if not (is_kept or (suits and volume.available and volume.claim is None)):
                self._refuse(
                    f"The claim {name} would not be bound: the volume {volume.name} is taken or does not suit."
                )
            elif claim.per_replica and self.ordinal > self.pod_set.first_ordinal:
                self._refuse(f"The claim {name} would not be bound: another replica has the volume {volume.name}.")

    def _add_new(self, name: str, claim: NewClaim) -> None:
        storage, class_name = self.state.storage, self.class_of(claim)
        request = self._request(name, claim, class_name)
        storage_class = storage.classes.get(class_name)
        if storage_class and storage_class.waits_for_consumer:
            return
        if not (nodes := storage.match([request])[0].nodes) and storage_class is None:
            lack = f"the class {class_name} does not exist" if class_name else "it gets no storage class"
            self._refuse(f"The claim {name} would not be bound: {lack}, and no free volume suits it.")
            return
        zones = [each for each in self._domains_of(self._drivers[name]) if each & nodes]
        if places := storage.smallest_offers(request) or zones:
            self._bound_early[claim.name] = places
            self.avoided |= ~places[self.ordinal % len(places)]  # Provisioners take the zones in turn.
        else:
            self._caveats.add(
                Caveat(f"Claim {claim.name} is bound before scheduling, and we cannot tell in which zone.")
            )

    def _request(self, name: str, claim: Claim | NewClaim, class_name: str) -> VolumeRequest:
        selector = flattened(claim.selector)
        request = VolumeRequest(
            claim.size, class_name, claim.access_modes, claim.volume_mode, selector, claim.selected_node
        )
        kept = self.state.storage.kept_for.get((self.pod_set.namespace, name))
        self._requests[name] = replace(request, kept=kept.name) if kept and big_enough(kept, request) else request
        return self._requests[name]

    def _absent(self, kind: str, name: str, cause: Cause, sentence: str) -> None:
        if any((each.kind, each.name) == (kind, name) for each in self.state.snapshot.unreadable):
            self.unread = True
        else:
            self._refuse(sentence, cause)

    def _refuse(self, sentence: str, cause: Cause = Cause.UNUSABLE_CLAIM) -> None:
        if self.rejection is None or (cause is Cause.MISSING_CLAIM and self.rejection.cause is not cause):
            self.rejection = Diagnosis(cause=cause, sentence=sentence)
