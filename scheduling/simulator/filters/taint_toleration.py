"""Refuses nodes with a taint that the pod does not tolerate."""

from collections.abc import Iterator

from msgspec.structs import replace

from scheduling.kinds.common.podspec import Toleration
from scheduling.simulator.caveats import Caveat
from scheduling.simulator.filters.base import Cost, Filter, Remedy
from scheduling.simulator.results import Cause
from scheduling.simulator.state.nodes import describe_untolerated
from scheduling.simulator.state.nodesets import NodeSet, union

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

    def remedies(self, among: NodeSet) -> Iterator[Remedy]:
        """One toleration each, starting with the one that opens the most nodes."""
        once = twice = 0
        for nodes in self._untolerated.values():
            once, twice = once | nodes, twice | once & nodes
        gains = {
            taint: gain
            for taint, nodes in self._untolerated.items()
            if (gain := (nodes & among & ~twice).bit_count()) and not taint.key.startswith(_LIFECYCLE_TAINTS)
        }
        best = sorted(gains, key=lambda taint: (taint.key.startswith("node-role."), -gains[taint], str(taint)))
        spec = self.pod_set.spec
        for taint in best[:_MAX_REMEDIES]:
            tolerations = (*spec.tolerations, Toleration(taint.key, "Equal", taint.value, taint.effect))
            changed = replace(self.pod_set, spec=replace(spec, tolerations=tolerations))
            yield Remedy(f"Tolerate the taint {taint}", changed, Cost.MEDIUM)
