"""The table of operators' workloads. A row names a kind, and the function that finds its pod templates and counts."""

from scheduling.kinds.pod import VOLCANO_JOB
from scheduling.manifests.operators import jobset, kubeflow, leader_worker_set, ray, volcano
from scheduling.manifests.operators.base import Operator

_TABLE = (
    Operator("jobset.x-k8s.io/v1alpha2", "JobSet", jobset.read, "jobset-controller"),
    Operator(
        "leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", leader_worker_set.read, "lws-controller", updatable=True
    ),
    Operator("ray.io/v1", "RayCluster", ray.read_cluster, "kuberay-operator", longest_name=53, updatable=True),
    Operator("ray.io/v1", "RayJob", ray.read_job, "kuberay-operator", longest_name=47),
    Operator("ray.io/v1", "RayService", ray.read_service, "kuberay-operator", longest_name=47, updatable=True),
    Operator("kubeflow.org/v1", "PyTorchJob", kubeflow.read_pytorch_job, "training-operator"),
    Operator("kubeflow.org/v2beta1", "MPIJob", kubeflow.read_mpi_job, "mpi-operator"),
    Operator("batch.volcano.sh/v1alpha1", "Job", volcano.read, "volcano-controller", shown_as=VOLCANO_JOB),
)
OPERATORS = {(each.api_version, each.kind): each for each in _TABLE}
OPERATED_KINDS = tuple(each.watched for each in _TABLE)
