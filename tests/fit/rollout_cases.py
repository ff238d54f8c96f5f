"""Updates of a running workload. The table tests and a real control plane both go through them."""

from dataclasses import dataclass

from tests.fit.builders import ZONE, apart, cpu, node, port, term
from tests.fit.deployed import quota, rolling, workload

NODES = [node(name, zone=name) for name in "abc"]  # Of 4 cpu each.
BIG, SMALL, HUGE = cpu("3"), cpu("1"), cpu("5")
ZONES = apart(term(ZONE))
RECREATE = {"strategy": {"type": "Recreate"}}
ON_DELETE = {"updateStrategy": {"type": "OnDelete"}}
PARALLEL = {"podManagementPolicy": "Parallel"}
OTHER_SELECTOR = {"labels": {"app": "web", "tier": "front"}}
# Every field here gets a default or another spelling from the API server.
DEFAULTED = {
    "containers": [
        {
            "name": "app",
            "ports": [{"containerPort": 80}],
            "env": [
                {"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
                {"name": "EMPTY", "value": ""},
                {"name": "ESCAPED", "value": "<é> & \n"},
            ],
            "resources": {"requests": {"cpu": 0.1, "memory": "1024Mi"}, "limits": {"memory": "1.1Gi"}},
            "readinessProbe": {"httpGet": {"port": 80}, "initialDelaySeconds": 0},
            "livenessProbe": {"grpc": {"port": 81}},
            "volumeMounts": [{"name": "settings", "mountPath": "/etc/app", "readOnly": False}],
        }
    ],
    "initContainers": [{"name": "setup", "image": "setup", "args": []}],
    "serviceAccountName": "default",
    "hostNetwork": False,
    "volumes": [
        {"name": "settings", "configMap": {"name": "settings"}},
        {"name": "logs", "hostPath": {"path": "/var/log"}},
        {"name": "scratch", "emptyDir": {"sizeLimit": "0.5Gi"}},
        {"name": "token", "projected": {"sources": [{"serviceAccountToken": {"path": "token"}}]}},
    ],
}


@dataclass
class Update:
    before: dict
    after: dict
    fits: bool | None
    replicas: int
    words: str = ""  # In its reasons or notes.
    quota: dict | None = None
    old_pods_count: bool = False


def bump(kind="Deployment", replicas=3, to=None, *, spec=None, changes=None, **pod_spec):
    """A workload, and the same with a new image."""
    after = workload(kind, replicas if to is None else to, image="app:2", spec=spec, **pod_spec | (changes or {}))
    return workload(kind, replicas, spec=spec, **pod_spec), after


def partition(number):
    return {"updateStrategy": {"rollingUpdate": {"partition": number}}}


UPDATES = {
    "a new image, with room for the surge": Update(*bump(**SMALL), True, 3, "replace those by RollingUpdate"),
    "a quarter of 3 rounds down to none unavailable": Update(*bump(**BIG), False, 0, "maxSurge 1 and maxUnavailable 0"),
    "a quarter of 6 rounds down to one": Update(*bump(replicas=6, **cpu("2")), True, 6),
    "one unavailable": Update(*bump(spec=rolling(0, 1), **BIG), True, 3),
    "shares that both round to zero allow one": Update(*bump(spec=rolling("0%", "10%"), **BIG), True, 3),
    "Recreate": Update(*bump(spec=RECREATE, **BIG), True, 3),
    "new pods that fit no node": Update(*bump(spec=rolling(1, 1), changes=HUGE, **BIG), False, 0, "would hang"),
    "larger pods, of which only some fit": Update(
        *bump(replicas=4, spec=rolling(0, 2), changes=BIG, **SMALL), False, 3, "less than 3 cpu"
    ),
    "anti-affinity to its own old pods": Update(*bump(**ZONES), False, 0, "shares its topology.kubernetes.io/zone"),
    "anti-affinity within a revision": Update(
        *bump(**apart(term(ZONE, matchLabelKeys=["pod-template-hash"]))), True, 3
    ),
    "the host ports of its own old pods": Update(*bump(**port()), False, 0, "host port"),
    "no quota for the surge": Update(*bump(**SMALL), False, 0, "ResourceQuota team", quota(pods="3")),
    "quota for the surge": Update(*bump(**SMALL), True, 3, quota=quota(pods="4")),
    "a full quota with one unavailable": Update(*bump(spec=rolling(1, 1), **SMALL), True, 3, quota=quota(pods="3")),
    "the same file again": Update(workload(**BIG), workload(**BIG), True, 3, "keeps its pods"),
    "the same file, which the server has defaulted": Update(
        *[workload(**DEFAULTED, **ZONES)] * 2, True, 3, "keeps its"
    ),
    "scaling up": Update(workload(replicas=2, **BIG), workload(replicas=4, **BIG), False, 3, "less than 3 cpu"),
    "scaling down makes room for the surge": Update(*bump(to=2, **BIG), True, 2),
    "the old ReplicaSet grows first, and takes the room": Update(
        *bump(replicas=2, to=3, **BIG), False, 0, "would hang"
    ),
    "old pods that are pending go first": Update(*bump(changes=SMALL, **HUGE), True, 3),
    "paused": Update(
        workload(**BIG), workload(image="app:2", spec={"paused": True}, **HUGE), None, 3, "paused", old_pods_count=True
    ),
    "another selector": Update(*bump(changes=OTHER_SELECTOR), False, 0, "its selector cannot be changed"),
    "a StatefulSet frees each pod's place first": Update(*bump("StatefulSet", **BIG, **ZONES), True, 3),
    "a StatefulSet stops at its last pod": Update(*bump("StatefulSet", changes=HUGE), False, 0, "until web-2 runs"),
    "a partition": Update(
        *bump("StatefulSet", spec=partition(2), changes=HUGE), False, 2, "partition", old_pods_count=True
    ),
    "OnDelete": Update(*bump("StatefulSet", spec=ON_DELETE, changes=HUGE), True, 3, "OnDelete", old_pods_count=True),
    "a StatefulSet adds pods before it replaces any": Update(*bump("StatefulSet", to=4, **BIG), False, 0, "web-3"),
    "OrderedReady does not replace a pending pod": Update(
        *bump("StatefulSet", changes=SMALL, **HUGE), False, 0, "web-0"
    ),
    "Parallel does": Update(*bump("StatefulSet", spec=PARALLEL, changes=SMALL, **HUGE), True, 3),
    "another pod management policy": Update(
        workload("StatefulSet"), workload("StatefulSet", image="app:2", spec=PARALLEL), False, 0, "podManagementPolicy"
    ),
    "a DaemonSet frees each node first": Update(*bump("DaemonSet", **port()), True, 3),
    "a DaemonSet that surges": Update(
        *bump("DaemonSet", spec=rolling(1, 0, "updateStrategy"), **port()), False, 0, "with maxSurge 1"
    ),
    "a DaemonSet that surges with room": Update(*bump("DaemonSet", spec=rolling(1, 0, "updateStrategy")), True, 3),
    "a DaemonSet with OnDelete": Update(*bump("DaemonSet", spec=ON_DELETE, changes=HUGE), True, 3, old_pods_count=True),
    "the same Job again": Update(workload("Job", **BIG), workload("Job", **BIG), True, 3, "keeps its pods"),
    "a Job with another image": Update(*bump("Job"), False, 0, "its pod template cannot be changed"),
    "a ReplicaSet keeps its pods": Update(*bump("ReplicaSet", changes=HUGE), True, 3, old_pods_count=True),
}
