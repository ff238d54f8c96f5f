"""Volcano's objects as the API server holds them, and clusters of them."""

from collections import defaultdict

from dashboard.demo import crds
from dashboard.demo import manifests as make
from scheduling.integrations.volcano.pod_group import POD_GROUPS
from scheduling.integrations.volcano.queue import QUEUES
from scheduling.kinds.common.snapshot import Snapshot
from scheduling.kinds.namespace import NAMESPACES
from scheduling.kinds.node import NODES
from scheduling.kinds.pod import PODS
from scheduling.manifests.operators import OPERATORS
from scheduling.rules.usage import compute_usage
from tests.manifests.operators import own_pod
from tests.rules.builders import read, stored

API, JOB_API, GPU = "scheduling.volcano.sh/v1beta1", "batch.volcano.sh/v1alpha1", make.GPU
DEFINITIONS = (
    crds._definition(API, "Queue", "Cluster", {}),
    crds._definition(API, "PodGroup", "Namespaced", {}),
    crds._definition(JOB_API, "Job", "Namespaced", {}),
)
JOBS = OPERATORS[JOB_API, "Job"].watched
_KINDS = {"Node": NODES, "Pod": PODS, "Namespace": NAMESPACES, "Queue": QUEUES, "PodGroup": POD_GROUPS, "Job": JOBS}
MESSAGE = "1/3 tasks in gang unschedulable: pod group is not ready, 3 Pending, 3 minAvailable"


def gpu_nodes(count):
    return [make.node(f"gpu-{index}", gpus=8) for index in range(count)]


def queue(name="default", state="Open", gpus=None, **spec):
    spec |= {} if gpus is None else {"capability": {GPU: str(gpus)}}
    return make.manifest(API, "Queue", name, spec=spec, status={"state": state} if state else None)


def owner(name):
    return {"apiVersion": JOB_API, "kind": "Job", "metadata": {"name": name, "uid": f"uid-{name}"}}


def pod_group(name="gang", members=3, phase="Inqueue", owned=False, **spec):
    metadata = {
        "namespace": "default",
        "ownerReferences": owned and [make.reference(owner(name)) | {"controller": True}],
    }
    refusal = make.condition("Unschedulable", True, "NotEnoughResources", MESSAGE)
    status = {"phase": phase, "conditions": [refusal]} if phase else None
    spec = {"minMember": members, "queue": "default"} | spec
    return make.manifest(API, "PodGroup", name, metadata=metadata, spec=spec, status=status)


def members(name, nodes, gpus=8, **spec):
    """One pod on each node, where "" stands for none. Volcano gives some waiting pods the reason Schedulable."""
    pods = []
    for index, node in enumerate(nodes):
        pod = make.pod(
            f"{name}-{index}",
            node=node,
            requests={"cpu": "1", GPU: str(gpus)},
            labels={"volcano.sh/task-index": str(index)},
            annotations={"scheduling.k8s.io/group-name": name},
            owner=owner(name),
            schedulerName="volcano",
            **spec,
        )
        refusal = make.condition("PodScheduled", False, "Schedulable" if index else "Unschedulable")
        pods.append(pod if node else pod | {"status": {"phase": "Pending", "conditions": [refusal]}})
    return pods


def waiting(name="gang", count=3, gpus=8, **fields):
    return [pod_group(name, count, **fields), *members(name, [""] * count, gpus)]


def running(name, nodes, gpus=8, minimum=None, policies=(), **fields):
    job = make.manifest(JOB_API, "Job", name, metadata={"namespace": "default"}, spec={"policies": policies})
    return [job, pod_group(name, minimum or len(nodes), "Running", **fields), *members(name, nodes, gpus)]


def flat(objects):
    return [each for part in objects for each in (part if isinstance(part, list) else [part])]


def scheduler_pod(**fields):
    return own_pod("scheduler", labels={"app": "volcano-scheduler"}, **fields)


def cluster(*objects, scheduler=True, **overrides):
    kinds = defaultdict(dict, nodes={}, pods={})
    for each in flat([*objects, own_pod("volcano-controllers-0"), [scheduler_pod()] * scheduler]):
        kind, metadata = _KINDS[each["kind"]], each["metadata"]
        kinds[kind.name]["/".join(filter(None, (metadata.get("namespace"), metadata["name"])))] = read(
            kind, stored(each)
        )
    served = frozenset(kind.name for kind in (QUEUES, POD_GROUPS, JOBS))
    return compute_usage(Snapshot(**{"served": served, **kinds, **overrides}))
