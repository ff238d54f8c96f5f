"""Random workloads of the ordinary kinds, written for one namespace of a random cluster."""

from dashboard.demo import manifests as m
from tests.differential.standins import ZONE

HOST = "kubernetes.io/hostname"
CLUSTER_LABEL = "example.com/cluster"  # Every pod selects it, and so stays on the nodes of its own cluster.
POOL_LABEL = "example.com/pool"
PRIORITIES = {"placeholder": -10, "low": 100, "medium": 1000, "high": 100_000, "patient": 50_000}
API_VERSIONS = {"Pod": "v1", "ReplicationController": "v1", "Job": "batch/v1", "CronJob": "batch/v1"}
_MILLICORES = (50, 100, 100, 200, 250, 250, 500, 500, 750, 1000, 1000, 1500, 2000, 3000, 4000, 6000)
_RESTRICTED = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}


def weighted(rng, **weights):
    return rng.choices(list(weights), list(weights.values()))[0]


def template_of(workload):
    """The part with the pod's `metadata` and `spec`."""
    if workload["kind"] == "Pod":
        return workload
    spec = workload["spec"]
    return (spec["jobTemplate"]["spec"] if workload["kind"] == "CronJob" else spec)["template"]


class Author:
    """Writes workloads as a team does that knows its namespace's rules, and now and then overlooks one."""

    def __init__(self, rng, cluster, namespace, *, mistakes):
        self.rng, self.cluster, self.namespace = rng, cluster, namespace
        self.mistakes = mistakes  # The chance of each.

    def chance(self, probability):
        return self.rng.random() < probability

    def workload(self, kind, name, replicas, millicores):
        """The objects that it needs, and then the workload. Each pod asks for about `millicores`."""
        needed = []
        template = {"metadata": {"labels": {"app": name}}, "spec": self._pod_spec(kind, name, millicores, needed)}
        selector = {"matchLabels": {"app": name}}
        spec = {"replicas": replicas, "selector": selector, "template": template}
        match kind:
            case "Pod":
                spec = template["spec"]
            case "Deployment":
                spec["strategy"] = self.deployment_strategy()
            case "StatefulSet":
                spec |= {"serviceName": name, "updateStrategy": self.stateful_set_strategy(replicas)}
                spec["podManagementPolicy"] = weighted(self.rng, OrderedReady=3, Parallel=2)
                names = self.rng.choice([[], ["data"], ["data"], ["data"], ["data", "wal"]])
                spec["volumeClaimTemplates"] = [{"metadata": {"name": each}, "spec": self._disk()} for each in names]
            case "DaemonSet":
                spec = {"selector": selector, "template": template, "updateStrategy": self.daemon_set_strategy()}
            case "ReplicationController":
                spec["selector"] = {"app": name}
            case "Job" | "CronJob":
                spec = self._job(template, replicas)
                if kind == "CronJob":
                    spec = {"schedule": "0 3 * * *", "jobTemplate": {"spec": spec}}
        if kind not in ("StatefulSet", "DaemonSet"):
            self._add_volume(template["spec"], name, 1 if kind == "Pod" else replicas, needed)
        if kind in ("Deployment", "StatefulSet") and self.chance(0.3):
            service = {"clusterIP": "None", "selector": {"app": name}, "ports": [{"port": 80}]}
            needed.append(self._object("v1", "Service", name, spec=service))
        if kind in ("Deployment", "StatefulSet") and self.chance(0.2):
            budget = self.rng.choice([{"maxUnavailable": 1}, {"minAvailable": 1}, {"minAvailable": "50%"}])
            needed.append(self._object("policy/v1", "PodDisruptionBudget", name, spec={"selector": selector, **budget}))
        workload = self._object(API_VERSIONS.get(kind, "apps/v1"), kind, name, spec=spec)
        workload["metadata"]["labels"] = {"app": name}
        return [*needed, workload]

    def deployment_strategy(self):
        if self.chance(0.45):
            return {}
        if self.chance(0.2):
            return {"type": "Recreate"}
        surge, unavailable = self.rng.choice([(1, 0), (1, 0), (0, 1), (1, 1), ("50%", 0), ("100%", 0), (2, "50%")])
        return {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}}

    def stateful_set_strategy(self, replicas):
        partition = {"type": "RollingUpdate", "rollingUpdate": {"partition": self.rng.randint(0, replicas)}}
        return self.rng.choices([{}, partition, {"type": "OnDelete"}], [8, 1, 1])[0]

    def daemon_set_strategy(self):
        updates = [{"maxUnavailable": 1}, {"maxUnavailable": "50%"}, {"maxSurge": 1, "maxUnavailable": 0}]
        return {"type": "RollingUpdate", "rollingUpdate": self.rng.choices(updates, [3, 1, 1])[0]}

    def resources(self, millicores):
        rng, rules = self.rng, self.namespace
        millicores = min(_MILLICORES, key=lambda each: abs(each - millicores))
        mebibytes = max(64, int(millicores * rng.choice([0.5, 1, 2, 2, 4, 6])) // 64 * 64)
        requests = {"cpu": f"{millicores}m", "memory": f"{mebibytes}Mi"}
        limits = {"cpu": f"{millicores * 2}m", "memory": f"{mebibytes * rng.choice([1, 2])}Mi"}
        shapes = {
            "requests": {"requests": requests},
            "memory_limit": {"requests": requests, "limits": {"memory": limits["memory"]}},
            "burstable": {"requests": requests, "limits": limits},
            "guaranteed": {"requests": requests, "limits": dict(requests)},
            "limits": {"limits": requests},
            "none": {},
        }
        if rules.needs_limits and not self.chance(self.mistakes):
            return shapes[weighted(rng, burstable=4, guaranteed=2, limits=1, none=3 * rules.has_defaults)]
        none = 4 if rules.has_defaults else 0 if rules.needs_requests and not self.chance(self.mistakes) else 1
        return shapes[weighted(rng, requests=4, memory_limit=3, burstable=3, guaranteed=2, limits=1, none=none)]

    def _object(self, api_version, kind, name, **fields):
        return m.manifest(api_version, kind, name, metadata={"namespace": self.namespace.name}, **fields)

    def _container(self, name, millicores, **fields):
        return {"name": name, "image": f"registry.example/{name}:1", "resources": self.resources(millicores), **fields}

    def _pod_spec(self, kind, name, millicores, needed):
        spec = {"containers": [self._container("app", millicores)], "nodeSelector": {CLUSTER_LABEL: self.cluster.name}}
        if self.chance(0.6):
            spec["containers"][0]["env"] = [{"name": "LOG_LEVEL", "value": "info"}]
        if self.chance(0.15):
            spec["containers"].append(self._container("metrics", 100))
        if self.chance(0.12):
            spec["initContainers"] = [self._container("setup", self.rng.choice([100, 100, millicores * 2]))]
        if self.chance(0.06):
            spec.setdefault("initContainers", []).append(self._container("logs", 100, restartPolicy="Always"))
        if self.chance(0.05):
            storage = self.rng.choice(["1Gi", "5Gi", "20Gi"])
            spec["containers"][0]["resources"].setdefault("requests", {})["ephemeral-storage"] = storage
        self._add_classes(spec, name, needed)
        self._add_security(spec, kind)
        if kind == "DaemonSet":
            spec["tolerations"] = self.rng.choice(
                [[], [{"operator": "Exists"}], [{"key": "pool", "operator": "Exists"}]]
            )
        else:
            self._choose_nodes(spec)
            self._spread(spec, kind, name)
        return spec

    def _add_classes(self, spec, name, needed):
        if self.chance(self.cluster.priority_share):
            spec["priorityClassName"] = weighted(self.rng, low=3, medium=3, high=4, patient=1)
        if self.cluster.runtime_class and self.chance(0.3):
            spec["runtimeClassName"] = self.cluster.runtime_class
        if self.chance(0.3):
            spec["serviceAccountName"] = self.rng.choice([name, "runner"])
            if spec["serviceAccountName"] == name:
                needed.append(self._object("v1", "ServiceAccount", name))
        if self.chance(self.mistakes / 3):
            spec[self.rng.choice(["priorityClassName", "runtimeClassName", "serviceAccountName"])] = "absent"

    def _add_security(self, spec, kind):
        level = "" if self.chance(self.mistakes * 2) else self.namespace.level
        containers = [*spec["containers"], *spec.get("initContainers", [])]
        if level == "restricted" or self.chance(0.2):
            spec["securityContext"] = {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
            for container in containers[: 1 if self.chance(self.mistakes) else None]:
                container["securityContext"] = dict(_RESTRICTED)
        elif level != "baseline" and self.chance(0.6 if kind == "DaemonSet" else 0.12):
            port = self.rng.choice([80, 443, 9100])
            match weighted(self.rng, port=3, network=2, path=2, privileged=1, capability=1):
                case "port":
                    containers[0]["ports"] = [{"containerPort": 8080, "hostPort": port}]
                case "network":
                    spec["hostNetwork"], containers[0]["ports"] = True, [{"containerPort": port}]
                case "path":
                    spec["volumes"] = [{"name": "logs", "hostPath": {"path": "/var/log"}}]
                case "privileged":
                    containers[0]["securityContext"] = {"privileged": True}
                case "capability":
                    containers[0]["securityContext"] = {"capabilities": {"add": ["NET_ADMIN"]}}

    def _choose_nodes(self, spec):
        pool = self.rng.choice(self.cluster.pools)
        if self.chance(0.5 if pool.taint else 0.15):
            if self.chance(0.8):
                spec["nodeSelector"][POOL_LABEL] = pool.name
            if pool.taint and not self.chance(self.mistakes):
                spec["tolerations"] = [{"key": "pool", "value": pool.name}]
            if pool.gpus:
                spec["containers"][0]["resources"].setdefault("limits", {})[m.GPU] = self.rng.choice(["1", "1", "2"])
        zones = self.rng.sample(self.cluster.zones, min(len(self.cluster.zones), self.rng.randint(1, 2)))
        term = {"matchExpressions": [{"key": ZONE, "operator": "In", "values": zones}]}
        if self.chance(0.06):
            required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
            spec["affinity"] = {"nodeAffinity": required}
        elif self.chance(0.06):
            preferred = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 50, "preference": term}]}
            spec["affinity"] = {"nodeAffinity": preferred}

    def _spread(self, spec, kind, name):
        selector = {"matchLabels": {"app": name}}
        term = {"labelSelector": selector, "topologyKey": self.rng.choice([HOST, HOST, HOST, ZONE])}
        match weighted(self.rng, none=60, apart=9, rather_apart=12, spread=10, rather_spread=6, beside=3):
            case "apart":
                rule = {"requiredDuringSchedulingIgnoredDuringExecution": [term]}
                spec.setdefault("affinity", {})["podAntiAffinity"] = rule
            case "rather_apart":
                rule = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "podAffinityTerm": term}]}
                spec.setdefault("affinity", {})["podAntiAffinity"] = rule
            case "spread" | "rather_spread" as how:
                constraint = {
                    "labelSelector": selector,
                    "topologyKey": self.rng.choice([HOST, ZONE, ZONE]),
                    "maxSkew": self.rng.choice([1, 1, 2]),
                    "whenUnsatisfiable": "DoNotSchedule" if how == "spread" else "ScheduleAnyway",
                }
                if kind == "Deployment" and self.chance(0.3):
                    constraint["matchLabelKeys"] = ["pod-template-hash"]
                spec["topologySpreadConstraints"] = [constraint]
            case "beside" if self.namespace.workloads:
                other = self.rng.choice(self.namespace.workloads)["metadata"]["name"]
                term["labelSelector"] = {"matchLabels": {"app": other}}
                rule = {"requiredDuringSchedulingIgnoredDuringExecution": [term]}
                spec.setdefault("affinity", {})["podAffinity"] = rule

    def _disk(self):
        size = self.rng.choice(["1Gi", "10Gi", "50Gi"])
        spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}}
        if self.chance(self.mistakes / 2):
            return spec | {"storageClassName": "absent"}
        return spec | ({"storageClassName": self.cluster.disk_class} if self.chance(0.5) else {})

    def _add_volume(self, spec, name, replicas, needed):
        match weighted(self.rng, none=80, claim=12, ephemeral=4, empty=4):
            case "claim":
                shared = {"accessModes": ["ReadWriteMany"], "storageClassName": "files"}
                claim = self._disk() | (shared if replicas > 1 else {})
                if not self.chance(self.mistakes):
                    needed.append(self._object("v1", "PersistentVolumeClaim", name, spec=claim))
                source = {"persistentVolumeClaim": {"claimName": name}}
            case "ephemeral":
                source = {"ephemeral": {"volumeClaimTemplate": {"spec": self._disk()}}}
            case "empty":
                source = {"emptyDir": {}}
            case _:
                return
        spec.setdefault("volumes", []).append({"name": "data", **source})
        spec["containers"][0]["volumeMounts"] = [{"name": "data", "mountPath": "/data"}]

    def _job(self, template, replicas):
        template["spec"]["restartPolicy"] = self.rng.choice(["Never", "OnFailure"])
        if self.chance(0.3):
            template["spec"]["activeDeadlineSeconds"] = 86_400
        completions = self.rng.choice([None, replicas, replicas * 3, max(1, replicas - 1)])
        return {"parallelism": replicas, "template": template} | ({"completions": completions} if completions else {})
