"""Whether an add-on's controller runs. Its CRDs prove nothing, since uninstalling it leaves them behind."""

import re
from typing import Self

from scheduling.kinds.pod import Pod
from scheduling.simulator.state.cluster import ClusterState


class _ComponentPods:
    """A state's extension. It is of the cluster as it is, and does not follow a simulation."""

    def __init__(self, state: ClusterState) -> None:
        self._pods = state.snapshot.pods
        self._found: dict[str, list[Pod]] = {}

    def named(self, component: str) -> list[Pod]:
        if component not in self._found:
            # A Helm release may put its name first. Argo Rollouts' dashboard has its controller's name too.
            search = re.compile(f"{re.escape(component)}(?!-dashboard)").search
            pods = self._pods.values()
            self._found[component] = [pod for pod in pods if search(pod.name) or pod.labels.get("app") == component]
        return self._found[component]

    def fork(self, state: ClusterState) -> Self:
        return self

    def invalidate(self) -> None:
        pass


def why_it_may_not_run(state: ClusterState, component: str) -> str:
    """Empty if a pod that has `component` in its name, or as its `app` label, is Ready."""
    if not (pods := state.extension(_ComponentPods).named(component)):
        return f"Nothing shows that {component} runs: the cluster has no pod of that name."
    return "" if any(map(state.snapshot.is_ready, pods)) else f"No pod of {component} is Ready."
