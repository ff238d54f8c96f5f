"""Seeded random clusters and pods. Few values are drawn from, so that things often collide."""

import itertools
import random
from datetime import UTC, datetime, timedelta

from dashboard.demo import manifests as make

HOST, ZONE, RACK = "kubernetes.io/hostname", "topology.kubernetes.io/zone", "rack"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
NAMESPACES = {"red": {"team": "a"}, "green": {"team": "a"}, "blue": {"team": "b"}}
NODE_LABELS = {ZONE: ["a", "b", "c"], RACK: ["1", "2", "3", "10", "x", ""], "disk": ["ssd", "hdd"]}
POD_LABELS = {"app": ["web", "db", "cache"], "tier": ["front", "back"], "rev": ["1", "2"]}
TAINT_KEYS = ["gpu", "spot", "node.kubernetes.io/not-ready"]
EFFECTS = ["NoSchedule", "NoExecute", "PreferNoSchedule"]
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
DRIVER = "disk.csi.example"
PRIORITIES = {"placeholder": -5, "low": 1, "middle": 10, "high": 100}
STATIC = "kubernetes.io/no-provisioner"


class RandomCluster:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.nodes = [f"node-{number}" for number in range(self.random.randint(6, 16))]
        self.spare_bytes = itertools.count()
        self.claims = {namespace: [] for namespace in NAMESPACES}

    def objects(self):
        yield from (make.namespace(name, labels) for name, labels in NAMESPACES.items())
        yield from map(self.node, self.nodes)
        yield from self.storage()
        yield from (self.resident(f"resident-{number}") for number in range(len(self.nodes) * 3))
        yield from self.csi_objects()

    def one(self, *choices):
        return self.random.choice(choices)

    def chance(self, probability):
        return self.random.random() < probability

    def some(self, choices, least=1, most=2):
        return self.random.sample(list(choices), self.random.randint(least, min(most, len(choices))))

    def several(self, build, most=2):
        return [build() for _ in range(self.random.randint(1, most))]

    def labels(self, choices, probability):
        return {key: self.one(*values) for key, values in choices.items() if self.chance(probability)}

    def node(self, name):
        taints = [
            {"key": key, "value": self.one("", "yes", "no"), "effect": self.one(*EFFECTS)}
            for key in TAINT_KEYS
            if self.chance(0.12)
        ]
        if name == self.nodes[1]:  # Every cluster has a tainted node, and a cordoned one.
            taints = [{"key": "gpu", "value": "yes", "effect": "NoSchedule"}]
        return make.node(
            name,
            cpu=self.one("1", "2", "3500m", "8"),
            memory=self.one("2Gi", "4G", "16Gi"),
            gpus=self.one(0, 0, 1, 4),
            allocatable={"pods": self.one("3", "8", "110", "110"), "ephemeral-storage": self.one("1Gi", "20Gi")},
            labels=self.labels(NODE_LABELS, 0.88),
            ready=self.chance(0.9),
            taints=taints,
            unschedulable=name == self.nodes[0] or self.chance(0.05),
        )

    def storage(self):
        zones = [{"matchLabelExpressions": [{"key": ZONE, "values": self.some("abc")}]}]
        classes = {
            "local": {"provisioner": STATIC},
            "anywhere": {"provisioner": "disk.csi.example"},
            "zonal": {"provisioner": "disk.csi.example", "allowedTopologies": zones},
            "eager": {"provisioner": "disk.csi.example", "volumeBindingMode": "Immediate"},
        }
        for name, fields in classes.items():
            fields = {"volumeBindingMode": "WaitForFirstConsumer"} | fields
            yield make.manifest("storage.k8s.io/v1", "StorageClass", name, **fields)
        for number in range(14):
            volume = self.volume(f"free-{number}", storageClassName=self.one("local", "local", "local", "zonal"))
            yield volume | {"status": {"phase": self.one("Available", "Available", "Available", "Released")}}
        for namespace, names in self.claims.items():
            for number in range(8):
                names.append(f"{namespace}-claim-{number}")
                yield from self.claim(names[-1], namespace)

    def csi_objects(self):
        for name in self.nodes:
            limit = self.labels({"allocatable": [{"count": count} for count in (0, 1, 1, 2)]}, 0.7)
            drivers = [{"name": DRIVER, "nodeID": name} | limit]
            yield make.manifest("storage.k8s.io/v1", "CSINode", name, spec={"drivers": drivers})
        if self.chance(0.5):
            yield make.manifest("storage.k8s.io/v1", "CSIDriver", DRIVER, spec={"storageCapacity": True})
        for number in range(6):
            sizes = self.labels(dict.fromkeys(("capacity", "maximumVolumeSize"), ("5Gi", "10Gi", "40Gi")), 0.7)
            where = self.labels({"nodeTopology": [{}, *({"matchLabels": {ZONE: zone}} for zone in "abc")]}, 0.9)
            fields = {"storageClassName": self.one("anywhere", "zonal"), "metadata": {"namespace": "red"}}
            yield make.manifest("storage.k8s.io/v1", "CSIStorageCapacity", f"pool-{number}", **fields, **sizes, **where)

    def volume(self, name, **spec):
        if self.chance(0.85):
            spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": self.several(self.node_term)}}
        # No two are of one size: between those the scheduler picks by chance.
        size = self.one(5, 10, 20) * 2**30 + next(self.spare_bytes)
        volume = make.volume(name, capacity={"storage": str(size)}, **spec, **self.modes())
        volume["metadata"]["labels"] = self.labels({"app": ["web", "db"]}, 0.7)
        volume["metadata"]["labels"] |= self.labels({ZONE: ["a", "a__b"]}, 0.2)
        return volume

    def modes(self):
        return {
            "accessModes": self.one(*[["ReadWriteOnce"]] * 6, ["ReadWriteOnce", "ReadWriteMany"], ["ReadWriteOncePod"]),
            "volumeMode": self.one(*["Filesystem"] * 9, "Block"),
        }

    def claim(self, name, namespace):
        size = {"requests": {"storage": self.one("1Gi", "10Gi", "15Gi")}}
        claim = make.claim(name, namespace=namespace, resources=size, **self.modes())
        if self.chance(0.45):
            claim["spec"]["volumeName"] = f"pv-{name}"
            if self.chance(0.93):
                claim["metadata"]["annotations"] = {"pv.kubernetes.io/bind-completed": "yes"}
            if self.chance(0.93):
                yield self.volume(f"pv-{name}", claim=name, namespace=namespace)
        else:
            storage_class = self.one(*["local"] * 5, "anywhere", "zonal", "zonal", self.one("eager", "gone"))
            claim["spec"]["storageClassName"] = storage_class
            if self.chance(0.15):
                claim["spec"]["selector"] = {"matchLabels": {"app": "db"}}
            if self.chance(0.1):
                claim["metadata"]["annotations"] = {"volume.kubernetes.io/selected-node": self.one(*self.nodes)}
            if self.chance(0.3):
                kept = self.volume(f"kept-{name}", claim=name, namespace=namespace, storageClassName=storage_class)
                if self.chance(0.5):
                    kept["spec"]["claimRef"]["uid"] = "of-an-earlier-claim"
                    kept["status"] = {"phase": "Released"}
                yield kept
        yield claim

    def resident(self, name):
        namespace = self.one(*NAMESPACES)
        spec = self.containers(self.one("0", "100m", "250m", "500m"), gpus=0.1)
        if self.chance(0.1):
            spec["affinity"] = {"podAntiAffinity": {REQUIRED: [self.pod_term(broad=False)]}}
        return make.pod(
            name,
            namespace=namespace,
            node=self.one(*self.nodes),
            labels=self.labels(POD_LABELS, 0.85),
            phase=self.one(*["Running"] * 8, "Pending", "Succeeded"),
            claims=self.some(self.claims[namespace]) if self.chance(0.1) else (),
            **spec,
        )

    def pod(self, name, *, volumes=True):
        namespace = self.one(*NAMESPACES)
        spec = self.containers(self.one("0", "100m", "0.5", "1", "1750m"), gpus=0.12)
        affinity = {}
        if self.chance(0.6):
            spec["tolerations"] = self.several(self.toleration, 3)
        if self.chance(0.15):
            spec["nodeSelector"] = self.labels(NODE_LABELS, 0.4)
        if self.chance(0.25):
            affinity["nodeAffinity"] = {REQUIRED: {"nodeSelectorTerms": self.several(self.node_term)}}
        if self.chance(0.25):
            affinity["podAffinity"] = {REQUIRED: self.several(self.pod_term)}
        if self.chance(0.3):
            affinity["podAntiAffinity"] = {REQUIRED: self.several(self.pod_term)}
        if self.chance(0.4):
            spec["topologySpreadConstraints"] = [self.spread(key) for key in self.some([HOST, ZONE, RACK])]
        claims = self.some(self.claims[namespace]) if volumes and self.chance(0.3) else []
        claims += ["absent"] if volumes and self.chance(0.01) else []
        labels = self.labels(POD_LABELS, 0.85)
        return make.pod(name, namespace=namespace, labels=labels, claims=claims, affinity=affinity, **spec)

    def containers(self, cpu, gpus):
        def container(name, **fields):
            amounts = {"cpu": cpu} | self.labels(
                {"memory": ["64Mi", "0.5Gi", "1G"], "ephemeral-storage": ["400M"]}, 0.4
            )
            resources = {self.one("requests", "requests", "limits"): amounts}
            if self.chance(gpus):
                resources.setdefault("limits", {})[make.GPU] = 1
            ports = [self.port(host_network, numbers.pop())] if self.chance(0.25) else []
            return {"name": name, "image": "registry.example/app:1", "resources": resources, "ports": ports, **fields}

        host_network, numbers = self.chance(0.15), self.some([80, 443, 53, 8080], 4, 4)
        spec = {"hostNetwork": host_network, "containers": [container(name) for name in self.some("ab")]}
        if self.chance(0.25):
            kinds = {"setup": {}, "sidecar": {"restartPolicy": "Always"}}
            spec["initContainers"] = [container(name, **kinds[name]) for name in self.some(kinds)]
        if self.chance(0.08) and cpu in ("0", "100m", "250m"):
            spec["resources"] = {self.one("requests", "limits"): {"cpu": "1500m", "memory": "3900M"}}
        return spec

    def port(self, host_network, number):
        port = {"containerPort": number} | self.labels({"protocol": ["TCP", "UDP"]}, 0.3)
        if not host_network and self.chance(0.9):
            port |= {"hostPort": number} | self.labels({"hostIP": ["0.0.0.0", "127.0.0.1", "127.0.0.2"]}, 0.5)
        return port

    def toleration(self):
        effect = self.labels({"effect": EFFECTS}, 0.5)
        if self.chance(0.15):
            return {"operator": "Exists"} | effect
        key = {"key": self.one(*TAINT_KEYS, "node.kubernetes.io/unschedulable")}
        return key | effect | self.one({"operator": "Exists"}, {"value": "yes"}, {"operator": "Equal"})

    def requirement(self, choices, *more):
        key, operator = self.one(*choices), self.one("In", "In", "NotIn", "Exists", "DoesNotExist", *more)
        if operator in ("Gt", "Lt"):
            return {"key": RACK, "operator": operator, "values": [self.one("1", "2", "9")]}
        return {"key": key, "operator": operator} | ({"values": self.some(choices[key])} if "In" in operator else {})

    def node_term(self):
        term = {}
        if self.chance(0.85):
            choices = NODE_LABELS | {HOST: self.nodes}
            term["matchExpressions"] = self.several(lambda: self.requirement(choices, "Gt", "Lt"))
        if self.chance(0.2):
            operator = self.one("In", "NotIn")
            term["matchFields"] = [{"key": "metadata.name", "operator": operator, "values": [self.one(*self.nodes)]}]
        return term

    def selector(self, *, broad=True, merges=("matchLabelKeys",)):
        if broad and self.chance(0.1):
            return self.one({}, {"labelSelector": {}})
        choices = {key: POD_LABELS[key] for key in ("app", "tier")}
        selector = {"matchLabels": {"app": self.one(*choices["app"], "new")}}
        if broad and self.chance(0.4):
            selector = {"matchExpressions": self.several(lambda: self.requirement(choices))}
        return {"labelSelector": selector} | ({self.one(*merges): ["rev"]} if self.chance(0.25) else {})

    def pod_term(self, *, broad=True):
        term = {"topologyKey": self.one(HOST, HOST, ZONE, RACK)}
        term |= self.selector(broad=broad, merges=("matchLabelKeys", "mismatchLabelKeys"))
        if self.chance(0.25):
            term["namespaces"] = self.some(NAMESPACES)
        if self.chance(0.25):
            term["namespaceSelector"] = self.one({}, {"matchLabels": {"team": self.one("a", "b", "c")}})
        return term

    def spread(self, key):
        constraint = {"topologyKey": key, "maxSkew": self.one(1, 1, 1, 2), **self.selector()}
        constraint |= self.labels(
            {"nodeAffinityPolicy": ["Honor", "Ignore"], "nodeTaintsPolicy": ["Honor", "Ignore"]}, 0.5
        )
        if self.chance(0.1):
            return constraint | {"whenUnsatisfiable": "ScheduleAnyway"}
        return constraint | {"whenUnsatisfiable": "DoNotSchedule"} | self.labels({"minDomains": [2, 3, 4]}, 0.25)


class ClusterWithPreferences(RandomCluster):
    """For scoring. Pods often leave out a request, and most have preferences and few requirements."""

    def resident(self, name):
        pod = self.pod(name)
        pod["spec"]["nodeName"] = self.one(*self.nodes)
        return pod

    def pod(self, name, *, volumes=False):
        sizes = {"cpu": ["0", "50m", "200m"], "memory": ["0", "64Mi", "400Mi"]}
        spec = {"containers": [make.container(each, self.labels(sizes, 0.6)) for each in self.some("ab")]}
        if self.chance(0.2):
            spec["initContainers"] = [make.container("init", self.labels(sizes, 0.5))]
        if self.chance(0.5):
            spec["tolerations"] = self.several(self.toleration, 3)
        if self.chance(0.3):
            spreads = [self.spread(key) for key in self.some([HOST, ZONE, RACK])]
            soft = [each | {"whenUnsatisfiable": "ScheduleAnyway", "minDomains": None} for each in spreads]
            spec["topologySpreadConstraints"] = soft if self.chance(0.8) else spreads
        terms = {
            "nodeAffinity": lambda: {"preference": self.node_term()},
            "podAffinity": lambda: {"podAffinityTerm": self.pod_term()},
            "podAntiAffinity": lambda: {"podAffinityTerm": self.pod_term()},
        }
        affinity = {
            kind: {PREFERRED: [each | {"weight": self.one(1, 30, 100)} for each in self.several(term)]}
            for kind, term in terms.items()
            if self.chance(0.2)
        }
        if self.chance(0.08):
            affinity.setdefault("podAffinity", {})[REQUIRED] = [self.pod_term()]
        labels = self.labels(POD_LABELS, 0.85) | {"app": self.one(*POD_LABELS["app"])}
        return make.pod(name, namespace=self.one(*NAMESPACES), labels=labels, affinity=affinity, **spec)


class ClusterWithPriorities(RandomCluster):
    """For preemption. Its nodes are fuller, and no two pods started in the same second."""

    def objects(self):
        self.ages = self.some(range(1000), 500, 500)
        for name, value in PRIORITIES.items():
            yield make.manifest("scheduling.k8s.io/v1", "PriorityClass", name, value=value)
        yield make.manifest("scheduling.k8s.io/v1", "PriorityClass", "patient", value=200, preemptionPolicy="Never")
        yield from super().objects()
        yield from (self.resident(f"another-{number}") for number in range(len(self.nodes) * 3))
        for number in range(8):
            selector = self.selector().get("labelSelector")
            status = {"disruptionsAllowed": self.one(0, 0, 1, 2)}
            metadata = {"namespace": self.one(*NAMESPACES)}
            spec = {"selector": selector, "maxUnavailable": 1}
            yield make.manifest(
                "policy/v1", "PodDisruptionBudget", f"budget-{number}", metadata=metadata, spec=spec, status=status
            )

    def resident(self, name):
        pod = super().resident(name)
        pod["spec"]["priorityClassName"] = self.one("", "", *PRIORITIES)
        started = make.timestamp(datetime(2020, 1, 1, tzinfo=UTC) - timedelta(seconds=self.ages.pop()))
        pod["status"]["startTime"] = pod["status"]["conditions"][0]["lastTransitionTime"] = started
        return pod

    def pod(self, name, *, volumes=True):
        pod = super().pod(name, volumes=volumes)
        pod["spec"]["priorityClassName"] = self.one("", "low", "middle", "middle", "high", "high", "high", "patient")
        return pod
