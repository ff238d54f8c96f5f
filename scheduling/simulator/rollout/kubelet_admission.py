"""Why a kubelet may reject a pod that the scheduler has bound to it."""

from collections import Counter
from collections.abc import Iterator

from scheduling.kinds.common.podspec import Requirement
from scheduling.kinds.common.security import SecuredPod, unpack_security
from scheduling.rules.pod_security import SAFE_SYSCTLS
from scheduling.rules.text import first_few
from scheduling.simulator.caveats import Caveat, minor_version
from scheduling.simulator.newer_servers import NEWEST_MINOR
from scheduling.simulator.podset import PodSet
from scheduling.simulator.rollout.running import Running
from scheduling.simulator.state.cluster import ClusterState

_OS = "kubernetes.io/os"
_IPC_SYSCTLS = ("kernel.shm", "kernel.msg", "kernel.sem", "fs.mqueue.")


def kubelet_caveats(state: ClusterState, pod_set: PodSet, running: Running) -> Iterator[Caveat]:
    """For a pod set that has been admitted, and that needs new pods."""
    if not (pod := pod_set.template and pod_set.template.secured_pod):
        return
    minor = minor_version(state.snapshot.version) or NEWEST_MINOR
    unsafe = {name for name in _sysctls(pod) if SAFE_SYSCTLS.get(name, minor + 1) > minor}
    shared = ("net.",) * pod.host_network + _IPC_SYSCTLS * pod.host_ipc
    if of_host := {name for name in _sysctls(pod) if name.startswith(shared)}:
        sentence = f"A kubelet rejects the pods of {pod_set.title}, since {first_few(of_host)} would change its host."
        yield Caveat(sentence, voids_yes=True)
    elif unsafe and (unproven := unsafe - _sysctls_in_use(state, pod_set, running)):
        sentence = (
            f"A kubelet rejects the pods of {pod_set.title} unless its allowedUnsafeSysctls has {first_few(unproven)}."
        )
        yield Caveat(sentence, voids_yes=True)
    if os := pod.os.name:
        nodes = state.nodes
        others = nodes.labelled(_OS) & ~nodes.meeting(Requirement(_OS, "In", (os,)))
        if rejecting := others & nodes.for_daemon_set(pod_set.spec):
            sentence = (
                f"The scheduler ignores the `os` of {pod_set.title}, and may bind it to nodes that would reject it: "
                f"{first_few(nodes.names(rejecting))}. Add a nodeSelector for {_OS}."
            )
            yield Caveat(sentence, voids_yes=True)


def _sysctls(pod: SecuredPod) -> set[str]:
    return {each.name.replace("/", ".") for each in pod.security_context.sysctls}


def _sysctls_in_use(state: ClusterState, pod_set: PodSet, running: Running) -> set[str]:
    """Those of the workload's controllers whose pods have all been admitted, by nodes that its new pods may get."""
    nodes, allowed = state.nodes, state.nodes.selected_by(pod_set.spec)
    admitted = (pod for pod in running.pods if pod.node and (not pod.startup or pod.startup.has_sandbox))
    started = Counter(pod.owner.name for pod in admitted if pod.owner and nodes.named(pod.node) & allowed)
    proven = [
        each
        for name, each in running.controllers.items()
        if each.packed_security and 0 < each.replicas <= started[name]
    ]
    return {name for each in proven for name in _sysctls(unpack_security(each.packed_security).spec)}
