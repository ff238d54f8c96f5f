"""Refuses nodes with a taint that the pod does not tolerate."""

from collections.abc import Iterator

from msgspec.structs import replace

from scheduling.kinds.common.podspec import Toleration
from scheduling.kinds.common.quantities import gpus
from scheduling.kinds.node import Taint
from scheduling.rules.node_health import is_failure_taint, is_for_workloads
from scheduling.simulator.caveats import Caveat
from scheduling.simulator.filters.base import Cost, Filter, Remedy
from scheduling.simulator.results import Cause
from scheduling.simulator.state.nodes import describe_untolerated
from scheduling.simulator.state.nodesets import NodeSet, members, union

_MAX_REMEDIES = 3
# These say that a node is broken or on its way in or out. A pod that tolerated them would be bound, and not run.
_LIFECYCLE_TAINTS = (
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "node.cilium.io/",
    "karpenter.sh/",
    "ToBeDeletedByClusterAutoscaler",
)


class TaintToleration(Filter):
    cause = Cause.TAINTS
    node_local = True

    def pre_filter(self) -> bool:
        self._untolerated = self.state.nodes.untolerated(self.pod_set.spec)
        self._tainted = union(self._untolerated.values())
        return bool(self._tainted)

    def filter(self) -> NodeSet:
        return self._tainted

    def obstacles(self, position: int) -> list[str]:
        return [f"has the taint {taint}" for taint in self.state.nodes[position].taints if taint in self._untolerated]

    def describe(self, among: NodeSet) -> str:
        return describe_untolerated(self._untolerated, among)

    def caveats(self) -> Iterator[Caveat]:
        for key in sorted({taint.key for taint in self._untolerated} & self.pod_set.requests.keys()):
            yield Caveat(
                f"Some clusters add a toleration for the taint {key} to pods that request it; "
                "we cannot see if this does."
            )

    def remedies(self, among: NodeSet, count: int) -> Iterator[Remedy]:
        """One toleration each, starting with the one that opens the most nodes."""
        if self.pod_set.per_node:  # More nodes are no help to a DaemonSet's pod that its own node refuses.
            return
        once = twice = 0
        for nodes in self._untolerated.values():
            once, twice = once | nodes, twice | once & nodes
        gains = {
            taint: gain.bit_count()
            for taint, nodes in self._untolerated.items()
            if (gain := nodes & among & ~twice) and self._may_tolerate(taint, gain)
        }
        best = sorted(gains, key=lambda taint: (-gains[taint], str(taint)))
        spec = self.pod_set.spec
        for taint in best[:_MAX_REMEDIES]:
            tolerations = (*spec.tolerations, Toleration(taint.key, "Equal", taint.value, taint.effect))
            changed = replace(self.pod_set, spec=replace(spec, tolerations=tolerations))
            yield Remedy(f"Tolerate the taint {taint}", changed, Cost.MEDIUM)

    def _may_tolerate(self, taint: Taint, opened: NodeSet) -> bool:
        """Not if its nodes are failing, leaving, the control plane's, or kept for GPUs that the pod has no use for."""
        if taint.key.startswith(_LIFECYCLE_TAINTS) or is_failure_taint(taint):
            return False
        nodes = (self.state.nodes[position] for position in members(opened))
        if gpus(self.pod_set.requests):
            return any(map(is_for_workloads, nodes))
        return "gpu" not in str(taint).lower() and any(is_for_workloads(n) and not gpus(n.allocatable) for n in nodes)
