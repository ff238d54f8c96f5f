"""The objects of a manifest that the simulator lays over each cluster's own, such as its Namespace."""

from collections.abc import Iterable, Iterator, Sequence

import msgspec

from scheduling.kinds.common.kind import DECODE_ERRORS
from scheduling.manifests.contents import ManifestObject
from scheduling.simulator.podset import PodSet
from scheduling.simulator.request import APPLIED_KINDS, AppliedObject


def applied_objects(objects: Iterable[ManifestObject], pod_sets: Sequence[PodSet]) -> Iterator[AppliedObject]:
    """Those that can bear on these pods."""
    namespaces = {each.namespace for each in pod_sets}
    accounts = {(each.namespace, each.spec.service_account_name or "default") for each in pod_sets}
    for each in objects:
        applied = APPLIED_KINDS.get(each.kind)
        if not applied or each.group != applied.kind.group or (applied.namespaced and each.namespace not in namespaces):
            continue
        if each.kind == "ServiceAccount" and (each.namespace, each.name) not in accounts:
            continue
        metadata = each.field["metadata"].mapping()
        kept: dict[str, object] = {key: metadata[key] for key in ("labels", "annotations") if key in metadata}
        kept |= {"name": each.name, "namespace": each.namespace if applied.namespaced else ""}
        # The API server ignores a status, and the metadata that it sets itself.
        written = {key: value for key, value in each.field.mapping().items() if key != "status"} | {"metadata": kept}
        item = each.field.with_value(written).convert(applied.kind.schema)
        try:
            applied.kind.decode(item)
        except DECODE_ERRORS as error:
            raise each.field.error(f"{each.title} cannot be read: {str(error)[:200].rstrip('.')}.") from error
        yield AppliedObject(each.kind, msgspec.Raw(msgspec.json.encode(item)))
