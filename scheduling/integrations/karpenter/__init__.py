"""Karpenter: its NodePools say which nodes it may add for a pod that has none."""

from scheduling.integrations.base import Integration
from scheduling.integrations.karpenter.node_pool import NODE_POOLS

KARPENTER = Integration(name="karpenter", kinds=(NODE_POOLS,), node_pools=NODE_POOLS)
