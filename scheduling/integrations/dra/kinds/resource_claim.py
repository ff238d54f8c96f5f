"""ResourceClaim and ResourceClaimTemplate."""

from sys import intern
from typing import Any

from msgspec import field

from scheduling.integrations.dra.kinds.claim_spec import ClaimSpec, claim_spec
from scheduling.integrations.dra.kinds.group import Appliable, Versioned, read_on_demand
from scheduling.kinds.common.meta import Annotations, Metadata
from scheduling.kinds.common.podspec import NodeSelector, Shape, pinned_to

DeviceId = tuple[str, str, str]  # Its driver, pool and name.


class _Result(Shape, frozen=True):
    driver: str
    pool: str
    device: str
    admin_access: bool = False


class _Results(Shape, frozen=True):
    results: tuple[_Result, ...] = ()


class _Allocation(Shape, frozen=True):
    devices: _Results = _Results()
    node_selector: NodeSelector | None = None


class _Consumer(Shape, frozen=True):
    resource: str = ""
    name: str = ""


class _Status(Shape, frozen=True):
    allocation: _Allocation | None = None
    reserved_for: tuple[_Consumer, ...] = ()


class _Annotations(Annotations, frozen=True):
    pod_claim_name: str = field(default="", name="resource.kubernetes.io/pod-claim-name")


class _Metadata(Metadata, frozen=True):
    annotations: _Annotations = _Annotations()


class ResourceClaimSchema(Versioned, frozen=True, kw_only=True):
    metadata: _Metadata
    spec: dict[str, Any] = {}
    status: _Status = _Status()


class ResourceClaim(Appliable, frozen=True, kw_only=True):
    namespace: str
    name: str
    spec: ClaimSpec
    deleting: bool = False
    owner_uid: str = ""  # Of the pod that it was made for, and goes with.
    name_in_pod: str = ""
    allocated: bool = False
    devices: tuple[DeviceId, ...] = ()  # Without those of admin access, which stay free for others.
    node: str = ""  # The one node that can use it, if its allocation names one.
    node_selector: NodeSelector | None = None  # Otherwise these can. None stands for all.
    consumers: tuple[str, ...] = ()  # The pods that it is reserved for, by name. Any other consumer has an empty one.


def _only_node(selector: NodeSelector | None) -> str:
    terms = selector.node_selector_terms if selector else ()
    names = [name for term in terms for each in term.match_fields for name in each.values]
    return intern(names[0]) if names and selector == pinned_to(names[0]).required else ""


def _decode_claim(item: ResourceClaimSchema) -> ResourceClaim:
    metadata, allocation = item.metadata, item.status.allocation or _Allocation()
    results = (each for each in allocation.devices.results if not each.admin_access)
    node = _only_node(allocation.node_selector)
    return ResourceClaim(
        api_version=intern(item.api_version),
        namespace=intern(metadata.namespace),
        name=metadata.name,
        spec=claim_spec(item.spec),
        deleting=metadata.deletion_timestamp is not None,
        owner_uid=next((each.uid for each in metadata.owner_references if each.controller and each.kind == "Pod"), ""),
        name_in_pod=intern(metadata.annotations.pod_claim_name),
        allocated=item.status.allocation is not None,
        devices=tuple([(intern(each.driver), intern(each.pool), intern(each.device)) for each in results]),
        node=node,
        node_selector=None if node else allocation.node_selector,
        consumers=tuple([each.name if each.resource == "pods" else "" for each in item.status.reserved_for]),
    )


class _TemplateSpec(Shape, frozen=True):
    spec: dict[str, Any]


class ClaimTemplateSchema(Versioned, frozen=True, kw_only=True):
    spec: _TemplateSpec


class ClaimTemplate(Appliable, frozen=True, kw_only=True):
    namespace: str
    name: str
    spec: ClaimSpec


def _decode_template(item: ClaimTemplateSchema) -> ClaimTemplate:
    metadata, spec = item.metadata, claim_spec(item.spec.spec)
    return ClaimTemplate(api_version=item.api_version, namespace=metadata.namespace, name=metadata.name, spec=spec)


RESOURCE_CLAIMS = read_on_demand(
    "resource_claims", "resourceclaims", ResourceClaimSchema, _decode_claim, "Who holds which device"
)
CLAIM_TEMPLATES = read_on_demand(
    "resource_claim_templates",
    "resourceclaimtemplates",
    ClaimTemplateSchema,
    _decode_template,
    "Claim templates in fit",
    slow_changing=True,
    only_for_simulation=True,
)
