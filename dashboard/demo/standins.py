"""Scenes that do the routine work of programs that the demo does not run."""

import random
from contextlib import suppress

from dashboard.demo import manifests as m
from dashboard.demo.api import Api, Json, NotFound
from dashboard.demo.members import DemoMember
from dashboard.demo.plane import ControlPlane
from dashboard.demo.scenes import Scene

MANUAL_STORAGE = "manual"  # A storage class that the provisioner leaves to others.
_CONTROLLERS = (
    *("statefulset", "deployment", "replicaset", "daemonset", "job", "disruption", "resourceclaim-controller"),
    "serviceaccount-token",  # So that the steps for a least-rights kubeconfig can be tried on the demo.
)


def start_components(plane: ControlPlane) -> None:
    """Start the controller manager and the scheduler, unless they run."""
    if not plane.runs("kube-controller-manager"):
        plane.start_controllers(*_CONTROLLERS, leader_elect=True)
    if not plane.runs("kube-scheduler"):
        plane.start_scheduler(leader_elect=True)


def static_pods(plane: ControlPlane) -> Scene:
    """A component that loses its Lease, as when a laptop sleeps, exits and expects to be started again."""
    yield 10
    start_components(plane)


def kubelet(api: Api) -> Scene:
    """Start the pods that the scheduler has placed."""
    for pod in api.items("/api/v1/pods?resourceVersion=0&fieldSelector=status.phase=Pending,spec.nodeName!="):
        running = {"imageID": "", "ready": True, "restartCount": 0, "state": {"running": {"startedAt": m.timestamp()}}}
        containers = [{"name": each["name"], "image": each["image"], **running} for each in pod["spec"]["containers"]]
        conditions = [*pod["status"].get("conditions", ()), m.condition("Ready", True)]
        with suppress(NotFound):  # Scaled away since the list.
            api.set_status(pod, {"phase": "Running", "conditions": conditions, "containerStatuses": containers})
    yield 2


def heartbeats(api: Api, member: DemoMember) -> Scene:
    """Make the updates that mean nothing, as kubelets do."""
    for node in member.nodes():
        [ready] = api.get(node)["status"]["conditions"]
        if ready["status"] == "True":
            api.set_status(node, {"conditions": [ready | {"lastHeartbeatTime": m.timestamp()}]})
        yield 2


def provisioner(api: Api) -> Scene:
    """Give each new claim a volume."""
    for claim in api.items("/api/v1/persistentvolumeclaims"):
        if claim["status"]["phase"] == "Pending" and claim["spec"].get("storageClassName") != MANUAL_STORAGE:
            provision(api, claim)
    yield 2


def provision(api: Api, claim: Json) -> Json:
    """Bind a claim to a new volume, and return that."""
    metadata = claim["metadata"]
    name = f"pvc-{metadata['uid']}"
    volume = m.volume(name, claim=metadata["name"], namespace=metadata["namespace"])
    api.create(volume | {"status": {"phase": "Bound"}})
    bound = {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
    api.patch(claim, {"metadata": bound, "spec": {"volumeName": name}})
    api.set_status(claim, {"phase": "Bound"})
    return volume


def autoscaler(api: Api, member: DemoMember) -> Scene:
    """Walk each elastic workload up and down, a replica at a time."""
    for workload in member.workloads:
        if workload.swing:
            deployment = api.get(workload.manifest())
            wanted = deployment["spec"]["replicas"] + random.choice((-1, 1))
            if abs(wanted - workload.replicas) <= workload.swing:
                api.patch(deployment, {"spec": {"replicas": wanted}})
            yield 4


def hub_health(hub: Api, plane: ControlPlane) -> Scene:
    """Like Karmada, judge a member by its API server alone: one that has lost its nodes is still Ready."""
    member = hub.get(m.member("karmada", plane.name))
    ready = plane.api.answers("/readyz")
    if member["status"]["conditions"][0]["status"] != str(ready):
        hub.set_status(member, m.member_status("karmada", ready))
    yield 10
