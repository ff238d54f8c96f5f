"""What the demo's member clusters hold when they start."""

from dataclasses import dataclass, field

from dashboard.demo import devices as d
from dashboard.demo import manifests as m
from dashboard.demo.api import Api, Json
from dashboard.demo.workloads import workload

ZONE = "topology.kubernetes.io/zone"
POOL = "node.kubernetes.io/pool"
TOLERATE_ALL = [{"operator": "Exists"}]


@dataclass(frozen=True, slots=True)
class Pool:
    name: str
    size: int
    cpu: int
    memory_gi: int
    gpus: int = 0
    product: str = ""  # The model of its GPUs, as their nodes are labelled.
    dedicated: bool = False  # Tainted, so that only pods meant for it land there.


@dataclass(frozen=True, slots=True)
class Deployment:
    namespace: str
    name: str
    replicas: int
    cpu: str
    memory: str
    gpus: int = 0
    pool: str = "general"
    swing: int = 0  # How many replicas its load drifts up or down.
    pod_spec: Json = field(default_factory=dict)

    def manifest(self) -> Json:
        requests = {"cpu": self.cpu, "memory": self.memory, **({m.GPU: str(self.gpus)} if self.gpus else {})}
        pod_spec = {
            "containers": [m.container(self.name, requests)],
            "terminationGracePeriodSeconds": 0,  # No kubelet is there to confirm that a pod has stopped.
            **on_pool(self.pool),
            **self.pod_spec,
        }
        labels = {"app": self.name}
        template = {"metadata": {"labels": labels}, "spec": pod_spec}
        spec = {"replicas": self.replicas, "selector": {"matchLabels": labels}, "template": template}
        return m.manifest("apps/v1", "Deployment", self.name, metadata={"namespace": self.namespace}, spec=spec)


@dataclass(frozen=True, slots=True)
class DemoMember:
    name: str
    zones: str  # One letter each.
    pools: tuple[Pool, ...]
    workloads: tuple[Deployment, ...]
    others: tuple[Json, ...] = ()

    def nodes(self) -> list[Json]:
        return [self._node(pool, index) for pool in self.pools for index in range(pool.size)]

    def populate(self, api: Api) -> None:
        work = [_node_agent(), *self.others, *(each.manifest() for each in self.workloads)]
        namespaces = sorted({each["metadata"]["namespace"] for each in work if "namespace" in each["metadata"]})
        for manifest in [*map(m.namespace, namespaces), *self.nodes(), *work]:
            api.create(manifest)

    def _node(self, pool: Pool, index: int) -> Json:
        zone = f"{self.name}-1{self.zones[index % len(self.zones)]}"
        product = {"nvidia.com/gpu.product": pool.product} if pool.product else {}
        return m.node(
            f"{pool.name}-{index + 1}",
            cpu=str(pool.cpu),
            memory=f"{pool.memory_gi}Gi",
            gpus=pool.gpus,
            labels={ZONE: zone, POOL: pool.name, "topology.kubernetes.io/region": self.name} | product,
            taints=[{"key": "dedicated", "value": pool.name, "effect": "NoSchedule"}] if pool.dedicated else [],
        )


def on_pool(name: str) -> Json:
    return {"nodeSelector": {POOL: name}, "tolerations": [{"key": "dedicated", "value": name}]}


def _node_agent() -> Json:
    agent = m.container("node-exporter", {"cpu": "100m", "memory": "128Mi"})
    pod_spec = {"containers": [agent], "tolerations": TOLERATE_ALL, "terminationGracePeriodSeconds": 0}
    return workload("DaemonSet", "node-exporter", namespace="monitoring", pod_spec=pod_spec)


def _budget(app: str, namespace: str, **spec: int) -> Json:
    selected = {"selector": {"matchLabels": {"app": app}}, **spec}
    return m.manifest("policy/v1", "PodDisruptionBudget", app, metadata={"namespace": namespace}, spec=selected)


def _one_on_each_node(app: str) -> Json:
    term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": app}}}
    return {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}


def _database(name: str, namespace: str, replicas: int) -> Json:
    requests = {"cpu": "2", "memory": "12Gi"}
    return m.statefulset(name, namespace=namespace, replicas=replicas, requests=requests, pod_spec=on_pool("general"))


SHOP = (
    Deployment("storefront", "web", 14, "1500m", "3Gi", swing=5),
    Deployment("storefront", "cart", 6, "1", "2Gi", swing=2),
    Deployment("payments", "checkout", 6, "2", "4Gi", swing=2),
    Deployment("search", "query", 4, "3", "16Gi", swing=1),
    Deployment("monitoring", "prometheus", 2, "2", "20Gi"),
)

EU_WEST = DemoMember(
    "eu-west",
    zones="abc",
    pools=(Pool("general", 9, 16, 64), Pool("batch", 3, 32, 128, dedicated=True)),
    workloads=(
        *SHOP,
        # Pending: it selects the batch pool but does not tolerate its taint.
        Deployment("analytics", "report-builder", 2, "4", "8Gi", pool="batch", pod_spec={"tolerations": []}),
        # Pending: it is gated.
        Deployment(
            "analytics", "backfill", 3, "2", "4Gi", pod_spec={"schedulingGates": [{"name": "example.com/quota"}]}
        ),
    ),
    others=(
        _database("orders-db", "payments", 3),
        _budget("web", "storefront", maxUnavailable=2),
        _budget("checkout", "payments", maxUnavailable=0),  # It hangs every drain that meets one of its pods.
    ),
)

US_EAST = DemoMember(
    "us-east",
    zones="abc",
    pools=(Pool("general", 9, 16, 64),),
    workloads=(
        *SHOP,
        # Pending: it selects a pool that this cluster does not have.
        Deployment("search", "indexer", 2, "4", "48Gi", pool="highmem"),
        # It survives the loss of a node, but two zones have only six.
        Deployment("storefront", "sessions", 7, "500m", "2Gi", pod_spec=_one_on_each_node("sessions")),
    ),
    others=(_database("orders-db", "payments", 3),),
)

_IS_H100 = f"device.attributes['{d.NVIDIA}'].productName.contains('H100')"

GPU_LAB = DemoMember(
    "gpu-lab",
    zones="ab",
    pools=(
        Pool("general", 2, 16, 64),
        Pool("training", 4, 64, 512, gpus=8, product="NVIDIA-A100-SXM4-80GB", dedicated=True),
        Pool("inference", 3, 32, 128, gpus=4, product="NVIDIA-L4", dedicated=True),
        Pool("burst", 1, 32, 128, gpus=4, product="NVIDIA-L4", dedicated=True),
        Pool("dra", 2, 48, 384, dedicated=True),  # Its GPUs are in ResourceSlices.
    ),
    workloads=(
        # Three run; two are pending for lack of GPUs.
        Deployment("research", "pretrain", 5, "24", "320Gi", gpus=8, pool="training"),
        # Two run; one is pending, since each node has only one GPU left.
        Deployment("research", "finetune", 3, "8", "64Gi", pool="dra", pod_spec=d.claiming("three-h100")),
        Deployment("serving", "ranker", 7, "4", "16Gi", gpus=1, pool="inference", swing=3),
        Deployment("serving", "gateway", 4, "1", "2Gi", swing=2),
        Deployment("research", "notebook", 5, "2", "10Gi", swing=2),
    ),
    others=(
        d.device_class(),
        *(d.resource_slice(node, d.gpus(4)) for node in ("dra-1", "dra-2")),
        d.claim_template("three-h100", d.claim_spec(d.wanted(3, _IS_H100)), "research"),
        # Takes all of its node's cpu, which strands six GPUs.
        m.pod(
            "tokenize-corpus",
            namespace="research",
            node="training-4",
            requests={"cpu": "63900m", "memory": "200Gi", m.GPU: "2"},
            **on_pool("training"),
        ),
    ),
)

MEMBERS = (EU_WEST, US_EAST, GPU_LAB)
