"""The table of operators' workloads. A row names a kind, and the function that finds its pod templates and counts."""

from scheduling.kinds.pod import VOLCANO_JOB
from scheduling.manifests.operators import jobset, kubeflow, leader_worker_set, ray, volcano
from scheduling.manifests.operators.base import Operator

_TABLE = (
    Operator("jobset.x-k8s.io/v1alpha2", "JobSet", jobset.read),
    Operator("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", leader_worker_set.read, updatable=True),
    Operator("ray.io/v1", "RayCluster", ray.read_cluster, longest_name=53, updatable=True),
    Operator("ray.io/v1", "RayJob", ray.read_job, longest_name=47),
    Operator("ray.io/v1", "RayService", ray.read_service, longest_name=47, updatable=True),
    Operator("kubeflow.org/v1", "PyTorchJob", kubeflow.read_pytorch_job),
    Operator("kubeflow.org/v2beta1", "MPIJob", kubeflow.read_mpi_job),
    Operator("batch.volcano.sh/v1alpha1", "Job", volcano.read, shown_as=VOLCANO_JOB),
)
OPERATORS = {(each.api_version, each.kind): each for each in _TABLE}
OPERATED_KINDS = tuple(each.watched for each in _TABLE)
