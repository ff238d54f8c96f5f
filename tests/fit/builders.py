"""Small clusters and workloads for table tests. Specs are written as in a manifest."""

import json
from datetime import UTC, datetime, timedelta

from msgspec.structs import replace

from dashboard.demo import manifests as make
from scheduling.integrations.koordinator.reservation import Reservation
from scheduling.kinds.common.quantities import amounts
from scheduling.kinds.common.requests import exact_requests
from scheduling.kinds.common.snapshot import Snapshot
from scheduling.kinds.node import Node, Taint
from scheduling.kinds.pod import Pod, Refusal, pack_resources
from scheduling.rules.usage import compute_usage
from scheduling.simulator.admission.defaults import with_defaults
from scheduling.simulator.queries.fit import fit
from tests.support.reading import read_request

THEN = datetime(2030, 1, 1, tzinfo=UTC)
HOST, ZONE, GPU = "kubernetes.io/hostname", "topology.kubernetes.io/zone", make.GPU
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
REFUSED = Refusal(reason="Unschedulable", message="0/2 nodes are available.")


def node(name, cpu="4", memory="8Gi", gpus=0, pods=110, zone=None, labels=None, taints=(), ready=True, **fields):
    """A taint is written `key=value:effect`."""
    return Node(
        name=name,
        created=THEN,
        labels={HOST: name} | ({ZONE: zone} if zone else {}) | (labels or {}),
        taints=tuple(Taint(*text.partition(":")[0].partition("=")[::2], text.partition(":")[2]) for text in taints),
        allocatable=amounts({"cpu": cpu, "memory": memory, "pods": pods} | ({GPU: gpus} if gpus else {})),
        conditions={"Ready": str(ready)},
        **fields,
    )


def request(*manifests, **options):
    return read_request(json.dumps(manifests).encode(), **options)


def workloads(*manifests):
    return request(*manifests).pod_sets


def deployment(name="web", replicas=1, labels=None, namespace="default", kind="Deployment", **spec):
    own = labels or {"app" if labels is None else "workload": name}
    pod = make.pod(name, labels=own, **spec)
    template = {"metadata": pod["metadata"], "spec": pod["spec"]}
    selector = own if kind == "ReplicationController" else {"matchLabels": own}
    fields = {"replicas": replicas, "selector": selector, "template": template}
    return make.manifest("apps/v1", kind, name, metadata={"namespace": namespace}, spec=fields)


def daemon_set(name="agent", labels=None, namespace="default", **spec):
    own = {"daemon": name}
    template = {"metadata": {"labels": own | (labels or {})}, "spec": make.pod(name, **spec)["spec"]}
    fields = {"selector": {"matchLabels": own}, "template": template}
    return make.manifest("apps/v1", "DaemonSet", name, metadata={"namespace": namespace}, spec=fields)


def pod(name, on="", app=None, labels=None, namespace="default", age=0, fields=None, **spec):
    """Bound if it is `on` a node, else refused by the scheduler."""
    labels = ({"app": app} if app else {}) | (labels or {})
    (written,) = workloads(make.pod(name, namespace=namespace, labels=labels, **spec))
    read = with_defaults(written)
    made = Pod(
        namespace=namespace,
        name=name,
        created=THEN - timedelta(seconds=age),
        node=on,
        labels=labels,
        requests=read.requests,
        exact_requests=exact_requests(read.spec),
        spec=replace(read.spec, volumes=()),
        packed_resources=pack_resources(read.spec),
        volumes=read.spec.volumes,
        refusal=None if on else REFUSED,
    )
    return replace(made, **fields or {})


def reservation(name, on, owners=None, once=False, phase="Available", **allocatable):
    may_claim = ({"labelSelector": {"matchLabels": {"app": name}}},) if owners is None else tuple(owners)
    allocatable = amounts({GPU if key == "gpus" else key: value for key, value in allocatable.items()})
    return Reservation(
        name=name,
        uid=f"uid-{name}",
        created=THEN,
        phase=phase,
        node=on,
        allocate_once=once,
        may_claim=may_claim,
        allocatable=allocatable,
    )


KINDS = {
    "Node": "nodes",
    "Pod": "pods",
    "Claim": "claims",
    "Volume": "volumes",
    "StorageClass": "storage_classes",
    "CSINode": "csi_nodes",
    "CSIDriver": "csi_drivers",
    "StorageCapacity": "storage_capacities",
    "DisruptionBudget": "disruption_budgets",
    "Namespace": "namespaces",
    "Reservation": "reservations",
}


def cluster_usage(*objects, **overrides):
    kinds = {kind: {} for kind in KINDS.values()}
    for each in objects:
        key = f"{each.namespace}/{each.name}" if hasattr(each, "namespace") else each.name
        kinds[KINDS[type(each).__name__]][key] = each
    return compute_usage(Snapshot(**kinds | overrides))


def ask(objects, *manifests, on_top=False, **overrides):
    return fit(cluster_usage(*objects, **overrides), request(*manifests, on_top=on_top))


def term(key=HOST, app="web", **fields):
    return {"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}} | fields


def apart(*terms):
    return {"affinity": {"podAntiAffinity": {REQUIRED: list(terms)}}}


def together(*terms):
    return {"affinity": {"podAffinity": {REQUIRED: list(terms)}}}


def spread(key=ZONE, **fields):
    return {"topologySpreadConstraints": [term(key, maxSkew=1, whenUnsatisfiable="DoNotSchedule") | fields]}


def on_nodes(*terms):
    return {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": list(terms)}}}}


def label(key, operator, *values):
    return {"matchExpressions": [{"key": key, "operator": operator, "values": values}]}


def named(name, operator="In"):
    return {"matchFields": [{"key": "metadata.name", "operator": operator, "values": [name]}]}


def port(number=80, **fields):
    return {"containers": [make.container(ports=[{"containerPort": number, "hostPort": number} | fields])]}


def cpu(amount):
    return {"requests": {"cpu": amount}}
