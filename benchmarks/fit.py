"""How long fit and pending questions take on the largest cluster that Kubernetes supports.

The cluster is made in memory, with equal labels and specs shared as the cache shares them. Adding up its usage is not
timed, since a worker has them already. Each figure is the median of five runs, in seconds of CPU.
"""

import json
import random
import statistics
import time
from collections import Counter
from collections.abc import Callable
from copy import deepcopy
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from benchmarks import peers
from benchmarks.measuring import heading, judge, show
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
from scheduling.kube.config.kubeconfig import Catalog
from scheduling.rules.usage import ClusterUsage, compute_usage
from scheduling.simulator.admission.steps import admit
from scheduling.simulator.podset import PodSet
from scheduling.simulator.queries.fit import fit
from scheduling.simulator.queries.fragmentation import stranded
from scheduling.simulator.queries.pending import explain_pending
from scheduling.simulator.queries.ranking import worth_advice
from scheduling.simulator.request import FitRequest
from scheduling.simulator.scheduler import Scheduler
from scheduling.simulator.state.cluster import ClusterState
from tests.support.fill import fill
from tests.support.lab import Lab
from tests.support.reading import read_once, read_request

NODES, PODS, APPS, NAMESPACES = 5_000, 150_000, 3_000, 20
HOST, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
THEN = datetime(2030, 1, 1, tzinfo=UTC)
RUNS = 5
BOUND, BOUND_NODES = 2_000, 500  # For the real scheduler.


def manifest(app: int, replicas: int = 1, cpu: str = "500m", *, apart: bool = False, spread: bool = False) -> Any:
    labels = {"app": f"app-{app}"}
    own = {"labelSelector": {"matchLabels": labels}}
    spec: dict[str, Any] = {}
    if apart:
        spec["affinity"] = {"podAntiAffinity": {REQUIRED: [own | {"topologyKey": HOST}]}}
    if spread:
        hard = own | {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
        spec["topologySpreadConstraints"] = [hard | {"topologyKey": key} for key in (ZONE, HOST)]
    pod = make.pod("app", labels=labels, requests={"cpu": cpu, "memory": f"{100 + app % 900}Mi"}, **spec)
    template = {"metadata": {"labels": labels}, "spec": pod["spec"]}
    metadata = {"namespace": f"team-{app % NAMESPACES}"}
    fields = {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template}
    return make.manifest("apps/v1", "ReplicaSet", f"app-{app}", metadata=metadata, spec=fields)


def read(*manifests: Any) -> FitRequest:
    return read_request(json.dumps(manifests).encode())


def pod_of(workload: PodSet, name: str, **fields: Any) -> Pod:
    shared = {key: getattr(workload, key) for key in ("namespace", "labels", "owner", "requests", "spec")}
    return Pod(name=name, created=THEN, **shared | fields)


def cluster(size: int = NODES, seed: int = 1) -> Snapshot:
    """Three zones; a tenth of the nodes have GPUs and a taint, and a fifth of the apps have anti-affinity."""
    chance = random.Random(seed)
    nodes = [
        Node(
            name=f"node-{number}",
            created=THEN,
            labels={HOST: f"node-{number}", ZONE: f"zone-{number % 3}"},
            taints=() if number % 10 else (Taint(make.GPU, "present", "NoSchedule"),),
            allocatable={"cpu": 16_000, "memory": 64 * 2**30, "pods": 110} | ({} if number % 10 else {make.GPU: 8}),
            conditions={"Ready": "True"},
        )
        for number in range(size)
    ]
    apps = [
        read(manifest(app, cpu=f"{chance.randint(50, 700)}m", apart=app % 5 == 0)).pod_sets[0]
        for app in range(APPS * size // NODES)
    ]
    pods = [
        pod_of(chance.choice(apps), f"pod-{number}", node=chance.choice(nodes).name)
        for number in range(PODS * size // NODES)
    ]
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


def seconds(question: Callable[[], object], clock: Callable[[], float] = time.process_time) -> float:
    times = []
    for _ in range(RUNS):
        start = clock()
        question()
        times.append(clock() - start)
    return statistics.median(times)


def new(*manifests: Any) -> FitRequest:
    """Under other names, so that they are no update of what runs."""
    return read(*(each | {"metadata": each["metadata"] | {"name": f"new-{n}"}} for n, each in enumerate(manifests)))


def daemon_set(app: int) -> Any:
    replica_set = manifest(app)
    del replica_set["spec"]["replicas"]
    return replica_set | {"kind": "DaemonSet"}


def urgent(app: int, replicas: int, cpu: str) -> Any:
    workload = manifest(app, replicas, cpu, spread=True)
    workload["spec"]["template"]["spec"]["priorityClassName"] = "system-cluster-critical"
    return workload


def measure(lab: Lab, folder: Path) -> None:
    heading(f"Fit and why-pending over {NODES:,} nodes and {PODS:,} pods, in memory")
    snapshot = cluster()
    cluster_usage = compute_usage(snapshot)
    questions = {
        "one pod": new(manifest(0)),
        "500 replicas, apart and spread": new(manifest(0, 500, apart=True, spread=True)),
        "10,000 replicas, until it is full": new(manifest(1, 10_000, cpu="4", spread=True)),
        "a DaemonSet": new(daemon_set(2)),
        "20 workloads of 25": new(*(manifest(app, 25, apart=True, spread=True) for app in range(20))),
    }
    for name, request in questions.items():
        placed = fit(cluster_usage, request).replicas
        show(f"fit {name} ({placed:,} placed)", f"{seconds(partial(fit, cluster_usage, request)):7.3f} s")
    answer = fit(cluster_usage, preempting := new(urgent(APPS, 500, "14")))
    what = f"fit 500 replicas that preempt ({answer.replicas} placed, {len(answer.preempts):,} victims)"
    judge(what, seconds(partial(fit, cluster_usage, preempting)), "s", most=0.5)

    for name, shape in {"50": (50, 1), "5,000 of 50 workloads": (50, 100), "5,000 different": (5_000, 1)}.items():
        waiting = with_pending(snapshot, *shape)
        what = f"explain pending pods: {name} ({len(explain_pending(waiting))} groups)"
        show(what, f"{seconds(partial(explain_pending, waiting)):7.3f} s")
    show("stranded capacity", f"{seconds(partial(stranded, cluster_usage)):7.3f} s")
    across_a_fleet()
    beside_the_scheduler(lab, folder)


def across_a_fleet() -> None:
    heading("Fit across 100 warm clusters of 50 nodes and 1,500 pods, in memory")
    fleet = [compute_usage(cluster(50, seed)) for seed in range(100)]

    def ask(request: FitRequest, fleet: list[ClusterUsage] = fleet) -> int:
        answers = {seed: fit(each, request, advise=False) for seed, each in enumerate(fleet)}
        for seed in worth_advice(answers):
            fit(fleet[seed], request)
        return sum(answer.fits is True for answer in answers.values())

    for name, request in {
        "10 replicas": new(manifest(0, 10, apart=True)),
        "10 replicas that are too large": new(manifest(0, 10, cpu="15")),
    }.items():
        judge(f"{name} ({ask(request)} say yes)", seconds(partial(ask, request)), "s", most=0.3)
    for name, before in {
        "a rollout of 10 replicas": manifest(APPS, 10),
        "the same, spread over zones and nodes": manifest(APPS, 10, spread=True),
        "the same, where few nodes have room": manifest(APPS, 10, cpu="6500m"),
    }.items():
        running, request = with_rollout([each.snapshot for each in fleet], before)
        judge(f"{name} ({ask(request, running)} say yes)", seconds(partial(ask, request, running)), "s", most=0.3)


def with_rollout(snapshots: list[Snapshot], replica_set: Any) -> tuple[list[ClusterUsage], FitRequest]:
    """The clusters with a Deployment of this template, wherever its pods fit, and the question of its next image."""
    before, name = replica_set | {"kind": "Deployment"}, replica_set["metadata"]["name"]
    after = deepcopy(before)
    after["spec"]["template"]["spec"]["containers"][0]["image"] = "app:2"
    (workload,) = (first := read(before)).pod_sets
    owner, labels = Owner(kind="ReplicaSet", name=f"{name}-a"), workload.labels | {"pod-template-hash": "a"}
    fleet = []
    for snapshot in snapshots:
        nodes = Counter(fit(compute_usage(snapshot), first, advise=False).workloads[0].placements).elements()
        pods = [pod_of(workload, f"{name}-{n}", node=node, owner=owner, labels=labels) for n, node in enumerate(nodes)]
        added = {f"{pod.namespace}/{pod.name}": pod for pod in pods}
        fleet.append(compute_usage(Snapshot(snapshot.nodes, {**snapshot.pods, **added})))
    return fleet, read(after)


def beside_the_scheduler(lab: Lab, folder: Path) -> None:
    heading(f"Placing {BOUND:,} replicas on {BOUND_NODES} nodes, beside kube-scheduler with no rate limit")
    plane = lab.plane("placing")
    fill(plane, nodes=BOUND_NODES, pods=BOUND)
    workload = manifest(0, BOUND)
    sight = read_once(Catalog([str(lab.kubeconfig(folder / "kubeconfig", [plane]))]).read().contexts[plane.name])
    assert sight.snapshot, sight.problem
    cluster_usage, request = compute_usage(sight.snapshot), new(workload)
    assert fit(cluster_usage, request).replicas == BOUND

    def with_scores() -> None:
        state = ClusterState(cluster_usage)
        assert len(Scheduler(state).schedule(admit(state, request.pod_sets[0]).pod_set, BOUND).positions) == BOUND

    ways: dict[str, Callable[[], object]] = {
        "fit": partial(fit, cluster_usage, request),
        "with every node scored": with_scores,
    }
    ours = {name: seconds(each, time.perf_counter) for name, each in ways.items()}  # By the clock, as its time is.
    theirs = peers.binding(plane, workload, folder)
    show("kube-scheduler", f"{theirs:7.3f} s")
    for name, figure in ours.items():
        judge(f"{name} ({figure:.3f} s)", theirs / figure, "x", least=50)
