"""The GPUs that DRA drivers publish, and the pods that hold them."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from functools import lru_cache

from scheduling.integrations.dra.kinds.resource_claim import RESOURCE_CLAIMS, DeviceId, ResourceClaim
from scheduling.integrations.dra.kinds.resource_slice import RESOURCE_SLICES, ResourceSlice, newest_generations
from scheduling.kinds.common.snapshot import Snapshot
from scheduling.rules.gpu_usage import UNKNOWN_MODEL, Form, GpuType, HeldGpu, PublishedGpus

_ATTRIBUTES = ("type", "productName", "model", "profile", "partitionProfile")


def published_gpus(snapshot: Snapshot, previous: Mapping[str, PublishedGpus]) -> Mapping[str, PublishedGpus]:
    """By node. A failed read frees nothing, and takes nothing away."""
    slices, claims = snapshot.of(RESOURCE_SLICES), snapshot.of(RESOURCE_CLAIMS)
    if slices is None or claims is None:
        return previous
    slices_on, claims_on = defaultdict(list), defaultdict(list)
    for each in slices.values():
        if each.node and each.has_gpus:
            slices_on[each.node].append(each)
    for claim in claims.values() if slices_on else ():
        claims_on[claim.node].append(claim)
    found = {}
    for node, its in slices_on.items():
        inputs, old = (its, claims_on[node]), previous.get(node)
        found[node] = old if old and old.inputs == inputs else _on_node(*inputs)
    return found


@lru_cache(256)
def _type(driver: str, *values: str) -> GpuType | None:
    """None for the device that passes a GPU through to a virtual machine, since that GPU is listed too."""
    kind, product, model, profile, partition = (value.partition(":")[2] for value in values)
    name = (product or model).replace(" ", "-") or UNKNOWN_MODEL
    if kind == "mig" or kind.endswith("partition"):
        profile = profile or partition or kind
        label = f"{name}-MIG-{profile}" if kind == "mig" else f"{name}-{profile}"
        return GpuType(f"{driver}/mig-{profile}", label, Form.PARTITION)
    return None if kind == "vfio" else GpuType(f"{driver}/gpu", name, Form.WHOLE)


def _on_node(slices: list[ResourceSlice], claims: list[ResourceClaim]) -> PublishedGpus:
    types: dict[DeviceId, GpuType] = {}
    counter_sets: dict[DeviceId, DeviceId] = {}
    for each in newest_generations(slices):
        absent = ("",) * len(each.devices)
        columns = [each.columns.get(f"attributes:{each.driver}/{name}", absent) for name in _ATTRIBUTES]
        for name, counter_set, *values in zip(each.devices, each.counter_sets or absent, *columns, strict=True):
            if gpu := _type(each.driver, *values):
                types[each.driver, each.pool, name] = gpu
            if counter_set:
                counter_sets[each.driver, each.pool, name] = each.driver, each.pool, counter_set

    # A driver that partitions on demand lists a GPU beside every partition that it could have. Those count as that GPU.
    whole = {shared: at for at, shared in counter_sets.items() if at in types and types[at].form is Form.WHOLE}
    counts_as = {device: whole[shared] for device, shared in counter_sets.items() if shared in whole}
    held: dict[DeviceId, HeldGpu] = {}
    for claim in claims:
        for device in (counts_as.get(each, each) for each in claim.devices):
            if device in types:
                held.setdefault(device, HeldGpu(types[device], claim.namespace, claim.consumers))
    offered = Counter(gpu for device, gpu in types.items() if counts_as.get(device, device) == device)
    return PublishedGpus(offered, list(held.values()), (slices, claims))
