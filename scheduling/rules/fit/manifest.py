"""The workloads in a manifest."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from scheduling.rules.fit.defaults import bound_directly, stored_spec
from scheduling.rules.fit.documents import Field, ManifestError, read_documents
from scheduling.rules.fit.doubts import left_out_sentence
from scheduling.rules.fit.selectors import affinity_terms, anti_affinity_terms, hard_constraints
from scheduling.rules.fit.validation import check_outer, quantity
from scheduling.rules.fit.workload import NewClaim, Workload
from scheduling.rules.objects import Owner
from scheduling.rules.podspec import Labels, LabelSelector, PodSpec
from scheduling.rules.quantities import rounded_up
from scheduling.rules.requests import pod_requests
from scheduling.rules.words import listed, some

MOST_REPLICAS = 10_000  # In the whole manifest.
MOST_WORKLOADS = 100
MOST_RULES = 300  # Affinity terms, spread constraints and claims: each costs a look at the cluster's pods or volumes.
MOST_RULES_PER_POD = 32  # Each is also judged again for every replica.

_KINDS = ("Pod", "Deployment", "StatefulSet", "ReplicaSet", "Job", "CronJob")
_OTHER_BUILT_IN_KINDS = ("DaemonSet", "ReplicationController")  # Of those that make pods.


@dataclass(frozen=True, slots=True)
class _Object:
    field: Field
    kind: str
    namespace: str
    name: str

    @property
    def title(self) -> str:
        return f"{self.kind}/{self.name}"

    @property
    def made_up(self) -> str:
        """Stands for a hash or uid that its controller will make up, and that no other workload's pods have."""
        return f"(new for {self.title})"


def read_workloads(data: bytes) -> list[Workload]:
    """At least one, in the manifest's order. Raises `ManifestError`."""
    objects = list(_objects(read_documents(data)))
    chosen, tests, left_out = _choose(objects)
    notes = [f"Not counted, since helm runs its tests only on request: {listed(tests, 5)}."] if tests else []
    if not chosen:
        found = some({each.kind[:40] for each in objects}, 6) or "no Kubernetes object"
        wanted = f"{', '.join(_KINDS[:-1])} or {_KINDS[-1]}"
        notes += [left_out_sentence(left_out)] if left_out else []
        raise ManifestError(" ".join([f"There is no workload here: expected a {wanted}, found {found}.", *notes]))
    if len(chosen) > MOST_WORKLOADS:
        raise chosen[MOST_WORKLOADS].field.error(f"there are more workloads than the limit of {MOST_WORKLOADS}.")

    supplies = _Supplies(objects)
    floors = _autoscaled(objects)
    workloads: list[Workload] = []
    for each in chosen:
        workloads.append(_scaled_up(_workload(each, supplies), floors))
        _check_effort(workloads, each.field["spec"])
    return [replace(workloads[0], notes=(*workloads[0].notes, *notes), left_out=tuple(left_out)), *workloads[1:]]


def simple_manifest(cpu: str = "", memory: str = "", gpus: int = 0, replicas: int = 1) -> bytes:
    """A Deployment that asks for just this. With GPUs it tolerates the taint that GPU nodes usually carry."""
    requests = {name: value for name, value in {"cpu": cpu, "memory": memory, "nvidia.com/gpu": gpus}.items() if value}
    resources = {"requests": requests, "limits": {"nvidia.com/gpu": gpus} if gpus else {}}
    labels = {"app": "example"}
    pod = {
        "containers": [{"name": "main", "image": "example", "resources": resources}],
        "tolerations": [{"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"}] if gpus else [],
    }
    spec = {
        "replicas": replicas,
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": pod},
    }
    deployment = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "example"}, "spec": spec}
    return json.dumps(deployment, indent=2).encode()


def _check_effort(workloads: list[Workload], last: Field) -> None:
    if sum(workload.replicas for workload in workloads) > MOST_REPLICAS:
        raise last.error(f"more replicas are asked for than the limit of {MOST_REPLICAS:,}.")
    rules = [
        len((*affinity_terms(spec), *anti_affinity_terms(spec), *hard_constraints(spec), *spec.volumes, *claims))
        for spec, claims in ((workload.spec, workload.new_claims) for workload in workloads)
    ]
    if rules[-1] > MOST_RULES_PER_POD or sum(rules) > MOST_RULES:
        limits = f"{MOST_RULES_PER_POD} for a pod and {MOST_RULES} in all"
        raise last.error(f"there are more affinity terms, spread constraints and claims than the limit of {limits}.")


def _objects(fields: Iterable[Field], implied_kind: str = "") -> Iterator[_Object]:
    for field in fields:
        if isinstance(field.value, list):
            yield from _objects(field)
            continue
        if not isinstance(field.value, dict):
            raise field.error("this is plain text, not a Kubernetes object such as a Pod or a Deployment.")
        kind = field["kind"].read(str, implied_kind)
        if kind.endswith("List") and "spec" not in field.value:
            yield from _objects(field["items"], kind.removesuffix("List"))
        elif kind:
            metadata = field["metadata"]
            name = metadata["name"].read(str, "") or metadata["generateName"].read(str, "") or "unnamed"
            yield _Object(field, kind, metadata["namespace"].read(str, "") or "default", name[:253])
        elif field.value.keys() & {"apiVersion", "metadata", "spec", "containers"}:
            raise field.error("this object has no kind.")  # Anything else is what helm prints before a chart.


def _choose(objects: list[_Object]) -> tuple[list[_Object], list[str], list[str]]:
    """The workloads to place, the titles of Helm's tests, and those of other kinds that make pods."""
    chosen: list[_Object] = []
    tests: list[str] = []
    left_out: list[str] = []
    seen: set[tuple[str, str]] = set()
    present = {(each.namespace, each.title) for each in objects if _supported(each)}
    for each in objects:
        metadata = each.field["metadata"]
        if not _supported(each):
            if each.kind.lower() in map(str.lower, _KINDS) and each.kind not in _KINDS:
                raise each.field["kind"].error("unknown kind. Check its capital letters.")
            if _makes_pods(each.field["spec"].value):
                if _built_in(each) and each.kind not in _OTHER_BUILT_IN_KINDS:
                    raise each.field["kind"].error(f"Kubernetes has no kind {each.kind[:40]!r}. Check its spelling.")
                left_out.append(each.title)
        elif (owner := _controller(metadata)) and (each.namespace, f"{owner.kind}/{owner.name}") in present:
            continue  # As `kubectl get all` saves them: its controller stands for it.
        elif "test" in metadata["annotations"]["helm.sh/hook"].read(str, "") and each.kind in ("Pod", "Job"):
            tests.append(each.title)
        elif (each.namespace, each.title) in seen and metadata["name"]:
            raise metadata["name"].error(f"{each.title} appears twice.")
        else:
            seen.add((each.namespace, each.title))
            chosen.append(each)
    return chosen, tests, left_out


def _supported(item: _Object) -> bool:
    return item.kind in _KINDS and _built_in(item)


def _built_in(item: _Object) -> bool:
    """A custom resource may have the name of a built-in kind. Its group then has a dot."""
    return "." not in item.field["apiVersion"].read(str, "").rpartition("/")[0]


def _makes_pods(value: object) -> bool:
    if isinstance(value, dict):
        return isinstance(value.get("containers"), list) or any(map(_makes_pods, value.values()))
    return isinstance(value, list) and any(map(_makes_pods, value))


def _controller(metadata: Field) -> Owner | None:
    for owner in metadata["ownerReferences"]:
        if owner["controller"].read(bool, False):
            return Owner(kind=owner["kind"].read(str, ""), name=owner["name"].read(str, ""))
    return None


def _autoscaled(objects: list[_Object]) -> dict[tuple[str, str], int]:
    """The `minReplicas` of each autoscaler's target. Charts leave `replicas` out when they bring one."""
    floors = {}
    for each in objects:
        if each.kind == "HorizontalPodAutoscaler":
            spec = each.field["spec"]
            title = "/".join(spec["scaleTargetRef"][key].read(str, "") for key in ("kind", "name"))
            floors[each.namespace, title] = _count(spec["minReplicas"], 1)
    return floors


def _scaled_up(workload: Workload, floors: dict[tuple[str, str], int]) -> Workload:
    least = floors.get((workload.namespace, workload.title), 0)
    if not 0 < workload.replicas < least:  # An autoscaler leaves a workload at zero alone.
        return workload
    note = f"{workload.title} gets at least {least:,} replicas from its HorizontalPodAutoscaler."
    return replace(workload, replicas=least, notes=(*workload.notes, note))


class _Supplies:
    """The storage that a manifest brings along."""

    def __init__(self, objects: list[_Object]) -> None:
        self.claims = {(o.namespace, o.name): o.field for o in objects if o.kind == "PersistentVolumeClaim"}
        self._classes = {o.name for o in objects if o.kind == "StorageClass"}
        volumes = (o.field["spec"] for o in objects if o.kind == "PersistentVolume")
        self._classes |= {volume["storageClassName"].read(str, "") for volume in volumes}

    def claim(self, name: str, spec: Field, *, per_replica: bool) -> NewClaim:
        size, storage_class = spec["resources"]["requests"]["storage"], spec["storageClassName"]
        return NewClaim(
            name=name,
            per_replica=per_replica,
            storage_class=storage_class.read(str, "") if storage_class else None,
            provided=bool(spec["volumeName"].value) or storage_class.read(str, "") in self._classes,
            size=rounded_up({"storage": quantity(size)})["storage"] if size else 0,
            access_modes=spec["accessModes"].read(tuple[str, ...], ()),
            volume_mode=spec["volumeMode"].read(str, "Filesystem"),
            selector=spec["selector"].read(LabelSelector, LabelSelector()) if spec["selector"] else None,
        )


def _workload(item: _Object, supplies: _Supplies) -> Workload:
    outer = item.field["spec"]["jobTemplate"]["spec"] if item.kind == "CronJob" else item.field["spec"]
    template = item.field if item.kind == "Pod" else outer["template"]
    for field in (item.field,) if item.kind == "Pod" else (item.field, outer, template):
        check_outer(field)
    labels = _controller_labels(item) | template["metadata"]["labels"].read(Labels, {})
    spec = stored_spec(template["spec"], labels)

    notes = []
    saved = bool(item.field["metadata"]["uid"] or item.field["status"].value)
    if saved:
        notes.append(f"{item.title} was saved from a cluster. It is placed anew, beside any of its pods that run now.")
    if spec.node_name and not (saved and item.kind == "Pod"):
        notes.append(f"{item.title} names its node, {spec.node_name}, and so skips the scheduler.")
        spec = bound_directly(spec)
    if spec.scheduling_gates:
        notes.append(f"{item.title} has scheduling gates: it waits until they are lifted, however much room there is.")

    spec, new_claims = _with_claims(item, replace(spec, node_name=""), template["spec"], supplies)
    requests = pod_requests(spec)
    if 0 < requests.get("memory", 0) < 2**20:
        notes.append(
            f"{item.title} asks for under 1 Mi of memory. A bare number is bytes, and m is a thousandth of one."
        )
    return Workload(
        kind=item.kind,
        namespace=item.namespace,
        name=item.name,
        replicas=_replicas(item.kind, outer),
        first_ordinal=_count(outer["ordinals"]["start"], 0),
        labels=labels,
        owner=_owner(item),
        pod_name=item.name if item.kind == "Pod" else "",
        requests=requests,
        spec=spec,
        new_claims=new_claims,
        notes=tuple(notes),
        unknown=tuple(_unseen(item.title, spec, template["spec"])),
    )


def _controller_labels(item: _Object) -> Labels:
    match item.kind:
        case "Deployment":
            return {"pod-template-hash": item.made_up}
        case "StatefulSet":
            return {"controller-revision-hash": item.made_up}
        case "Job" | "CronJob":
            own = {"job-name": item.name if item.kind == "Job" else item.made_up, "controller-uid": item.made_up}
            return own | {f"batch.kubernetes.io/{key}": value for key, value in own.items()}
    return {}


def _owner(item: _Object) -> Owner | None:
    if item.kind == "Pod":
        return _controller(item.field["metadata"])
    between = {"Deployment": "ReplicaSet", "CronJob": "Job"}.get(item.kind)
    return Owner(kind=between, name=item.made_up) if between else Owner(kind=item.kind, name=item.name)


def _replicas(kind: str, spec: Field) -> int:
    if kind in ("Job", "CronJob"):
        parallelism = _count(spec["parallelism"], 1)
        return min(parallelism, _count(spec["completions"], parallelism))
    return 1 if kind == "Pod" else _count(spec["replicas"], 1)


def _count(field: Field, default: int) -> int:
    count = field.read(int, default)
    if not 0 <= count < 2**31:
        raise field.error("this must not be negative." if count < 0 else "this is far above the limit.")
    return count


def _with_claims(
    item: _Object, spec: PodSpec, field: Field, supplies: _Supplies
) -> tuple[PodSpec, tuple[NewClaim, ...]]:
    templates = item.field["spec"]["volumeClaimTemplates"] if item.kind == "StatefulSet" else ()
    by_volume = {template["metadata"]["name"].read(str, ""): template["spec"] for template in templates}
    new = [supplies.claim(f"{name}-{item.name}", claim, per_replica=True) for name, claim in by_volume.items()]
    volumes = []
    for volume, raw in zip(spec.volumes, field["volumes"], strict=True):
        if volume.name in by_volume:  # A template replaces the volume of its name.
            continue
        if volume.ephemeral is not None:
            claim = raw["ephemeral"]["volumeClaimTemplate"]["spec"]
            new.append(supplies.claim(f"{volume.name} {item.made_up}", claim, per_replica=True))
        elif volume.persistent_volume_claim:
            volumes.append(volume)
            name = volume.persistent_volume_claim.claim_name
            if brought := supplies.claims.get((item.namespace, name)):
                new.append(supplies.claim(name, brought["spec"], per_replica=False))
    return replace(spec, volumes=tuple(volumes)), tuple(new)


def _unseen(title: str, spec: PodSpec, field: Field) -> Iterator[str]:
    """What a cluster may add to the pod or do for it, out of our sight."""
    own = (spec.resources and spec.resources.requests) or {}
    for container in spec.containers:
        asked = own | ((container.resources and container.resources.requests) or {})
        if missing := [name for name in ("cpu", "memory") if name not in asked]:
            yield f"{title} has a container with no request for {' or '.join(missing)}; a LimitRange may add one."
            break
    if (runtime := field["runtimeClassName"].read(str, "")) and not spec.overhead:
        yield f"The RuntimeClass {runtime} may add overhead, a node selector or tolerations to {title}."
    if priority := field["priorityClassName"].read(str, ""):
        yield f"With the priority {priority}, {title} may preempt other pods. We count only free room."
