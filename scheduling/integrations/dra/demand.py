"""What a pod asks of DRA in one cluster: its claims, and the extended resources that device classes serve."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from msgspec.structs import replace

from scheduling.integrations.dra.inventory import Inventory
from scheduling.integrations.dra.kinds.claim_spec import MAX_DEVICES, ClaimSpec, Request
from scheduling.integrations.dra.kinds.device_class import DEVICE_CLASSES, IMPLICIT_PREFIX, DeviceClass
from scheduling.integrations.dra.kinds.device_taint_rule import DEVICE_TAINT_RULES
from scheduling.integrations.dra.kinds.group import GROUP, Appliable
from scheduling.integrations.dra.kinds.resource_claim import CLAIM_TEMPLATES, RESOURCE_CLAIMS, ResourceClaim
from scheduling.integrations.dra.kinds.resource_slice import RESOURCE_SLICES
from scheduling.kinds.common.kind import Kind
from scheduling.kinds.common.podspec import PodResourceClaim
from scheduling.kinds.common.snapshot import Snapshot
from scheduling.rules.text import first_few, join_and
from scheduling.simulator.caveats import minor_version
from scheduling.simulator.podset import PodSet

V1_SINCE = 34
EXTENDED_RESOURCES_SINCE = 36  # Before that, a feature gate that is off by default decides.
_MAX_CLAIMS = 32  # Of one pod. It bounds the depth of the search.


class Claim(NamedTuple):
    spec: ClaimSpec  # Its requests hold their classes' selectors too.
    written: ClaimSpec
    existing: ResourceClaim | None = None  # None if each pod gets a new one.

    @property
    def key(self) -> str:
        """Only of one that pods share, or that is allocated already."""
        claim = self.existing
        return f"{claim.namespace}/{claim.name}" if claim and (claim.allocated or not claim.owner_uid) else ""


def serving_classes(snapshot: Snapshot, pod_set: PodSet) -> dict[str, DeviceClass]:
    """By each extended resource that the pod requests. Of several classes the newest counts, then the first by name."""
    classes = sorted((snapshot.of(DEVICE_CLASSES) or {}).values(), key=lambda each: each.name, reverse=True)
    by_age = sorted(classes, key=lambda each: each.created)
    return {name: each for each in by_age for name in each.extended_resources if pod_set.requests.get(name)}


def is_waiting(snapshot: Snapshot, pod_set: PodSet) -> bool:
    """Whether it stands for a pod of this cluster that has no node."""
    pod = snapshot.pods.get(f"{pod_set.namespace}/{pod_set.pod_name}")
    return pod is not None and not pod.node and pod.uid == pod_set.pod_uid and pod_set.template is None


class Demand:
    def __init__(self, snapshot: Snapshot, inventory: Inventory, pod_set: PodSet) -> None:
        self._snapshot, self._inventory, self._pod_set = snapshot, inventory, pod_set
        self._minor = minor_version(snapshot.version)
        self.waiting = is_waiting(snapshot, pod_set)
        self.refusal = ""  # Why no node can take it.
        self.doubts = list(self._unread())  # Each could turn a yes or a no.
        entries = pod_set.spec.resource_claims[:_MAX_CLAIMS]
        found = filter(None, map(self._claim, entries))
        self.claims = list({each.key or at: each for at, each in enumerate(found)}.values())
        classes = serving_classes(snapshot, pod_set)
        self.extended = {name: self._extended(name, classes[name]) for name in sorted(classes)}
        if (
            sum(len(each.spec.requests) for each in self.claims) > _MAX_CLAIMS
            or entries != pod_set.spec.resource_claims
        ):
            self.doubts.append(f"It has more than {_MAX_CLAIMS} requests for devices, which is more than we try.")
        if pod_set.skips_scheduler:
            self.doubts.append("It names its node, so the scheduler does not allocate its devices or reserve them.")
        if pod_set.spec.scheduler_name != "default-scheduler":
            self.doubts.append(f"We do not know how {pod_set.spec.scheduler_name} allocates devices.")

    def _unread(self) -> Iterator[str]:
        snapshot, namespace = self._snapshot, self._pod_set.namespace
        if snapshot.api_groups and GROUP not in snapshot.api_groups:
            yield f"It claims devices, but the cluster does not serve {GROUP}, and may run it without them."
        kinds: list[Kind[Any]] = [RESOURCE_SLICES, RESOURCE_CLAIMS, DEVICE_CLASSES, DEVICE_TAINT_RULES]
        if any(each.resource_claim_template_name for each in self._pod_set.spec.resource_claims):
            kinds.append(CLAIM_TEMPLATES)
        if unread := [kind for kind in kinds if snapshot.of(kind) is None]:
            grant = " To grant that: kubectl apply -f deploy/rbac/read-only.yaml"
            forbidden = any(kind.name in snapshot.forbidden for kind in unread)
            yield f"It needs devices, and we cannot read {join_and([k.plural for k in unread])}.{grant * forbidden}"
        for kind in kinds:  # A claim of any namespace may hold a device.
            odd = (each for each in snapshot.unreadable if each.kind == kind.plural)
            if names := [each.name for each in odd if kind is not CLAIM_TEMPLATES or each.namespace == namespace]:
                yield f"Of the {kind.plural}, {first_few(names)} could not be read."

    def _claim(self, entry: PodResourceClaim) -> Claim | None:
        name, template_name = entry.resource_claim_name, entry.resource_claim_template_name
        if bool(name) == bool(template_name):
            self.doubts.append(f"Its claim {entry.name} must name either a ResourceClaim or a template.")
            return None
        namespace, own = self._pod_set.namespace, (self._pod_set.pod_uid, entry.name)
        if name:
            claim = self._inventory.claims.get(f"{namespace}/{name}")
        else:
            claim = self._inventory.by_owner.get(own) if self.waiting else None
        if claim:
            if claim.deleting:
                self._refuse(f"Its ResourceClaim {claim.name} is being deleted.")
            title = f"ResourceClaim {claim.name}"
            return Claim(self._resolved(title, claim, claim.spec, allocated=claim.allocated), claim.spec, claim)
        if template := (self._snapshot.of(CLAIM_TEMPLATES) or {}).get(f"{namespace}/{template_name}"):
            return Claim(
                self._resolved(f"ResourceClaimTemplate {template.name}", template, template.spec), template.spec
            )
        title = f"ResourceClaim {name}" if name else f"ResourceClaimTemplate {template_name}"
        self._refuse(f"Its {title} does not exist in the namespace {namespace}.")
        return None

    def _resolved(self, title: str, source: Appliable, spec: ClaimSpec, *, allocated: bool = False) -> ClaimSpec:
        self._check(title, source, () if allocated else spec.unmodelled)
        if source.only_in_manifest and spec.flat and not source.api_version.endswith("/v1beta1"):
            self.doubts.append(f"The {title} has requests without `exactly`, which {source.api_version} refuses.")
        if source.only_in_manifest and any(each.tolerations for each in spec.alternatives):
            self._needs_version(f"the tolerations of the {title}", EXTENDED_RESOURCES_SINCE)
        requests = tuple(tuple(self._with_class(each, allocated) for each in listed) for listed in spec.requests)
        return replace(spec, requests=requests)

    def _with_class(self, request: Request, allocated: bool) -> Request:
        device_class = (self._snapshot.of(DEVICE_CLASSES) or {}).get(request.device_class)
        if device_class is None:
            if not allocated:
                self._refuse(f"The DeviceClass {request.device_class} of its request {request.name} does not exist.")
            return replace(request, selectors=("false",))
        self._check(f"DeviceClass {device_class.name}", device_class, device_class.unmodelled)
        return replace(request, selectors=device_class.selectors + request.selectors)

    def _extended(self, resource: str, device_class: DeviceClass) -> Claim:
        """The claim that the scheduler makes on a node whose device plugins do not offer the resource."""
        if resource.startswith(IMPLICIT_PREFIX) or device_class.only_in_manifest:
            self._needs_version(f"{resource} as an extended resource", EXTENDED_RESOURCES_SINCE)
        asking = (each.resources for each in self._pod_set.spec.init_containers)
        if any(resource in {**(each.requests or {}), **(each.limits or {})} for each in asking if each):
            self.doubts.append(f"An init container requests {resource}. Schedulers differ in the devices that it gets.")
        count = self._pod_set.requests[resource]
        request = Request(resource, device_class.name, count=min(count, MAX_DEVICES + 1))
        return Claim(ClaimSpec(((self._with_class(request, False),),)), ClaimSpec(((request,),)))

    def _check(self, title: str, source: Appliable, unmodelled: tuple[str, ...]) -> None:
        if unmodelled:
            self.doubts.append(f"The {title} has {join_and(unmodelled, 5)}, which we do not model.")
        if source.conflicts:
            self.doubts.append(f"The {title} exists with another spec, and the API server refuses to change that.")
        if source.only_in_manifest and (source.api_version != f"{GROUP}/v1" or (self._minor or V1_SINCE) < V1_SINCE):
            version = source.api_version[:60]
            self.doubts.append(f"The {title} is written for {version}, which the cluster may not serve.")

    def _needs_version(self, feature: str, minor: int) -> None:
        if (self._minor or 0) < minor:
            self.doubts.append(f"Before Kubernetes 1.{minor}, a feature gate that we cannot see decides on {feature}.")

    def _refuse(self, sentence: str) -> None:
        self.refusal = self.refusal or sentence
