"""Fit's random clusters, with what matters when nodes go: spare nodes, local disks, budgets and unready pods."""

from dashboard.demo import manifests as m
from scheduling.simulator.what_if.question import Question
from tests.differential.clusters import RandomCluster
from tests.differential.standins import FILES, ZONE, unready
from tests.differential.workloads import CLUSTER_LABEL, HOST, POOL_LABEL, weighted

BUDGET = "PodDisruptionBudget"


class DisruptedCluster(RandomCluster):
    def __init__(self, seed):
        super().__init__(seed)
        self.seed = seed
        self.workloads = [*self.team.workloads, *self.others.workloads]
        self._add_budgets()
        self.question = self._question()

    def spoil(self, plane):
        """In some clusters, make one pod unready, or all present and future pods of one workload."""
        how, workload = weighted(self.rng, none=85, one=9, all=6), self.rng.choice(self.workloads)["metadata"]
        if how == "none":
            return
        if how == "all":
            plane.stand_ins.crashing.add((workload["namespace"], workload["name"]))
        query = f"labelSelector=app={workload['name']}&fieldSelector=status.phase=Running"
        pods = plane.api.items(f"/api/v1/namespaces/{workload['namespace']}/pods?{query}")
        for pod in pods[: 1 if how == "one" else None]:
            plane.api.set_status(pod, unready())

    def _add_nodes(self):
        self.pools[0].size += self.rng.choice([0, 1, 1, 2, 3])  # The workloads are sized without these.
        super()._add_nodes()
        self.nodes = [each for each in self.fixtures if each["kind"] == "Node"]

    def _add_classes(self):
        super()._add_classes()
        if not self.chance(0.15):
            return
        self.disk_class = f"{self.name}-local"
        fields = {"provisioner": "kubernetes.io/no-provisioner", "volumeBindingMode": "WaitForFirstConsumer"}
        self.fixtures.append(m.manifest("storage.k8s.io/v1", "StorageClass", self.disk_class, **fields))
        for node in (each["metadata"]["name"] for each in self.nodes):
            term = {"matchExpressions": [{"key": HOST, "operator": "In", "values": [node]}]}
            self.fixtures += [
                m.volume(
                    f"{node}-disk-{number}",
                    capacity={"storage": "100Gi"},
                    csi=None,
                    local={"path": f"/mnt/disks/{number}"},
                    storageClassName=self.disk_class,
                    nodeAffinity={"required": {"nodeSelectorTerms": [term]}},
                )
                for number in range(2)
            ]

    def _add_budgets(self):
        covered = {each["metadata"]["name"] for each in self.running if each["kind"] == BUDGET}
        for workload in self.workloads:
            name, share = (
                workload["metadata"]["name"],
                0.45 if workload["kind"] in ("Deployment", "StatefulSet") else 0.1,
            )
            if name not in covered and self.chance(share):
                self._add_budget(name, workload, {"app": name})
        if self.chance(0.08):  # A second one from another chart, or the platform team's for a whole namespace.
            workload = self.rng.choice(self.workloads)
            self._add_budget("platform", workload, self.rng.choice([{}, {"app": workload["metadata"]["name"]}]))

    def _add_budget(self, name, workload, labels):
        replicas = workload["spec"].get("replicas", 2)
        limits = [
            ("maxUnavailable", [1, 1, 1, 1, 1, 2, "10%", "25%", "25%", "34%", "50%", 0]),
            (
                "minAvailable",
                [1, 1, 2, replicas - 1, replicas - 1, replicas, "25%", "50%", "50%", "60%", "80%", "100%"],
            ),
        ]
        field, values = self.rng.choice(limits)
        spec = {"selector": {"matchLabels": labels}, field: self.rng.choice(values)}
        if (policy := weighted(self.rng, unset=6, AlwaysAllow=3, IfHealthyBudget=1)) != "unset":
            spec["unhealthyPodEvictionPolicy"] = policy
        metadata = {"namespace": workload["metadata"]["namespace"]}
        self.running.append(m.manifest("policy/v1", BUDGET, name, metadata=metadata, spec=spec))

    def _question(self):
        rng, action = self.rng, weighted(self.rng, drain=50, lose=28, upgrade=22)
        labels = [each["metadata"]["labels"] for each in self.nodes]
        pool, zone = rng.choice(self.pools).name, rng.choice(labels)[ZONE]
        selectors = {
            "node": f"{HOST}={rng.choice(labels)[HOST]}",
            "two": f"{HOST} in ({','.join(each[HOST] for each in rng.sample(labels, 2))})",
            "zone": f"{ZONE}={zone}",
            "pool": f"{POOL_LABEL}={pool}",
        }
        # Nobody asks what is left once every node has gone, but an upgrade may replace them all.
        zones, pools = len({each[ZONE] for each in labels}) > 1, len(self.pools) > 1
        if action == "upgrade":
            scope = weighted(rng, pool=3, zone=1)
        else:
            scope = weighted(rng, node=4, two=2 * (len(labels) > 2), zone=4 * zones, pool=2 * pools)
        surge = rng.choice([0, 1, 1, 1, 2]) if action == "upgrade" else None
        return Question(selector=f"{CLUSTER_LABEL}={self.name},{selectors[scope]}", lose=action == "lose", surge=surge)


class FixedCluster:
    """Three replicas that keep apart on three nodes, so that no choice of the scheduler changes the outcome."""

    def __init__(self, seed, chosen, budget, **question):
        """The question is about the first `chosen` nodes."""
        self.seed, self.name, self.later = seed, f"c{seed}", []
        own, app = {CLUSTER_LABEL: self.name}, {"matchLabels": {"app": "web"}}
        names, metadata = [f"{self.name}-{number}" for number in range(3)], {"namespace": f"{self.name}-team"}
        self.fixtures = [m.namespace(metadata["namespace"]), *(m.node(name, labels=own) for name in names)]
        self.fixtures += [
            m.manifest("storage.k8s.io/v1", "CSINode", name, spec={"drivers": [{"name": FILES, "nodeID": name}]})
            for name in names
        ]
        apart = {"requiredDuringSchedulingIgnoredDuringExecution": [{"labelSelector": app, "topologyKey": HOST}]}
        pod = m.pod("web", nodeSelector=own, affinity={"podAntiAffinity": apart})
        template = {"metadata": {"labels": app["matchLabels"]}, "spec": pod["spec"]}
        spec = {"replicas": 3, "selector": app, "template": template}
        self.running = [
            m.manifest("apps/v1", "Deployment", "web", metadata=metadata, spec=spec),
            m.manifest("policy/v1", BUDGET, "web", metadata=metadata, spec={"selector": app, **budget}),
        ]
        self.question = Question(selector=f"{HOST} in ({','.join(names[:chosen])})", **question)

    def spoil(self, plane):
        pass
