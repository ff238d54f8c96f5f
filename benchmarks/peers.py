"""Other ways to read a cluster's pods, and to place them."""

import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.measuring import Cost, run, so_far
from dashboard.demo import manifests as make
from dashboard.demo.api import Json
from dashboard.demo.plane import ADMIN, PRODUCT, Context, ControlPlane, write_kubeconfig
from dashboard.demo.programs import cache_dir, program
from tests.support.waiting import eventually

WITH_MODELS = """
import sys
from kubernetes import client, config
api = client.CoreV1Api(config.new_client_from_config(sys.argv[1], persist_config=False))
assert api.list_node().items and api.list_pod_for_all_namespaces().items
"""
REPORT_PACKAGES = ("kube-resource-report==21.2.1", "markupsafe<2.1", "setuptools<80")


def curl(plane: ControlPlane) -> Cost:
    """The floor: the pod list in one request, thrown away."""
    token = f"Authorization: Bearer {plane.tokens[PRODUCT]}"
    return run(
        ["curl", "-fsS", "--http1.1", "-A", "x", "--cacert", plane.authority, "-H", token, f"{plane.url}/api/v1/pods"]
    )


def kubectl(kubeconfig: Path) -> Cost:
    cache = f"--cache-dir={kubeconfig.parent / 'kubectl-cache'}"
    return run([program("kubectl"), f"--kubeconfig={kubeconfig}", cache, "get", "pods", "-A"])


def python_client(kubeconfig: Path) -> Cost:
    return run([sys.executable, "-c", WITH_MODELS, kubeconfig])


def kube_scheduler(plane: ControlPlane) -> Cost:
    """From its start until its caches are synced."""
    began = time.perf_counter()
    used = so_far(plane.start_scheduler().pid)
    plane.stop_scheduler()
    return Cost(used.wall - began, used.cpu, used.megabytes)


def binding(plane: ControlPlane, replica_set: Json, folder: Path) -> float:
    """The seconds that kube-scheduler takes to bind the waiting pods of a ReplicaSet, once its caches are synced."""
    owner = make.reference(plane.api.create(replica_set)) | {"controller": True}
    template, replicas = replica_set["spec"]["template"], replica_set["spec"]["replicas"]
    metadata = template["metadata"] | {"namespace": replica_set["metadata"]["namespace"], "ownerReferences": [owner]}
    pods = (
        make.manifest("v1", "Pod", "", metadata=metadata | {"name": f"new-{n:05}"}, spec=template["spec"])
        for n in range(replicas)
    )
    with ThreadPoolExecutor(8) as pool:
        last = list(pool.map(plane.api.create, pods))[-1]
    kubeconfig = write_kubeconfig(folder / "scheduler.kubeconfig", [Context(plane, user=ADMIN)])
    config = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": str(kubeconfig), "qps": 100_000, "burst": 100_000},
        "leaderElection": {"leaderElect": False},
    }
    (folder / "scheduler.json").write_text(json.dumps(config))
    plane.start_scheduler(config=folder / "scheduler.json")
    began = time.perf_counter()
    # Asking for one pod takes next to nothing from the scheduler's share of the machine.
    eventually(lambda: "nodeName" in plane.api.get(last)["spec"], timeout=600, interval=0.1)
    eventually(lambda: not plane.api.items("/api/v1/pods?fieldSelector=spec.nodeName="), timeout=600, interval=0.1)
    return time.perf_counter() - began


def kube_resource_report(kubeconfig: Path) -> Cost:
    """It gets a virtual environment of its own, since its dependencies are old."""
    venv, uv = cache_dir() / "kube-resource-report", Path(sys.executable).with_name("uv")
    if not (venv / "installed").exists():
        subprocess.run([uv, "venv", "--quiet", "--clear", "--python", sys.executable, venv], check=True)
        subprocess.run(
            [uv, "pip", "install", "--quiet", "--compile-bytecode", "--python", venv, *REPORT_PACKAGES], check=True
        )
        (venv / "installed").touch()
    output = kubeconfig.parent / "resource-report"
    output.mkdir(exist_ok=True)
    options = ["--no-ingress-status", f"--kubeconfig-path={kubeconfig}", output]
    return run([venv / "bin/python", "-m", "kube_resource_report", *options], env={"HOME": str(output)})
