"""Argo's Rollout. We only discover whether a cluster serves it, and read none."""

from scheduling.kinds.common.kind import Kind
from scheduling.kinds.common.meta import Object

ARGO_ROLLOUTS: Kind[None] = Kind(
    name="rollouts",
    group="argoproj.io",
    versions=("v1alpha1",),
    plural="rollouts",
    schema=Object,
    decode=lambda _: None,
)
