"""Small clusters with Kueue. Every object goes through the product's own decoder."""

import json
from dataclasses import dataclass, field
from datetime import timedelta

import msgspec

from dashboard.demo import kueue as k
from dashboard.demo import manifests as m
from scheduling.installed import WATCHED_KINDS
from scheduling.kinds.common.meta import Unreadable
from scheduling.kinds.common.snapshot import Snapshot
from scheduling.rules.usage import compute_usage
from tests.fit.builders import THEN

GPU = m.GPU
TOLERATION = {"key": "gpu", "operator": "Exists", "effect": "NoSchedule"}
TAINT = {"key": "gpu", "effect": "NoSchedule"}
# Two tainted nodes of 8 GPUs for each of two flavors, and none for a third.
NODES = [
    m.node(f"{model}-{index}", cpu="64", memory="256Gi", gpus=8, labels={"model": model}, taints=[TAINT])
    for model in ("a100", "h100")
    for index in (1, 2)
]
FLAVORS = [k.flavor(name, nodeLabels={"model": name}, tolerations=[TOLERATION]) for name in ("a100", "h100", "b200")]
BASE = [m.namespace("default", {"kubernetes.io/metadata.name": "default"}), *NODES, *FLAVORS]


def queue(name="team", spec=None, **gpus):
    """A ClusterQueue with this quota of GPUs in each flavor, and its LocalQueue."""
    return [
        k.cluster_queue(name, {flavor: {GPU: each} for flavor, each in gpus.items()}, **spec or {}),
        k.local_queue(name),
    ]


def cohort(name, parent=None, **gpus):
    groups = [k.resource_group({flavor: {GPU: each} for flavor, each in gpus.items()})] if gpus else []
    return m.manifest(
        k.API_VERSION, "Cohort", name, spec={"resourceGroups": groups} | ({"parentName": parent} if parent else {})
    )


def priority_class(value):
    return m.manifest(k.API_VERSION, "WorkloadPriorityClass", f"p{value}", value=value)


def job(gpus, pods=1, *, name="new", to="team", priority=0, annotations=None, requests=None, **pod_spec):
    made = k.job(name, to, pods, {GPU: str(gpus)} | (requests or {}), **pod_spec)
    made["metadata"]["annotations"] = annotations or {}
    if priority:
        made["metadata"]["labels"]["kueue.x-k8s.io/priority-class"] = f"p{priority}"
    return made


@dataclass
class Earlier:
    """A Job of one-GPU pods that was submitted before. It holds quota of `flavor`, or else waits."""

    name: str
    gpus: int
    flavor: str = ""
    to: str = "team"
    priority: int = 0
    status: dict = field(default_factory=dict)
    spec: dict = field(default_factory=dict)

    def job(self):
        return job(1, self.gpus, name=self.name, to=self.to, priority=self.priority)

    def workload(self, stored_job=None):
        status = k.admitted(self.to, self.flavor, {GPU: str(self.gpus)}) if self.flavor else k.waiting("No quota.")
        owner = stored_job or with_identity(self.job(), 0)
        return k.workload_of(owner, status | self.status, priority=self.priority, **self.spec)


def with_identity(manifest, number):
    created = m.timestamp(THEN + timedelta(seconds=number))
    metadata = {"uid": f"uid-{manifest['metadata']['name']}", "creationTimestamp": created} | manifest["metadata"]
    return manifest | {"metadata": metadata}


def kind_of(manifest):
    name, group = manifest["kind"].lower(), manifest["apiVersion"].rpartition("/")[0]
    return next(each for each in WATCHED_KINDS if each.group == group and each.plural in (f"{name}s", f"{name}es"))


def cluster_usage(*objects, **overrides):
    """Later objects are younger."""
    held, unreadable = {"nodes": {}, "pods": {}}, []
    for number, each in enumerate([*BASE, *objects]):
        manifest = with_identity(each.workload() if isinstance(each, Earlier) else each, number)
        kind = kind_of(manifest)
        identity, cached = kind.read(msgspec.Raw(json.dumps(manifest).encode()))
        if isinstance(cached, Unreadable):
            unreadable.append(cached)
        elif cached is not None:
            held.setdefault(kind.name, {})[identity.key] = cached
    groups = frozenset({"kueue.x-k8s.io"})
    return compute_usage(Snapshot(**{"unreadable": tuple(unreadable), "api_groups": groups} | held | overrides))
