"""Polls and fits on 5,000 nodes with 8 DRA GPUs each. The cluster is made in memory, as the cache would hold it.

It has the 150,000 pods of the `fit` part, and beside them a pod and a claim for three in four of its GPUs.
"""

import gc
import json
import os
import random
import statistics
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from benchmarks.fit import NODES, THEN, cluster, seconds
from benchmarks.measuring import heading, judge, show
from dashboard.cli import GC_THRESHOLD
from dashboard.demo import devices as d
from dashboard.demo import manifests as m
from dashboard.demo.workloads import workload
from scheduling.integrations.dra.kinds.device_class import DEVICE_CLASSES
from scheduling.integrations.dra.kinds.resource_claim import CLAIM_TEMPLATES, RESOURCE_CLAIMS
from scheduling.integrations.dra.kinds.resource_slice import RESOURCE_SLICES
from scheduling.kinds.common.kind import Kind
from scheduling.kinds.common.snapshot import Snapshot
from scheduling.kinds.pod import PODS, Owner, Refusal
from scheduling.rules.usage import compute_usage
from scheduling.simulator.queries.fit import fit
from tests.support.reading import read_request

GPUS, HELD_SHARE, JOBS, WAITING_JOBS, POLLS = 8, 0.75, 300, 20, 5
MODELS = {"NVIDIA H100 80GB HBM3": "80Gi", "NVIDIA A100-SXM4-40GB": "40Gi", "NVIDIA L4": "24Gi"}
_GPU = f"device.attributes['{d.NVIDIA}']"
_LARGE = (
    f"{_GPU}.productName.matches('[AH]100') && device.capacity['{d.NVIDIA}'].memory.isGreaterThan(quantity('30Gi'))"
)
TEMPLATES = {
    "one": d.claim_spec(d.wanted()),
    "pair": d.claim_spec(d.wanted(2, _LARGE), constraints=[{"matchAttribute": f"{d.NVIDIA}/numa"}]),
    "all": d.claim_spec([d.wanted(None, _LARGE), d.wanted(GPUS // 2)]),
    "too-many": d.claim_spec(d.wanted(GPUS + 1, _LARGE)),
}


def _decoded(kind: Kind[Any], *manifests: m.Json) -> dict[str, Any]:
    return {identity.key: item for identity, item in (kind.read(msgspec.Raw(json.dumps(each))) for each in manifests)}


class GpuCluster:
    def __init__(self, size: int) -> None:
        self._rng, self._made, plain = random.Random(1), 0, cluster(size)
        self._nodes, self._pods, self._claims = plain.nodes, dict(plain.pods), dict[str, Any]()
        [self._pod] = _decoded(PODS, m.pod("gpu", node="any", requests={"cpu": "100m"}, **d.claiming("one"))).values()
        [self._claim] = _decoded(RESOURCE_CLAIMS, d.resource_claim("gpu", TEMPLATES["one"])).values()
        self._fixed = {
            RESOURCE_SLICES.name: _decoded(RESOURCE_SLICES, *map(self._slice, self._nodes)),
            DEVICE_CLASSES.name: _decoded(DEVICE_CLASSES, d.device_class()),
            CLAIM_TEMPLATES.name: _decoded(CLAIM_TEMPLATES, *map(d.claim_template, TEMPLATES, TEMPLATES.values())),
        }
        for node in self._nodes:
            for number in (number for number in range(GPUS) if self._rng.random() < HELD_SHARE):
                self._add(node, (d.NVIDIA, node, f"gpu-{number}"))

    def add_waiting(self) -> None:
        [waiting] = _decoded(PODS, m.pod("waiting", requests={"cpu": "100m"}, **d.claiming("too-many"))).values()
        for number in range(10 * WAITING_JOBS):
            owner, name = Owner(kind="Job", name=f"waiting-{number % WAITING_JOBS}"), f"waiting-{number}"
            refusal = Refusal(reason="Unschedulable")
            self._pods[f"default/{name}"] = replace(waiting, name=name, owner=owner, refusal=refusal, created=THEN)

    def snapshot(self) -> Snapshot:
        kinds = self._fixed | {RESOURCE_CLAIMS.name: self._claims.copy()}
        return Snapshot(self._nodes, self._pods.copy(), version="v1.34.1", **kinds)

    def churn(self) -> None:
        """One in a hundred of the pods with GPUs is replaced."""
        for key in self._rng.sample(list(self._claims), len(self._claims) // 100):
            self._add(self._pods.pop(key).node, *self._claims.pop(key).devices)

    def _slice(self, node: str) -> m.Json:
        product = self._rng.choice(list(MODELS))
        devices = d.gpus(GPUS, product, MODELS[product], driverVersion={"version": "580.65.6"})
        for number, each in enumerate(devices):
            each["attributes"] |= {"uuid": {"string": f"GPU-{node}-{number}"}, "numa": {"int": number // 4}}
        return d.resource_slice(node, devices)

    def _add(self, node: str, device: tuple[str, str, str]) -> None:
        self._made += 1
        name, owner = f"gpu-{self._made}", Owner(kind="Job", name=f"job-{self._made % JOBS}")
        self._pods[f"default/{name}"] = replace(self._pod, name=name, uid=name, node=node, owner=owner, created=THEN)
        own = {"name": name, "owner_uid": name, "name_in_pod": "one", "consumers": (name,)}
        self._claims[f"default/{name}"] = replace(self._claim, allocated=True, node=node, devices=(device,), **own)


def _polls(gpu_cluster: GpuCluster) -> None:
    """What a poll works out from its snapshot, and the rows that it writes."""
    os.environ["DJANGO_SETTINGS_MODULE"] = "dashboard.settings"
    from dashboard.cli.database import open_database

    open_database(migrate=True)
    from django.db import transaction

    from scheduling.installed import FINDING_RULES
    from scheduling.models import Cluster
    from scheduling.polling.persist import ClusterWriter, Derived
    from scheduling.rules.findings.base import find

    pk = Cluster.objects.create(name="gpus").pk
    writer, derived, costs = ClusterWriter(pk), None, []
    for number in range(2 * POLLS + 1):
        if number == POLLS + 1:
            gpu_cluster.add_waiting()
        gpu_cluster.churn()
        began = time.process_time()
        derived = Derived.of(pk, gpu_cluster.snapshot(), derived)
        find(FINDING_RULES, derived.finding_inputs, THEN)
        with transaction.atomic():
            writer.store(derived)
        costs.append(time.process_time() - began)
    show("the first poll", f"{costs[0]:7.2f} s")
    judge("a later poll", statistics.median(costs[1:-POLLS]), "s", most=0.3)
    judge(f"the same while {WAITING_JOBS} Jobs wait for devices", statistics.median(costs[-POLLS:]), "s", most=0.3)


def _measure(size: int) -> None:
    gc.set_threshold(GC_THRESHOLD)
    heading(f"Devices: {size:,} nodes with {GPUS} GPUs each, in CPU time")
    gpu_cluster = GpuCluster(size)
    _polls(gpu_cluster)
    cluster_usage = compute_usage(gpu_cluster.snapshot())
    for template, replicas in (("one", 1), ("one", 1000), ("pair", 100), ("all", 8), ("too-many", 1)):
        manifest = workload("Deployment", "train", replicas=replicas, pod_spec=d.claiming(template))
        ask = partial(fit, cluster_usage, read_request(json.dumps(manifest).encode()))
        judge(f"fit: {replicas:,} pods with the template {template}", seconds(ask), "s", most=0.5)
        show("  answer", ask().summary)


def measure(folder: Path, size: int = NODES) -> None:
    """In a process of its own, which has a database in `folder`."""
    env = {name: value for name, value in os.environ.items() if name not in ("DATABASE_URL", "REDIS_URL")}
    subprocess.run(
        [sys.executable, "-m", __name__, str(size)], env=env | {"SCHEDWATCH_DATA_DIR": str(folder)}, check=True
    )


if __name__ == "__main__":
    _measure(int(sys.argv[1]))
