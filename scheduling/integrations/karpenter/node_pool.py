"""NodePool."""

from collections.abc import Iterator, Sequence

from msgspec import field

from scheduling.kinds.common.kind import Kind
from scheduling.kinds.common.meta import Object, Status
from scheduling.kinds.common.podspec import Labels, Requirement, Shape
from scheduling.kinds.common.quantities import Quantities, amounts
from scheduling.kinds.node import Taint
from scheduling.kinds.node_pool import NodePool

# Kubernetes, Karpenter and its cloud providers set these labels from the machine that is chosen.
_WELL_KNOWN = ("kubernetes.io", "karpenter.sh", "k8s.aws", "aws.com", "amazonaws.com", "azure.com", "gke.io", "k8s.gcp")
# The endings of the providers' labels for a machine's size, with the resource and the unit of each.
_SIZES = {
    "/instance-cpu": ("cpu", 1000),
    "/sku-cpu": ("cpu", 1000),
    "/instance-memory": ("memory", 2**20),
    "/sku-memory": ("memory", 2**20),
}
_CATEGORIES_WITHOUT_GPUS = {"a", "c", "d", "h", "i", "m", "r", "t", "u", "x", "z"}  # On AWS.
_STRICT = {"Gte": ("Gt", -1), "Lte": ("Lt", 1)}


class _TemplateMetadata(Shape, frozen=True):
    labels: Labels = {}


class _NodeClaimSpec(Shape, frozen=True):
    requirements: tuple[Requirement, ...] = ()
    taints: tuple[Taint, ...] = ()  # Its `startupTaints` go before long, and keep no pod away.


class _Template(Shape, frozen=True):
    metadata: _TemplateMetadata = field(default_factory=_TemplateMetadata)
    spec: _NodeClaimSpec = _NodeClaimSpec()


class _Spec(Shape, frozen=True):
    template: _Template = field(default_factory=_Template)
    limits: Quantities = {}
    replicas: int | None = None


class _Status(Status, frozen=True):
    resources: Quantities = {}


class NodePoolSchema(Object, frozen=True):
    spec: _Spec = field(default_factory=_Spec)
    status: _Status = field(default_factory=_Status)


def _decode(item: NodePoolSchema) -> NodePool | None:
    """A pool with `replicas` keeps that size whatever pods wait."""
    spec, name = item.spec, item.metadata.name
    if (
        spec.replicas is not None
        or item.metadata.deletion_timestamp
        or item.status.condition("Ready").status == "False"
    ):
        return None
    requirements, used = tuple(map(_strict, spec.template.spec.requirements)), amounts(item.status.resources)
    return NodePool(
        name=name,
        labels=spec.template.metadata.labels | {"karpenter.sh/nodepool": name},
        requirements=requirements,
        open_domains=_WELL_KNOWN,
        taints=spec.template.spec.taints,
        largest=dict(sorted(_size_bounds(requirements), reverse=True)),  # The lowest of several comes last, and wins.
        gpus=not any(map(_rules_out_gpus, requirements)),
        remaining={resource: limit - used.get(resource, 0) for resource, limit in amounts(spec.limits).items()},
    )


def _strict(requirement: Requirement) -> Requirement:
    """Kubernetes itself has no Gte or Lte."""
    if requirement.operator not in _STRICT or len(requirement.values) != 1:
        return requirement
    operator, step = _STRICT[requirement.operator]
    return Requirement(requirement.key, operator, (str(int(requirement.values[0]) + step),))


def _size_bounds(requirements: Sequence[Requirement]) -> Iterator[tuple[str, int]]:
    for each in requirements:
        size = _SIZES.get(each.key[each.key.rfind("/") :])
        if size and each.operator in ("In", "Lt") and each.values and all(value.isdecimal() for value in each.values):
            resource, unit = size
            yield resource, (max(map(int, each.values)) - (each.operator == "Lt")) * unit


def _rules_out_gpus(requirement: Requirement) -> bool:
    if requirement.key.endswith("/instance-category"):
        return requirement.operator == "In" and _CATEGORIES_WITHOUT_GPUS.issuperset(requirement.values)
    return "-gpu-" in requirement.key and requirement.operator == "DoesNotExist"


NODE_POOLS = Kind(
    name="node_pools",
    group="karpenter.sh",
    versions=("v1", "v1beta1"),
    plural="nodepools",
    schema=NodePoolSchema,
    decode=_decode,
    purpose="Karpenter's NodePools in fit and pending pods",
    slow_changing=True,
    only_for_simulation=True,
)
