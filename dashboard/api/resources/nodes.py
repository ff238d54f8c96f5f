"""The `nodes/` endpoints."""

from typing import NotRequired, TypedDict

from dashboard import filters
from dashboard.api.base import Resource
from dashboard.api.fields import ObservedSerializer, TypedField, amounts
from scheduling.kinds.common.quantities import Amounts
from scheduling.models import Node


class PodShare(TypedDict):
    namespace: str
    name: str
    requests: Amounts
    terminating: NotRequired[bool]
    reservation: NotRequired[str]


class NodeSerializer(ObservedSerializer):
    failure = TypedField(str, help_text="Why it cannot run pods, such as `not Ready`. Empty if it is usable.")
    pressures = TypedField(list[str])
    conditions = TypedField(dict[str, str])
    taints = TypedField(list[str], help_text="As `key=value:Effect`.")
    allocatable = amounts()
    used = amounts()
    reserved = amounts("The part of `used` that is unclaimed reservations.")
    free = amounts("`allocatable` less `used`. It may be negative.")

    class Meta:
        model = Node
        fields: tuple[str, ...] = (
            *("id", "cluster", "name", "ready", "cordoned", "pressures", "zone", "pool", "conditions", "taints"),
            "failure",
            *("allocatable", "used", "reserved", "free", "missing_gpus", "pod_count", "observed_at", "stale"),
        )
        read_only_fields = fields


class NodeDetailSerializer(NodeSerializer):
    pods = TypedField(list[PodShare], help_text="Their requests and `reserved` add up to `used`.")

    class Meta(NodeSerializer.Meta):
        fields = (*NodeSerializer.Meta.fields, "pods")


class NodeViewSet(Resource):
    """Nodes and their usage. A single node comes with its pods."""

    serializer_class = NodeSerializer
    detail_serializer_class = NodeDetailSerializer
    filterset_class = filters.NodeFilter
    queryset = filters.nodes()
