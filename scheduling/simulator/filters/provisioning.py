"""Why a claim may get no volume, although the scheduler would let its pod have a node."""

from collections.abc import Iterator

from scheduling.kinds.persistent_volume_claim import Claim
from scheduling.simulator.caveats import Caveat
from scheduling.simulator.podset import NewClaim, PodSet
from scheduling.simulator.state.storage import Storage, VolumeRequest

# Provisioners of disks, on which several nodes cannot share a file system. Some drivers' names take a prefix.
_DISK_PROVISIONERS = (
    *("ebs.csi.aws.com", "ebs.csi.eks.amazonaws.com", "disk.csi.azure.com", "pd.csi.storage.gke.io"),
    *("dobs.csi.digitalocean.com", "csi.hetzner.cloud", "linodebs.csi.linode.com", "rbd.csi.ceph.com"),
    "rancher.io/local-path",
)
_NOT_FOR_READERS = ("ebs.csi.aws.com", "ebs.csi.eks.amazonaws.com", "rancher.io/local-path")


def binding_caveats(storage: Storage, pod_set: PodSet, name: str, request: VolumeRequest) -> Iterator[Caveat]:
    """For any claim that is not bound yet."""
    found = storage.classes.get(request.storage_class)
    if pod_set.skips_scheduler and found and found.waits_for_consumer and not (request.selected_node or request.kept):
        sentence = (
            f"Only the scheduler has a volume chosen for claim {name}, and {pod_set.title} skips it. "
            "Use a nodeSelector in place of nodeName."
        )
        yield Caveat(sentence, voids_yes=True)


def provisioning_caveats(
    storage: Storage, pod_set: PodSet, name: str, request: VolumeRequest, new: NewClaim | None
) -> Iterator[Caveat]:
    """For a claim that no existing volume suits."""
    found = storage.classes.get(request.storage_class)
    provisioner = storage.driver_of_class(request.storage_class) or (found.provisioner if found else "")
    shares_files = "ReadWriteMany" in request.access_modes and request.volume_mode == "Filesystem"
    if shares_files and provisioner.endswith(_DISK_PROVISIONERS):
        yield Caveat(f"Claim {name} asks for ReadWriteMany, which {provisioner} is likely to refuse.", voids_yes=True)
    if "ReadOnlyMany" in request.access_modes and provisioner in _NOT_FOR_READERS:
        yield Caveat(f"Claim {name} asks for ReadOnlyMany, which {provisioner} is likely to refuse.", voids_yes=True)
    if request.selector is not None:
        sentence = f"No free volume matches the selector of claim {name}, and provisioners refuse a claim that has one."
        yield Caveat(sentence, voids_yes=True)
    if new is None or not new.data_source or f"{pod_set.namespace}/{name}" in storage.claims:
        return
    kind, _, source = new.data_source.partition("/")
    if kind != "PersistentVolumeClaim":
        yield Caveat(f"We do not check that claim {new.name} can be filled from {new.data_source}.")
    elif problem := _why_not_cloned(storage.claims.get(f"{pod_set.namespace}/{source}"), request):
        yield Caveat(f"Claim {new.name} is a clone of {source}, which {problem}.", voids_yes=True)


def _why_not_cloned(source: Claim | None, request: VolumeRequest) -> str:
    if source is None or source.deleting or not source.bound:
        return "is not a bound claim of its namespace"
    return "is larger" if source.size > request.size else ""
