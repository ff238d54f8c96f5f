"""Seeded random clusters. Many share one control plane, and the names of all that one owns begin with its own."""

import json
import random
from dataclasses import dataclass, field

from dashboard.demo import manifests as m
from dashboard.demo.api import ApiError
from scheduling.kinds.common.quantities import amounts
from tests.differential import injector
from tests.differential.plane import is_refusal
from tests.differential.standins import DISK, FILES, ZONE
from tests.differential.workloads import CLUSTER_LABEL, POOL_LABEL, PRIORITIES, Author, template_of, weighted

_NAMES = ("api", "web", "cache", "queue", "search", "db", "auth", "mail", "media", "billing", "reports", "feed")


def shared_objects(*, default_priority):
    """What all clusters on a control plane have in common."""
    classes = [
        m.manifest(
            "scheduling.k8s.io/v1",
            "PriorityClass",
            name,
            value=value,
            globalDefault=default_priority and name == "low",
            preemptionPolicy="Never" if name == "patient" else None,
        )
        for name, value in PRIORITIES.items()
    ]
    default = {"annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}
    return [
        *classes,
        _storage_class("standard", DISK, metadata=default, volumeBindingMode="WaitForFirstConsumer"),
        _storage_class("files", FILES),
        *(m.manifest("storage.k8s.io/v1", "CSIDriver", n, spec={"attachRequired": n == DISK}) for n in (DISK, FILES)),
    ]


def _storage_class(name, driver, **fields):
    return m.manifest("storage.k8s.io/v1", "StorageClass", name, provisioner=driver, **fields)


@dataclass
class Pool:
    name: str
    size: int
    cores: int
    taint: str = ""  # Its effect.
    gpus: int = 0


@dataclass
class Namespace:
    name: str
    level: str = ""  # Of Pod Security.
    has_defaults: bool = False
    needs_requests: bool = False
    needs_limits: bool = False
    workloads: list = field(default_factory=list)


class RandomCluster:
    """Make `fixtures`, then `running`, and let that settle. `later` is applied last, so running pods may break it."""

    def __init__(self, seed):
        self.name = f"c{seed}"
        self.rng = rng = random.Random(seed)
        self.fixtures, self.running, self.later = [], [], []
        self.zones = ["a", "b", "c"][: rng.choice([1, 2, 3, 3])]
        self.priority_share = rng.choice([0, 0, 0.3, 0.6])
        self.pools = [Pool("general", rng.randint(2, 5), rng.choice([2, 4, 4, 8, 8, 16]))]
        if self.chance(0.3):
            effect = rng.choice(["", "NoSchedule", "PreferNoSchedule"])
            self.pools.append(Pool("large", rng.randint(1, 2), self.pools[0].cores * 2, effect))
        if self.chance(0.15):
            self.pools.append(Pool("gpu", rng.randint(1, 2), 8, "NoSchedule", gpus=rng.choice([1, 2, 4])))
        self.millicores = sum(pool.size * pool.cores * 1000 for pool in self.pools if pool.taint != "NoSchedule")
        self._add_nodes()
        self._add_classes()
        self.team = self.random_namespace("team")
        self.others = Namespace(f"{self.name}-others")
        self._add_workloads()
        for namespace, labels in ((self.team, injector.LABEL if self.chance(0.1) else {}), (self.others, {})):
            self.fixtures += [m.namespace(namespace.name, labels), self.service_account(namespace)]
        for rule in self.rules(self.team):
            # A quota that came first would starve workloads that it was not sized for.
            (self.later if rule["kind"] != "LimitRange" or self.chance(0.2) else self.fixtures).append(rule)

    def chance(self, probability):
        return self.rng.random() < probability

    def random_namespace(self, suffix):
        quota = self.chance(0.4)
        return Namespace(
            f"{self.name}-{suffix}",
            level=self.rng.choice(["", "", "", "privileged", "baseline", "restricted"]),
            has_defaults=self.chance(0.3),
            needs_requests=quota,
            needs_limits=quota and self.chance(0.4),
        )

    def service_account(self, namespace):
        return m.manifest("v1", "ServiceAccount", "runner", metadata={"namespace": namespace.name})

    def rules(self, namespace):
        """The Namespace with its Pod Security level, and its LimitRange and quotas."""
        labels = {"pod-security.kubernetes.io/enforce": namespace.level} if namespace.level else {}
        if self.chance(0.1):
            labels["pod-security.kubernetes.io/warn"] = "restricted"
        specs = [("LimitRange", self._limit_range())] if namespace.has_defaults else []
        specs += [("ResourceQuota", spec) for spec in self._quotas(namespace)]
        return [
            m.namespace(namespace.name, labels),
            *(
                m.manifest("v1", kind, f"rule-{number}", metadata={"namespace": namespace.name}, spec=spec)
                for number, (kind, spec) in enumerate(specs)
            ),
        ]

    def _add_nodes(self):
        rng = self.rng
        slots, disks, per_core = (
            rng.choice([110, 110, 110, 29, 11]),
            rng.choice([25, 25, 8, 3, 2]),
            rng.choice([2, 4, 4]),
        )
        planned = [pool for pool in self.pools for _ in range(pool.size)]
        if self.chance(0.2):
            planned.append(Pool("control-plane", 1, 4))
        for number, pool in enumerate(planned):
            name, down = f"{self.name}-{pool.name}-{number}", number > 1 and self.chance(0.04)
            taints = [{"key": "pool", "value": pool.name, "effect": pool.taint}] if pool.taint else []
            if pool.name == "control-plane":
                taints.append({"key": "node-role.kubernetes.io/control-plane", "effect": "NoSchedule"})
            if down:
                taints += [{"key": "node.kubernetes.io/not-ready", "effect": e} for e in ("NoSchedule", "NoExecute")]
            labels = {CLUSTER_LABEL: self.name, POOL_LABEL: pool.name, ZONE: self.zones[number % len(self.zones)]}
            node = m.node(
                name,
                cpu=f"{pool.cores * 1000 - 80}m",
                memory=f"{pool.cores * per_core * 1024 - 700}Mi",
                gpus=pool.gpus,
                allocatable={"pods": str(slots), "ephemeral-storage": "45Gi"},
                ready=not down,
                labels=labels | ({"example.com/sandbox": "true"} if number % 3 != 1 else {}),
                taints=taints,
            )
            drivers = [
                {"name": DISK, "nodeID": name, "topologyKeys": [ZONE], "allocatable": {"count": disks}},
                {"name": FILES, "nodeID": name},
            ]
            self.fixtures += [node, m.manifest("storage.k8s.io/v1", "CSINode", name, spec={"drivers": drivers})]
            if self.chance(0.04):
                cordon = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}
                self.later.append(
                    m.manifest("v1", "Node", name, spec={"unschedulable": True, "taints": [*taints, cordon]})
                )

    def _add_classes(self):
        self.disk_class, self.runtime_class = f"{self.name}-fast", ""
        zones = [{"matchLabelExpressions": [{"key": ZONE, "values": self.zones[:2]}]}] if self.chance(0.3) else None
        self.fixtures.append(
            _storage_class(self.disk_class, DISK, volumeBindingMode="WaitForFirstConsumer", allowedTopologies=zones)
        )
        if self.chance(0.15):
            self.runtime_class = f"{self.name}-sandbox"
            self.fixtures.append(
                m.manifest(
                    "node.k8s.io/v1",
                    "RuntimeClass",
                    self.runtime_class,
                    handler="sandbox",
                    overhead={"podFixed": {"cpu": "250m", "memory": "160Mi"}} if self.chance(0.7) else None,
                    scheduling={"nodeSelector": {"example.com/sandbox": "true"}} if self.chance(0.5) else None,
                )
            )

    def _add_workloads(self):
        rng = self.rng
        names = rng.sample(_NAMES, rng.randint(2, 5))
        share = self.millicores * rng.uniform(0.2, 0.95) / len(names)
        for number, name in enumerate(names):
            namespace = self.team if number == 0 or self.chance(0.5) else self.others
            kind = weighted(rng, Deployment=12, StatefulSet=5, DaemonSet=2, Job=number and 1, Pod=number and 1)
            replicas = rng.choice([1, 2, 2, 3, 3, 4, 5, 6])
            size = rng.choice([100, 200]) if kind == "DaemonSet" else min(share / replicas, self.pools[0].cores * 500)
            objects = Author(rng, self, namespace, mistakes=0.01).workload(kind, name, replicas, size)
            *needed, workload = objects
            applied = workload
            if kind == "Deployment" and self.chance(0.15):  # An autoscaler sets its size, so its file does not.
                applied = workload | {"spec": {k: v for k, v in workload["spec"].items() if k != "replicas"}}
            namespace.workloads.append(applied)
            annotations = {"kubectl.kubernetes.io/last-applied-configuration": json.dumps(applied)}
            self.running += [*needed, workload | {"metadata": workload["metadata"] | {"annotations": annotations}}]
        if self.chance(0.1):  # Pods that only hold room, as is done to have an autoscaler keep spare nodes.
            author = Author(rng, self, self.others, mistakes=0)
            objects = author.workload("Deployment", "spare", self.pools[0].size, self.pools[0].cores * 250)
            template_of(objects[-1])["spec"]["priorityClassName"] = "placeholder"
            self.running += objects

    def _limit_range(self):
        rng = self.rng
        request = rng.choice([100, 250, 500, 1000])
        limit = rng.choice([request * 2, self.pools[0].cores * 500 + request, self.pools[0].cores * 1000 + request])
        container = {"type": "Container", "default": {"cpu": f"{limit}m", "memory": f"{limit * 4}Mi"}}
        if self.chance(0.85):
            container["defaultRequest"] = {"cpu": f"{request}m", "memory": f"{request}Mi"}
        if self.chance(0.35):
            container["max"] = {"cpu": f"{limit * 2}m", "memory": f"{limit * 8}Mi"}
        if self.chance(0.2):
            container["min"] = {"cpu": "100m"}
        limits = [container]
        if self.chance(0.1):
            limits.append({"type": "Pod", "max": {"cpu": f"{limit * 3}m"}})
        if self.chance(0.1):
            limits.append({"type": "PersistentVolumeClaim", "max": {"storage": "20Gi"}})
        return {"limits": limits}

    def _quotas(self, namespace):
        """Sized from what runs, as quotas are, with little or much to spare."""
        rng = self.rng
        pods, millicores = _rough_usage(namespace.workloads)
        cpu = (
            int(millicores * rng.uniform(1, 1.5) + self.millicores * rng.choice([0.05, 0.2, 0.5, 1])) // 500 * 500 + 500
        )
        if namespace.needs_requests:
            hard = {rng.choice(["requests.cpu", "requests.cpu", "cpu"]): f"{cpu}m", "requests.memory": f"{cpu * 4}Mi"}
            if namespace.needs_limits:
                hard |= {"limits.cpu": f"{cpu * 2}m", "limits.memory": f"{cpu * 6}Mi"}
            if self.pools[-1].gpus:
                hard[f"requests.{m.GPU}"] = str(rng.randint(1, 4))
            yield {"hard": hard} | ({"scopes": ["NotTerminating"]} if self.chance(0.15) else {})
        if self.chance(0.15):
            counts = {
                "pods": str(pods + rng.randint(1, 12)),
                "count/pods": str(pods + rng.randint(1, 12)),
                "persistentvolumeclaims": str(rng.randint(3, 10)),
                "requests.storage": f"{rng.choice([50, 100, 300])}Gi",
                "count/deployments.apps": str(rng.randint(2, 5)),
            }
            yield {"hard": dict(rng.sample(sorted(counts.items()), 2))}
        if self.chance(0.12):
            scope = rng.choice(["BestEffort", "NotBestEffort", "Terminating"])
            yield {"hard": {"pods": str(rng.randint(1, 4) + pods * (scope == "NotBestEffort"))}, "scopes": [scope]}
        if self.priority_share and self.chance(0.25):
            selector = {"scopeName": "PriorityClass", "operator": "In", "values": ["high", "medium"]}
            yield {"hard": {"pods": str(rng.randint(2, 8))}, "scopeSelector": {"matchExpressions": [selector]}}


def _rough_usage(workloads):
    pods = millicores = 0
    for workload in workloads:
        count = workload["spec"].get("replicas") or workload["spec"].get("parallelism") or 3
        resources = template_of(workload)["spec"]["containers"][0]["resources"]
        pods += count
        millicores += count * amounts(resources.get("limits", {}) | resources.get("requests", {})).get("cpu", 250)
    return pods, millicores


def build(plane, clusters, *, default_priority):
    """Make the clusters on a working plane that has an `Injector`, and return when it has settled."""
    fixtures = [*shared_objects(default_priority=default_priority), *(e for each in clusters for e in each.fixtures)]
    for item in fixtures:
        plane.api.create(item)
    plane.await_namespaces()
    for item in (item for cluster in clusters for item in cluster.running):
        try:
            plane.api.create(item)
        except ApiError as error:
            assert is_refusal(str(error)), error  # Of a bare pod or a claim.
    plane.run_until_quiet()
    for item in (item for cluster in clusters for item in cluster.later):
        if item["kind"] in ("Node", "Namespace"):
            plane.api.patch(item, item)
        else:
            plane.api.create(item)
    plane.settle()
