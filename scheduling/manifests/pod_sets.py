"""Turns one workload of a manifest into a pod set."""

from collections import Counter
from collections.abc import Iterator

from msgspec.structs import replace

from scheduling.kinds.common.meta import Annotations
from scheduling.kinds.common.podspec import Labels, LabelSelector, PodSpec
from scheduling.kinds.common.quantities import rounded_up
from scheduling.kinds.common.requests import pod_requests
from scheduling.manifests import controllers
from scheduling.manifests.contents import ManifestObject, title_in
from scheduling.manifests.documents import Field, count
from scheduling.manifests.gangs import read_gang
from scheduling.manifests.operated import as_operated
from scheduling.manifests.pods import bound_directly, read_spec, with_daemon_tolerations
from scheduling.manifests.templates import read_template, template_of
from scheduling.manifests.validation import check_own_claim, quantity
from scheduling.simulator.admission.defaults import with_default_requests
from scheduling.simulator.podset import NewClaim, Objection, PodSet


class BundledStorage:
    """The claims that a manifest contains."""

    def __init__(self, objects: list[ManifestObject]) -> None:
        self.claims = {(o.namespace, o.name): o.field for o in objects if o.kind == "PersistentVolumeClaim"}
        self._naming = Counter(each["spec"]["volumeName"].read(str, "") for each in self.claims.values())

    def claim(self, name: str, field: Field, *, per_replica: bool) -> NewClaim:
        spec, annotations = field["spec"], field["metadata"]["annotations"].read(Annotations, Annotations())
        size, storage_class = spec["resources"]["requests"]["storage"], annotations.storage_class
        if storage_class is None and spec["storageClassName"]:
            storage_class = spec["storageClassName"].read(str, "")
        source = spec["dataSourceRef"] if spec["dataSourceRef"].value else spec["dataSource"]
        return NewClaim(
            name=name,
            per_replica=per_replica,
            storage_class=storage_class,
            volume=spec["volumeName"].read(str, ""),
            size=rounded_up({"storage": quantity(size)})["storage"] if size else 0,
            access_modes=spec["accessModes"].read(tuple[str, ...], ()),
            volume_mode=spec["volumeMode"].read(str, "Filesystem"),
            selector=spec["selector"].read(LabelSelector, LabelSelector()) if spec["selector"] else None,
            data_source=title_in(source)[:320] if source.value else "",
            bind_completed=annotations.bind_completed is not None,
            selected_node=annotations.selected_node,
        )

    def objections(self, namespace: str, own: tuple[NewClaim, ...]) -> Iterator[Objection]:
        """Raises `ManifestError` for one of a workload's claims that the API server would refuse."""
        for claim in own:
            if claim.per_replica:
                continue
            yield from check_own_claim(self.claims[namespace, claim.name])
            if claim.volume and self._naming[claim.volume] > 1:
                yield Objection(f"Several claims name the volume {claim.volume[:253]}, and only one can have it.")

    def rivals(self, namespace: str, own: tuple[NewClaim, ...]) -> tuple[NewClaim, ...]:
        names = {claim.name for claim in own}
        others = [
            (name, field) for (where, name), field in self.claims.items() if where == namespace and name not in names
        ]
        return tuple(self.claim(name, field, per_replica=False) for name, field in others) if own else ()


def read_pod_set(item: ManifestObject, storage: BundledStorage) -> PodSet:
    outer = item.field["spec"]["jobTemplate"]["spec"] if item.kind == "CronJob" else item.field["spec"]
    if item.part:  # Its own fields are not those of a built-in controller.
        outer = outer.with_value(None)
    template = template_of(item)
    labels = controllers.added_labels(item) | template["metadata"]["labels"].read(Labels, {})
    spec = read_spec(template["spec"])
    if not spec.service_account_name:
        spec = replace(spec, service_account_name=template["spec"]["serviceAccount"].read(str, ""))  # Its old name.
    per_node = item.kind == "DaemonSet"
    if per_node:
        spec = with_daemon_tolerations(spec, template["spec"])

    notes = []
    saved = bool(item.field["metadata"]["uid"] or item.field["status"].value)
    if saved and item.kind == "Pod":
        notes.append(f"{item.title} was saved from a cluster. Where it does not run already, it is placed anew.")
    if skips_scheduler := bool(spec.node_name) and not (saved and item.kind == "Pod"):
        notes.append(f"{item.title} names its node, {spec.node_name}, and so skips the scheduler.")
        spec = bound_directly(spec, per_node=per_node)

    spec, new_claims = _with_claims(item, replace(spec, node_name=""), template["spec"], storage)
    requests = pod_requests(with_default_requests(spec))
    if 0 < requests.get("memory", 0) < 2**20:
        notes.append(
            f"{item.title} asks for under 1 Mi of memory. A bare number is bytes, and m is a thousandth of one."
        )
    pod_set = PodSet(
        kind=item.kind,
        namespace=item.namespace,
        name=item.name,
        replicas=controllers.replicas(item.kind, outer),
        keeps_replicas=item.kind not in ("Pod", "DaemonSet", "Job", "CronJob") and not outer["replicas"],
        selector=controllers.selector(item.kind, outer),
        strategy=controllers.update_strategy(item.kind, outer),
        per_node=per_node,
        skips_scheduler=skips_scheduler,
        first_ordinal=count(outer["ordinals"]["start"], 0),
        labels=labels,
        owner=controllers.pod_owner(item),
        pod_name=item.name if item.kind == "Pod" else "",
        requests=requests,
        spec=spec,
        template=read_template(item, template),
        gang=read_gang(item, template, spec),
        new_claims=new_claims,
        rival_claims=storage.rivals(item.namespace, new_claims),
        objections=tuple(storage.objections(item.namespace, new_claims)),
        notes=tuple(notes),
        completions=count(outer["completions"], 0) if outer["completions"] else None,
        revision=controllers.revision(item),
        unknown=tuple(_unknowns(item)),
    )
    return as_operated(pod_set, item, item.part) if item.part else pod_set


def _with_claims(
    item: ManifestObject, spec: PodSpec, field: Field, storage: BundledStorage
) -> tuple[PodSpec, tuple[NewClaim, ...]]:
    templates = item.field["spec"]["volumeClaimTemplates"] if item.kind == "StatefulSet" else ()
    by_volume = {template["metadata"]["name"].read(str, ""): template for template in templates}
    new = [storage.claim(f"{name}-{item.name}", claim, per_replica=True) for name, claim in by_volume.items()]
    volumes = []
    for volume, raw in zip(spec.volumes, field["volumes"], strict=True):
        if volume.name in by_volume:  # A template replaces the volume of its name.
            continue
        if volume.ephemeral is not None:
            claim = raw["ephemeral"]["volumeClaimTemplate"]
            new.append(
                replace(storage.claim(f"{volume.name} {item.placeholder}", claim, per_replica=True), ephemeral=True)
            )
        elif volume.is_disk:
            volumes.append(volume)
        elif volume.persistent_volume_claim:
            volumes.append(volume)
            name = volume.persistent_volume_claim.claim_name
            if brought := storage.claims.get((item.namespace, name)):
                new.append(storage.claim(name, brought, per_replica=False))
    return replace(spec, volumes=tuple(volumes)), tuple(new)


def _unknowns(item: ManifestObject) -> Iterator[str]:
    if item.kind == "Rollout":
        yield f"We do not check that the operator of {item.title} runs, or how it is set up."
