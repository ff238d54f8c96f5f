"""How long fit and pending questions take on the largest cluster that Kubernetes supports.

The cluster is made in memory, with equal labels and specs shared as the cache shares them. Adding up its usage is not
timed, since a worker has them already. Each figure is the median of five runs, in seconds.
"""

import json
import random
import statistics
import time
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from typing import Any

from msgspec.structs import replace

from dashboard.demo import manifests as make
from scheduling.kinds.common.podspec import (
    Affinity,
    ClaimSource,
    NodeAffinity,
    NodeSelector,
    NodeSelectorTerm,
    PodVolume,
    Requirement,
)
from scheduling.kinds.common.snapshot import Snapshot
from scheduling.kinds.node import Node, Taint
from scheduling.kinds.persistent_volume import Volume
from scheduling.kinds.persistent_volume_claim import Claim
from scheduling.kinds.pod import Owner, Pod, Refusal
from scheduling.manifests.workloads import read_request
from scheduling.rules.usage import ClusterUsage, compute_usage
from scheduling.simulator.podset import PodSet
from scheduling.simulator.queries.fit import fit
from scheduling.simulator.queries.fragmentation import stranded
from scheduling.simulator.queries.pending import explain_pending
from scheduling.simulator.request import FitRequest

NODES, PODS, APPS, NAMESPACES = 5_000, 150_000, 3_000, 20
HOST, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
THEN = datetime(2030, 1, 1, tzinfo=UTC)
RUNS = 5


def manifest(app: int, replicas: int = 1, cpu: str = "500m", *, apart: bool = False, spread: bool = False) -> Any:
    labels = {"app": f"app-{app}"}
    own = {"labelSelector": {"matchLabels": labels}}
    spec: dict[str, Any] = {}
    if apart:
        spec["affinity"] = {"podAntiAffinity": {REQUIRED: [own | {"topologyKey": HOST}]}}
    if spread:
        hard = own | {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
        spec["topologySpreadConstraints"] = [hard | {"topologyKey": key} for key in (ZONE, HOST)]
    template = make.pod("app", labels=labels, requests={"cpu": cpu, "memory": f"{100 + app % 900}Mi"}, **spec)
    metadata = {"namespace": f"team-{app % NAMESPACES}"}
    fields = {"replicas": replicas, "template": template}
    return make.manifest("apps/v1", "ReplicaSet", f"app-{app}", metadata=metadata, spec=fields)


def read(*manifests: Any) -> FitRequest:
    return read_request(json.dumps(manifests).encode())


def pod_of(workload: PodSet, name: str, **fields: Any) -> Pod:
    shared = {key: getattr(workload, key) for key in ("namespace", "labels", "owner", "requests", "spec")}
    return Pod(name=name, created=THEN, **shared | fields)


def cluster() -> Snapshot:
    """Three zones; a tenth of the nodes have GPUs and a taint, and a fifth of the apps have anti-affinity."""
    chance = random.Random(1)
    nodes = [
        Node(
            name=f"node-{number}",
            created=THEN,
            labels={HOST: f"node-{number}", ZONE: f"zone-{number % 3}"},
            taints=() if number % 10 else (Taint(make.GPU, "present", "NoSchedule"),),
            allocatable={"cpu": 16_000, "memory": 64 * 2**30, "pods": 110} | ({} if number % 10 else {make.GPU: 8}),
            conditions={"Ready": "True"},
        )
        for number in range(NODES)
    ]
    apps = [
        read(manifest(app, cpu=f"{chance.randint(50, 700)}m", apart=app % 5 == 0)).pod_sets[0] for app in range(APPS)
    ]
    pods = [pod_of(chance.choice(apps), f"pod-{number}", node=chance.choice(nodes).name) for number in range(PODS)]
    return Snapshot({node.name: node for node in nodes}, {f"{pod.namespace}/{pod.name}": pod for pod in pods})


def with_pending(snapshot: Snapshot, workloads: int, each: int) -> ClusterUsage:
    """Of ten workloads, one is a StatefulSet whose pods have their own claims, and one a DaemonSet."""
    pods, claims, volumes = dict(snapshot.pods), {}, {}
    for app in range(workloads):
        (workload,) = read(manifest(app, cpu=f"{15_000 + app}m", apart=app % 2 == 0, spread=app % 10 > 6)).pod_sets
        for ordinal in range(each):
            name = f"app-{app}-{ordinal}"
            pod = pod_of(workload, name, refusal=Refusal(reason="Unschedulable"))
            if app % 10 == 0:
                zone = NodeSelector((NodeSelectorTerm((Requirement(ZONE, "In", (f"zone-{ordinal % 3}",)),)),))
                volumes[name] = Volume(name=name, node_affinity=zone)
                claim = Claim(namespace=pod.namespace, name=f"data-{name}", volume=name, bind_completed=True)
                claims[f"{pod.namespace}/{claim.name}"] = claim
                pod = replace(
                    pod,
                    owner=Owner(kind="StatefulSet", name=workload.name),
                    labels=pod.labels | {"statefulset.kubernetes.io/pod-name": name},
                    volumes=(PodVolume("data", ClaimSource(claim.name)),),
                )
            elif app % 10 == 1:
                pin = NodeSelectorTerm(
                    match_fields=(Requirement("metadata.name", "In", (f"node-{ordinal * 10 + 1}",)),)
                )
                spec = replace(pod.spec, affinity=Affinity(NodeAffinity(NodeSelector((pin,)))))
                pod = replace(pod, owner=Owner(kind="DaemonSet", name=workload.name), spec=spec)
            pods[f"{pod.namespace}/{name}"] = pod
    return compute_usage(Snapshot(snapshot.nodes, pods, claims=claims, volumes=volumes))


def seconds(question: Callable[[], object]) -> float:
    times = []
    for _ in range(RUNS):
        start = time.perf_counter()
        question()
        times.append(time.perf_counter() - start)
    return round(statistics.median(times), 3)


def run() -> dict[str, Any]:
    snapshot = cluster()
    cluster_usage = compute_usage(snapshot)
    figures: dict[str, Any] = {"nodes": NODES, "pods": PODS}
    questions = {
        "one_pod": read(manifest(0)),
        "500_replicas_apart_and_spread": read(manifest(0, 500, apart=True, spread=True)),
        "10000_replicas_until_full": read(manifest(1, 10_000, cpu="4", spread=True)),
        "daemon_set": read(manifest(2) | {"kind": "DaemonSet"}),
        "20_workloads_of_25": read(*(manifest(app, 25, apart=True, spread=True) for app in range(20))),
    }
    for name, request in questions.items():
        figures[f"fit_{name}_s"] = seconds(partial(fit, cluster_usage, request))
        figures[f"fit_{name}_placed"] = fit(cluster_usage, request).replicas
    for name, shape in {"50_pods": (50, 1), "5000_pods_of_50": (50, 100), "5000_all_different": (5_000, 1)}.items():
        waiting = with_pending(snapshot, *shape)
        figures[f"pending_{name}_s"] = seconds(partial(explain_pending, waiting))
        figures[f"pending_{name}_groups"] = len(explain_pending(waiting))
    figures["stranded_s"] = seconds(partial(stranded, cluster_usage))
    return figures


if __name__ == "__main__":
    print(json.dumps(run(), indent=2))
