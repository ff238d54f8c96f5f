"""cluster-autoscaler, which has no kind of its own."""

from scheduling.integrations.base import Autoscaler, Integration

CLUSTER_AUTOSCALER = Integration(
    name="cluster-autoscaler",
    autoscaler=Autoscaler(
        title="cluster-autoscaler",
        in_pod_names="cluster-autoscaler",
        taints=("ToBeDeletedByClusterAutoscaler", "DeletionCandidateOfClusterAutoscaler"),
    ),
)
