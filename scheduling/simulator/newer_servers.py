"""What a pod may ask of a Kubernetes that is newer than the scheduler which we model."""

from collections.abc import Iterator

from scheduling.kinds.common.podspec import PodSpec
from scheduling.simulator.podset import PodSet

NEWEST_MINOR = 37  # The newest Kubernetes whose fields and rules we have read.


def needed_features(pod_set: PodSet) -> Iterator[str]:
    """From 1.36 by default, the scheduler keeps the pod off nodes that do not declare these."""
    spec = pod_set.spec
    rules = (rule for each in (*spec.containers, *spec.init_containers) for rule in each.restart_policy_rules)
    if any(rule.action == "RestartAllContainers" for rule in rules):
        yield "RestartAllContainersOnContainerExits"
    if spec.host_network and not spec.host_users:
        yield "UserNamespacesHostNetworkSupport"
    if pod_set.template and pod_set.template.has_bind_mount_options:
        yield "VolumeBindMountOptions"


def compares_taints(spec: PodSpec) -> bool:
    return any(each.operator in ("Gt", "Lt") for each in spec.tolerations)
