"""Kubeflow: the training operator's PyTorchJob, and the MPI operator's MPIJob."""

from scheduling.kinds.common.podspec import Labels
from scheduling.manifests.documents import Field, count
from scheduling.manifests.operators.base import Reading, Role, job_labels, resources, with_container, with_port

_PREFIX = "training.kubeflow.org"
_WAIT_FOR_MASTER = {
    "name": "init-pytorch",
    "image": "alpine",
    "resources": resources(("50m", "10Mi"), ("100m", "20Mi")),
}


def read_pytorch_job(reading: Reading) -> None:
    spec, listed = reading.spec, reading.spec["pytorchReplicaSpecs"]
    reading.understands(spec, "pytorchReplicaSpecs runPolicy elasticPolicy nprocPerNode")
    _read_run_policy(reading, "kubeflow.org/training-operator")
    for key in listed.mapping():
        if key not in ("Master", "Worker"):
            raise listed[key].error("a PyTorchJob has only Master and Worker.")
        replicas, template = _replicas(reading, listed[key], 1), listed[key]["template"]
        if key == "Master" and replicas != 1:
            raise listed[key]["replicas"].error("there must be exactly one master.")
        names = [each["name"].value for each in template["spec"]["containers"]]
        if "pytorch" not in names:
            raise template["spec"]["containers"].error("one container must have the name pytorch.")
        template = with_port(template, names.index("pytorch"), "pytorchjob-port", 23456)
        if key == "Worker" and listed["Master"]:
            template = with_container(template, "initContainers", _WAIT_FOR_MASTER)
        reading.creates("services", replicas)
        labels = _labels(reading, "pytorchjob-controller") | {f"{_PREFIX}/replica-type": key.lower()}
        reading.add(Role(key.lower(), template, replicas, labels))


def read_mpi_job(reading: Reading) -> None:
    spec, listed = reading.spec, reading.spec["mpiReplicaSpecs"]
    reading.understands(
        spec,
        "mpiReplicaSpecs runPolicy slotsPerWorker runLauncherAsWorker sshAuthMountPath launcherCreationPolicy "
        "mpiImplementation",
    )
    reading.understands(listed, "Launcher Worker")
    _read_run_policy(reading, "kubeflow.org/mpi-operator")
    for resource in ("services", "configmaps", "secrets", "jobs.batch"):
        reading.creates(resource)
    launcher, worker, labels = listed["Launcher"], listed["Worker"], _labels(reading, "mpi-operator")
    if _replicas(reading, launcher, 1) != 1:
        raise launcher["replicas"].error("there must be exactly one launcher.")
    own = labels | job_labels(f"{reading.name}-launcher") | {f"{_PREFIX}/job-role": "launcher"}
    reading.add(Role("launcher", launcher["template"], 1, own, "Job"))
    if worker:
        if not (workers := _replicas(reading, worker, 0)):
            raise worker["replicas"].error("this must be at least 1.")
        reading.add(Role("worker", worker["template"], workers, labels | {f"{_PREFIX}/job-role": "worker"}))


def _replicas(reading: Reading, replica_spec: Field, default: int) -> int:
    reading.understands(replica_spec, "replicas template restartPolicy")
    return count(replica_spec["replicas"], default)


def _labels(reading: Reading, operator: str) -> Labels:
    return {f"{_PREFIX}/operator-name": operator, f"{_PREFIX}/job-name": reading.name}


def _read_run_policy(reading: Reading, operator: str) -> None:
    policy = reading.spec["runPolicy"]
    reading.understands(
        policy,
        "suspend managedBy schedulingPolicy cleanPodPolicy ttlSecondsAfterFinished activeDeadlineSeconds backoffLimit",
    )
    reading.suspended = policy["suspend"].read(bool, False)
    reading.managed_by(policy["managedBy"], operator)
    if policy["schedulingPolicy"].mapping():
        reading.doubt("asks for a gang scheduler, which depends on how its operator is set up")
