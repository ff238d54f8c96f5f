"""One sample of each operator's workload. All are called train, and each template asks for 1 cpu unless told."""

from copy import deepcopy

from dashboard.demo import manifests as make


def own_pod(name, **fields):
    """An add-on's own pod. It is on a node that the cluster does not list, so that it takes no room."""
    return make.pod(name, node="system", namespace="add-ons", **fields)


# Named as their makers' charts and manifests name them.
OPERATOR_PODS = [
    own_pod(f"{name}-5d8f7c9b6-x7k2p")
    for name in (
        *("jobset-controller-manager", "lws-controller-manager", "kuberay-operator", "training-operator"),
        *("mpi-operator", "volcano-controllers"),
    )
]


def template(cpu="1", name="main", labels=None, gpus=0, **spec):
    resources = {"requests": {"cpu": cpu}} | ({"limits": {make.GPU: gpus}} if gpus else {})
    containers = [{"name": name, "image": "app:1", "resources": resources}]
    return {"metadata": {"labels": labels or {}}, "spec": {"containers": containers} | spec}


def custom(api_version, kind, spec, metadata=None):
    return deepcopy(
        make.manifest(api_version, kind, "train", metadata={"namespace": "default"} | (metadata or {}), spec=spec)
    )


def replicated(name="workers", replicas=2, pods=None, **job):
    spec = {"parallelism": 3, "completions": 3, "template": pods or template()}
    return {"name": name, "replicas": replicas, "template": {"spec": spec}} | job


def job_set(*jobs, metadata=None, **spec):
    return custom("jobset.x-k8s.io/v1alpha2", "JobSet", {"replicatedJobs": jobs or [replicated()]} | spec, metadata)


def leader_worker_set(group=None, metadata=None, **spec):
    group = {"size": 3, "workerTemplate": template()} | (group or {})
    spec = {"replicas": 2, "leaderWorkerTemplate": group} | spec
    return custom("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", spec, metadata)


def ray_spec(group=None, head=None, **spec):
    group = {"groupName": "gpu", "replicas": 2, "template": template()} | (group or {})
    return {"headGroupSpec": {"template": head or template()}, "workerGroupSpecs": [group]} | spec


def ray_cluster(group=None, metadata=None, **spec):
    return custom("ray.io/v1", "RayCluster", ray_spec(group, **spec), metadata)


def ray_job(**spec):
    return custom("ray.io/v1", "RayJob", {"entrypoint": "python a.py", "rayClusterSpec": ray_spec()} | spec)


def ray_service(**spec):
    return custom("ray.io/v1", "RayService", {"rayClusterConfig": ray_spec()} | spec)


def pytorch_job(pods=None, **spec):
    pods = pods or template(name="pytorch")
    listed = {"Master": {"template": pods}, "Worker": {"replicas": 3, "template": pods}}
    return custom("kubeflow.org/v1", "PyTorchJob", {"pytorchReplicaSpecs": listed} | spec)


def mpi_job(**spec):
    listed = {"Launcher": {"template": template()}, "Worker": {"replicas": 2, "template": template()}}
    return custom("kubeflow.org/v2beta1", "MPIJob", {"mpiReplicaSpecs": listed} | spec)


def volcano_job(replicas=3, pods=None, **spec):
    tasks = [{"name": "worker", "replicas": replicas, "template": pods or template()}]
    return custom("batch.volcano.sh/v1alpha1", "Job", {"tasks": tasks} | spec)


_TRAINING = "training.kubeflow.org"
_JOB_SET = {"jobset.sigs.k8s.io/jobset-name": "train", "jobset.sigs.k8s.io/replicatedjob-name": "workers"}
_PYTORCH = {f"{_TRAINING}/job-name": "train", f"{_TRAINING}/operator-name": "pytorchjob-controller"}
_MPI = {f"{_TRAINING}/job-name": "train", f"{_TRAINING}/operator-name": "mpi-operator"}
_LAUNCHER = dict.fromkeys(("job-name", "batch.kubernetes.io/job-name"), "train-launcher")
_VOLCANO = {"volcano.sh/job-name": "train", "volcano.sh/task-spec": "worker", "volcano.sh/queue-name": "default"}


def _group_member(index):
    return {"leaderworkerset.sigs.k8s.io/name": "train", "leaderworkerset.sigs.k8s.io/worker-index": index}


def _ray_pods(cluster):
    def labels(node_type, group):
        return {"ray.io/cluster": cluster, "ray.io/node-type": node_type, "ray.io/group": group}

    return {"head": (1, cluster, labels("head", "headgroup")), "gpu": (2, cluster, labels("worker", "gpu"))}


# Each with its roles: how many pods the operator makes, their owner's name, and the labels that it gives them.
SAMPLES = {
    "JobSet": (job_set(), {"workers": (6, "train-workers-0", _JOB_SET)}),
    "LeaderWorkerSet": (
        leader_worker_set(),
        {"leader": (2, "train", _group_member("0")), "worker": (4, "train-0", _group_member("1"))},
    ),
    "RayCluster": (ray_cluster(), _ray_pods("train")),
    "RayJob": (
        ray_job(),
        _ray_pods("train-x7k2p")
        | {"submitter": (1, "train", dict.fromkeys(("job-name", "batch.kubernetes.io/job-name"), "train"))},
    ),
    "RayService": (ray_service(), _ray_pods("train-raycluster-x7k2p")),
    "PyTorchJob": (
        pytorch_job(),
        {
            "master": (1, "train", _PYTORCH | {f"{_TRAINING}/replica-type": "master"}),
            "worker": (3, "train", _PYTORCH | {f"{_TRAINING}/replica-type": "worker"}),
        },
    ),
    "MPIJob": (
        mpi_job(),
        {
            "launcher": (1, "train-launcher", _MPI | _LAUNCHER | {f"{_TRAINING}/job-role": "launcher"}),
            "worker": (2, "train", _MPI | {f"{_TRAINING}/job-role": "worker"}),
        },
    ),
    "VolcanoJob": (volcano_job(schedulerName="default-scheduler"), {"worker": (3, "train", _VOLCANO)}),
}
