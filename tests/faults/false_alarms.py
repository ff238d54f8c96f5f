"""What a healthy cluster may hold that looks like an outage. It runs no scheduler, so no answer hides these."""

import itertools

from dashboard.demo import manifests as m
from dashboard.demo.workloads import pod_webhook, workload
from tests.support import kubelet

TEAMS = ("shop", "search")
BY_HAND = "by-hand"  # As a pod's scheduler, so that its binding is no answer from the default one.
# A pod that pulls an image shows that its node works, so those have their own.
POOL, PULLING = "pool-0", "pool-1"
GATES = [{"name": "example.com/queue"}]
DEDICATED = [{"key": "dedicated", "value": "batch", "effect": "NoSchedule"}]


def _nodes(name, taint=None, **fields):
    """More than the cluster's working nodes, so that counting them would close it."""
    taints = [{"key": taint, "effect": "NoSchedule"}] if taint else []
    return lambda api: [api.create(m.node(f"{name}-{number}", taints=taints, **fields)) for number in range(7)]


def _unanswered(name, teams=TEAMS, **fields):
    return lambda api: [api.create(m.pod(name, namespace=team, **fields)) for team in teams]


def _scheduler_error(name, message, teams=TEAMS, **fields):
    status = {"conditions": [m.condition("PodScheduled", False, "SchedulerError", message)]}

    def create(api):
        # Gated until it has its error, or it would be a pod without an answer for as long as that takes.
        gated = (m.pod(name, namespace=team, schedulingGates=GATES, **fields) | {"status": status} for team in teams)
        return [api.patch(api.create(pod), {"spec": {"schedulingGates": None}}) for pod in gated]

    return create


def _not_started(name, *events, node=POOL, teams=TEAMS, reason="ContainerCreating", **fields):
    def create(api):
        pods = (m.pod(name, namespace=team, node=node, schedulerName=BY_HAND, **fields) for team in teams)
        stored = [api.create(pod | {"status": kubelet.waiting(reason)}) for pod in pods]
        # In reverse, so that a failure is never there without the pull that followed it.
        return stored + [api.create(kubelet.event(pod, each)) for each in reversed(events) for pod in stored]

    return create


def _refused(name, teams=TEAMS, **pod_spec):
    pod_spec["schedulerName"] = BY_HAND
    return lambda api: [api.create(workload("ReplicaSet", name, namespace=team, pod_spec=pod_spec)) for team in teams]


SANDBOX = "FailedCreatePodSandBox"
FALSE_ALARMS = (
    _nodes("scale-up", "karpenter.sh/unregistered", ready=False),
    _nodes("scale-down", "ToBeDeletedByClusterAutoscaler", ready="Unknown"),
    _nodes("upgrade", unschedulable=True),
    _nodes("parked", "node.cloudprovider.kubernetes.io/shutdown", ready="Unknown"),
    _nodes("system", "CriticalAddonsOnly", ready="Unknown"),
    _refused("own-webhook", teams=["hooked"]),
    _refused("no-priority-class", priorityClassName="absent"),
    _unanswered("one-team", teams=TEAMS[:1]),
    _unanswered("gated", schedulingGates=GATES),
    _unanswered("other-scheduler", schedulerName="volcano"),
    _unanswered("device", resourceClaims=[{"name": "gpu", "resourceClaimName": "absent"}]),
    _unanswered("gang", labels={"scheduling.x-k8s.io/pod-group": "training"}),
    _scheduler_error("one-error", 'running Bind plugin "DefaultBinder": timed out', teams=TEAMS[:1]),
    _scheduler_error("bad-affinity", 'running PreScore plugin "NodeAffinity": Invalid value: "five"'),
    _scheduler_error("gpu-extender", 'Post "https://extender/filter": connection refused', requests={m.GPU: "1"}),
    _not_started("sysctl", SANDBOX, teams=TEAMS[:1]),
    _not_started("mount", "FailedMount"),
    _not_started("runtime", SANDBOX, runtimeClassName="gvisor"),
    _not_started("network", SANDBOX, annotations={"k8s.v1.cni.cncf.io/networks": "rdma"}),
    _not_started("image", node=PULLING, reason="ImagePullBackOff"),
    _not_started("large-image", SANDBOX, "Pulling", node=PULLING),
)


class FalseAlarms:
    """All of them stand all the time, and each in turn is removed and made again."""

    def __init__(self, plane):
        api = self._api = plane.api
        for name in (*TEAMS, "hooked"):
            api.create(m.namespace(name))
        for name in (POOL, PULLING):
            api.create(m.node(name, taints=DEDICATED))
        api.create(m.manifest("node.k8s.io/v1", "RuntimeClass", "gvisor", handler="runsc"))
        api.create(pod_webhook("own", namespaceSelector={"matchLabels": {"kubernetes.io/metadata.name": "hooked"}}))
        plane.start_controllers("replicaset")
        self._standing = {create: create(api) for create in FALSE_ALARMS}
        self._turns = itertools.cycle(FALSE_ALARMS)

    def renew_one(self):
        create = next(self._turns)
        for stored in self._standing[create]:
            self._api.delete(stored)
        self._standing[create] = create(self._api)
