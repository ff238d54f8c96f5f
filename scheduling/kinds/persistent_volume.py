"""PersistentVolume."""

from sys import intern

from msgspec import field

from scheduling.kinds.common.interning import labels_of
from scheduling.kinds.common.kind import Kind
from scheduling.kinds.common.meta import Cached, Identity, Object, Status
from scheduling.kinds.common.podspec import DiskSources, Labels, NodeSelector, Shape
from scheduling.kinds.common.quantities import Quantities, amounts
from scheduling.kinds.csi import migrated_driver


class VolumeAffinity(Shape, frozen=True):
    required: NodeSelector | None = None


class CSISource(Shape, frozen=True):
    driver: str = ""


class VolumeSpec(DiskSources, frozen=True):
    csi: CSISource | None = None
    capacity: Quantities = {}
    access_modes: tuple[str, ...] = ()
    volume_mode: str = "Filesystem"
    claim_ref: Identity | None = None
    node_affinity: VolumeAffinity = VolumeAffinity()
    storage_class_name: str = ""


class VolumeSchema(Object, frozen=True):
    spec: VolumeSpec = field(default_factory=VolumeSpec)
    status: Status = Status()


class Volume(Cached, frozen=True, kw_only=True):
    name: str
    claim: tuple[str, str] | None = None  # The namespace and name in its `claimRef`.
    has_claim_uid: bool = False  # Then no other claim of that name gets it.
    node_affinity: NodeSelector | None = None
    storage_class: str = ""
    labels: Labels = {}
    size: int = 0
    access_modes: tuple[str, ...] = ()
    volume_mode: str = "Filesystem"
    driver: str = ""  # Its CSI driver, if it has one.
    is_disk: bool = False  # It is of an older plugin that attaches it to a node.
    available: bool = False  # In phase Available, and not being deleted.
    released: bool = False  # Its `claim` is gone or it is being deleted: a new claim of that name does not get it.


def _decode(item: VolumeSchema) -> Volume:
    reference = item.spec.claim_ref
    deleting = item.metadata.deletion_timestamp is not None
    return Volume(
        name=item.metadata.name,
        claim=(reference.namespace, reference.name) if reference else None,
        has_claim_uid=bool(reference and reference.uid),
        node_affinity=item.spec.node_affinity.required,
        storage_class=item.metadata.annotations.storage_class_or(item.spec.storage_class_name),
        labels=labels_of(item.metadata),
        size=amounts(item.spec.capacity).get("storage", 0),
        access_modes=item.spec.access_modes,
        volume_mode=intern(item.spec.volume_mode),
        driver=intern(item.spec.csi.driver if item.spec.csi else migrated_driver(item.spec)),
        is_disk=item.spec.is_disk,
        available=item.status.phase == "Available" and not deleting,
        released=item.status.phase in ("Released", "Failed") or deleting,
    )


VOLUMES = Kind(
    name="volumes",
    plural="persistentvolumes",
    schema=VolumeSchema,
    decode=_decode,
    discovered=False,
    slow_changing=True,
)
