"""PersistentVolumeClaim."""

from sys import intern

from scheduling.kinds.common.kind import Kind
from scheduling.kinds.common.meta import Cached, Object
from scheduling.kinds.common.podspec import LabelSelector, Resources, Shape
from scheduling.kinds.common.quantities import amounts


class ClaimSpec(Shape, frozen=True):
    resources: Resources = Resources()
    volume_mode: str = "Filesystem"
    selector: LabelSelector | None = None
    volume_name: str = ""
    storage_class_name: str = ""
    access_modes: tuple[str, ...] = ()


class ClaimSchema(Object, frozen=True):
    spec: ClaimSpec = ClaimSpec()


class Claim(Cached, frozen=True, kw_only=True):
    namespace: str
    name: str
    volume: str = ""
    bind_completed: bool = False
    storage_class: str = ""
    access_modes: tuple[str, ...] = ()
    selected_node: str = ""
    size: int = 0  # Bytes asked for.
    volume_mode: str = "Filesystem"
    selector: LabelSelector | None = None
    deleting: bool = False

    @property
    def bound(self) -> bool:
        """As the scheduler sees it: naming a volume is not enough."""
        return bool(self.volume and self.bind_completed)


def _decode(item: ClaimSchema) -> Claim:
    return Claim(
        namespace=intern(item.metadata.namespace),
        name=item.metadata.name,
        volume=item.spec.volume_name,
        bind_completed=item.metadata.annotations.bind_completed is not None,
        storage_class=item.metadata.annotations.storage_class_or(item.spec.storage_class_name),
        access_modes=item.spec.access_modes,
        selected_node=item.metadata.annotations.selected_node,
        size=amounts(item.spec.resources.requests or {}).get("storage", 0),
        volume_mode=intern(item.spec.volume_mode),
        selector=item.spec.selector,
        deleting=item.metadata.deletion_timestamp is not None,
    )


CLAIMS = Kind(name="claims", plural="persistentvolumeclaims", schema=ClaimSchema, decode=_decode, discovered=False)
