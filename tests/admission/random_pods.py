"""Seeded namespaces and pods that sit on the edges of admission's rules."""

import random

from dashboard.demo import manifests as make

ENFORCE = "pod-security.kubernetes.io/enforce"
# Each rises, so that a sorted sample is a valid minimum, request, limit and maximum.
STEPS = {
    "cpu": ["50m", "100m", "0.25", "500m", "1", "1500m", "2"],
    "memory": ["32Mi", "64Mi", "100M", "256Mi", "1G", "1Gi"],
    "ephemeral-storage": ["1Gi", "2Gi", "3Gi", "4Gi"],
}
CLASSES = [
    make.manifest("scheduling.k8s.io/v1", "PriorityClass", "usual", value=10, globalDefault=True),
    make.manifest("scheduling.k8s.io/v1", "PriorityClass", "patient", value=500, preemptionPolicy="Never"),
    make.manifest("node.k8s.io/v1", "RuntimeClass", "plain", handler="runc"),
    make.manifest(
        "node.k8s.io/v1",
        "RuntimeClass",
        "sandbox",
        handler="kata",
        overhead={"podFixed": {"cpu": "250m", "memory": "120Mi"}},
        scheduling={"nodeSelector": {"pool": "metal"}, "tolerations": [{"key": "metal", "operator": "Exists"}]},
    ),
]
SCOPES = [
    *({"scopes": [name]} for name in ("Terminating", "NotTerminating", "NotBestEffort", "CrossNamespacePodAffinity")),
    *(
        {
            "scopeSelector": {
                "matchExpressions": [{"scopeName": "PriorityClass", "operator": operator, "values": values}]
            }
        }
        for operator, values in (("In", ["usual"]), ("NotIn", ["usual"]), ("Exists", []), ("DoesNotExist", []))
    ),
]
HARD = {
    **dict.fromkeys(("cpu", "requests.cpu", "limits.cpu"), ("2", "3500m", "12")),
    **dict.fromkeys(("memory", "requests.memory", "limits.memory"), ("1Gi", "3G", "8Gi")),
    "pods": ("3", "6"),
}
UNSCOPED_HARD = {
    **dict.fromkeys(("requests.ephemeral-storage", "limits.ephemeral-storage"), ("3Gi", "9Gi")),
    **dict.fromkeys(("count/pods", f"requests.{make.GPU}"), ("1", "4")),
}
HARDENED = {
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "runAsNonRoot": True,
    "seccompProfile": {"type": "RuntimeDefault"},
}
IN_ANY_CONTEXT = [
    *({"runAsNonRoot": value} for value in (None, False, True)),
    *({"runAsUser": value} for value in (0, 1000)),
    *({"seccompProfile": value} for value in (None, {"type": "Unconfined"}, {"type": "RuntimeDefault"})),
    *({"seLinuxOptions": {"type": value}} for value in ("container_t", "container_engine_t", "spc_t")),
    {"seLinuxOptions": {"role": "sysadm_r"}},
]
IN_CONTAINER_CONTEXT = [
    {"allowPrivilegeEscalation": None},
    {"allowPrivilegeEscalation": True, "privileged": True},
    *({"capabilities": {"drop": ["ALL"], "add": [name]}} for name in ("NET_BIND_SERVICE", "CHOWN", "NET_ADMIN")),
    {"capabilities": {"drop": ["all"]}},
]
SYSCTLS = ["kernel.shm_rmid_forced", "kernel.msgmax", "net.ipv4.ip_local_reserved_ports", "net.ipv4.tcp_rmem"]
IN_CONTAINER = [
    {"ports": [{"containerPort": 80, "hostPort": 80}]},
    {"livenessProbe": {"tcpSocket": {"port": 80, "host": "db"}}},
    {"lifecycle": {"preStop": {"httpGet": {"port": 80, "host": "db"}}}},
]
IN_POD = [
    *({name: True} for name in ("hostNetwork", "hostPID", "hostIPC")),
    *(
        {"volumes": [{"name": "v", **source}]}
        for source in (
            {},
            {"hostPath": {"path": "/"}},
            {"nfs": {"server": "s", "path": "/"}},
            {"configMap": {"name": "c"}},
        )
    ),
]
ANNOTATIONS = [
    *({"container.apparmor.security.beta.kubernetes.io/c0": value} for value in ("unconfined", "runtime/default")),
]
ELSEWHERE = {"topologyKey": "zone", "labelSelector": {}, "namespaceSelector": {}}


class RandomAdmission(random.Random):
    def __init__(self, seed, minor):
        super().__init__(seed)
        self.minor = minor

    def chance(self, share):
        return self.random() < share

    def rising(self, resource, count):
        steps = STEPS[resource]
        return [steps[index] for index in sorted(self.choices(range(len(steps)), k=count))]

    def some_resources(self):
        return [
            name for name, share in (("cpu", 0.85), ("memory", 0.7), ("ephemeral-storage", 0.15)) if self.chance(share)
        ]

    def security_labels(self):
        version = self.choice([None, "latest", "v1.7", "v1.18", "v1.21", "v1.24", "v1.28", "v1.31", "v1.33", "v1.99"])
        return {ENFORCE: self.choice(["baseline", "restricted"])} | ({f"{ENFORCE}-version": version} if version else {})

    def limit_range(self, namespace):
        container, pod = {"type": "Container"}, {"type": "Pod"}
        for name in self.some_resources():
            for key, value in zip(("min", "defaultRequest", "default", "max"), self.rising(name, 4), strict=True):
                if self.chance(0.6 if "default" in key else 0.25):
                    container.setdefault(key, {})[name] = value
            if self.chance(0.2) and not {"min", "max"} <= container.keys():
                self.choice([container, pod]).setdefault("maxLimitRequestRatio", {})[name] = self.choice(["2", "2.5"])
            elif self.chance(0.3):
                pod.setdefault(self.choice(["min", "max"]), {})[name] = self.choice(STEPS[name])
        spec = {"limits": [container, pod]}
        return make.manifest("v1", "LimitRange", "range", metadata={"namespace": namespace}, spec=spec)

    def quota(self, name, namespace):
        scope = self.choice(SCOPES) if self.chance(0.5) else {}
        options = HARD if scope else HARD | UNSCOPED_HARD
        spec = scope | {"hard": {key: self.choice(options[key]) for key in self.sample(sorted(options), 2)}}
        if self.chance(0.1):
            spec = {"scopes": ["BestEffort"], "hard": {"pods": "2"}}
        return make.manifest("v1", "ResourceQuota", name, metadata={"namespace": namespace}, spec=spec)

    def resources(self):
        requests, limits = {}, {}
        for name in self.some_resources() if self.chance(0.85) else ():
            request, limit = self.rising(name, 2)
            requests |= {name: "0" if self.chance(0.03) else request} if self.chance(0.8) else {}
            limits |= {name: limit} if self.chance(0.75) else {}
        return {"requests": requests, "limits": limits | ({make.GPU: "1"} if self.chance(0.08) else {})}

    def sized_pod(self, name, namespace):
        def containers(prefix, count):
            return [make.container(f"{prefix}{index}") | {"resources": self.resources()} for index in range(count)]

        spec = {
            "containers": containers("c", self.choice([1, 1, 2])),
            "initContainers": containers("i", self.choice([0, 0, 0, 1, 2])),
        }
        for each in spec["initContainers"]:
            each |= {"restartPolicy": "Always"} if self.chance(0.5) else {}
        preferred = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "podAffinityTerm": ELSEWHERE}]}
        options = {
            "priorityClassName": (0.3, ["patient", "patient", "usual", "system-node-critical", "missing"]),
            "priority": (0.04, [0, 10]),
            "preemptionPolicy": (0.04, ["Never", "PreemptLowerPriority"]),
            "runtimeClassName": (0.25, ["sandbox", "sandbox", "sandbox", "plain", "missing"]),
            "overhead": (0.03, [{"cpu": "0.25", "memory": "120Mi"}]),
            "nodeSelector": (0.15, [{"pool": "metal"}, {"pool": "other"}, {"disk": "ssd"}]),
            self.choice(["serviceAccountName", "serviceAccount"]): (0.1, ["robot", "robot", "default", "missing"]),
            "activeDeadlineSeconds": (0.3, [60]),
            "affinity": (0.2, [{"podAntiAffinity": preferred}]),
        }
        spec |= {key: self.choice(values) for key, (share, values) in options.items() if self.chance(share)}
        if self.minor >= 34 and self.chance(0.1):
            spec["containers"], spec["initContainers"] = (
                [make.container("c0", self.choice([{}, {"cpu": "100m"}])), make.container("c1")],
                [],
            )
            spec["resources"] = self.choice(
                [{"limits": {"cpu": "1"}}, {"requests": {"cpu": "500m", "memory": "256Mi"}}]
            )
        return make.pod(name, namespace=namespace, **spec)

    def secured_pod(self, name, namespace):
        """One that meets the restricted level, with up to two changes."""
        first, second = (make.container(each, securityContext=dict(HARDENED)) for each in ("c0", "i0"))
        spec = {"containers": [first], "initContainers": [second], "securityContext": {}}
        profiles = [
            {"appArmorProfile": {"type": each}} for each in ("Unconfined", "RuntimeDefault") if self.minor >= 30
        ]
        sysctls = [{"sysctls": [{"name": each, "value": "1"}]} for each in SYSCTLS]
        annotations = {}
        for _ in range(self.choice([0, 1, 1, 1, 2, 2])):
            container = self.choice([first, second])
            target, changes = self.choice(
                [
                    (container["securityContext"], IN_ANY_CONTEXT + IN_CONTAINER_CONTEXT + profiles),
                    (container["securityContext"], IN_ANY_CONTEXT + IN_CONTAINER_CONTEXT),
                    (spec["securityContext"], IN_ANY_CONTEXT + profiles + sysctls),
                    (first, IN_CONTAINER),
                    (spec, IN_POD),
                    (annotations, ANNOTATIONS),
                ]
            )
            target |= self.choice(changes)
        if self.chance(0.06):
            spec = {
                "containers": [make.container("c0", securityContext={"runAsNonRoot": True})],
                "os": {"name": "windows"},
            }
        elif self.minor >= 33 and self.chance(0.06):
            first["securityContext"] |= self.choice([{"procMount": "Unmasked"}, {"runAsNonRoot": None}])
            spec["hostUsers"] = False
        return make.pod(name, namespace=namespace, annotations=annotations, **spec)
