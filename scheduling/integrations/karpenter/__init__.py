"""Karpenter: its NodePools say which nodes it may add for a pod that has none."""

from scheduling.integrations.base import Autoscaler, Integration
from scheduling.integrations.karpenter.node_pool import NODE_POOLS

KARPENTER = Integration(
    name="karpenter",
    kinds=(NODE_POOLS,),
    autoscaler=Autoscaler(
        title="Karpenter",
        in_pod_names="karpenter-",
        taints=("karpenter.sh/disrupted", "karpenter.sh/unregistered"),
        node_label="karpenter.sh/nodepool",
        node_pools=NODE_POOLS,
    ),
)
