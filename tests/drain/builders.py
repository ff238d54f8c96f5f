"""Running workloads, budgets and volumes for the table tests of what-if."""

from unittest.mock import patch

from msgspec.structs import replace

from scheduling.kinds.common.pod_status import NotReady
from scheduling.kinds.common.podspec import LabelSelector, NodeSelector, NodeSelectorTerm, Requirement
from scheduling.kinds.controller import Controller
from scheduling.kinds.persistent_volume import Volume
from scheduling.kinds.persistent_volume_claim import Claim
from scheduling.kinds.pod import Owner
from scheduling.kinds.pod_disruption_budget import DisruptionBudget
from scheduling.simulator.queries.what_if import what_if
from scheduling.simulator.what_if import scenario
from scheduling.simulator.what_if.question import Question
from tests.fit import builders
from tests.fit.builders import HOST, pod

CONTROLLERS = {"ReplicaSet": "replica_sets", "StatefulSet": "stateful_sets", "Job": "jobs", "DaemonSet": "daemon_sets"}


def app(name, on, size="1", kind="ReplicaSet", unready=(), controller=None, namespace="default", fields=None, **spec):
    """A controller, and its pods NAME-0, NAME-1 and so on, on the nodes that `on` lists."""
    fields = {"owner": Owner(kind=kind, name=name)} | (fields or {})
    first = pod(name, "x", name, namespace=namespace, fields=fields, requests={"cpu": size}, **spec)
    pods = [replace(first, name=f"{name}-{index}", node=node) for index, node in enumerate(on.split())]
    pods = [replace(each, milestones=NotReady()) if index in unready else each for index, each in enumerate(pods)]
    own = {"replicas": len(pods), "ordered": kind == "StatefulSet"} | (controller or {})
    return [*pods, Controller(kind=kind, namespace=namespace, name=name, missing=0, **own)]


def budget(name="web", app=None, **fields):
    return DisruptionBudget(namespace="default", name=name, selector=LabelSelector({"app": app or name}), **fields)


def disk(name, key, value, mode="ReadWriteOnce"):
    """A bound claim, whose volume is reached from the nodes with one label."""
    affinity = NodeSelector((NodeSelectorTerm((Requirement(key, "In", (value,)),)),))
    claim = Claim(namespace="default", name=name, volume=name, bind_completed=True, access_modes=(mode,), size=2**30)
    return [claim, Volume(name=name, node_affinity=affinity, access_modes=(mode,), is_disk=True)]


def using(claim):
    return {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]}


def usage(*objects, **overrides):
    flat = [each for part in objects for each in (part if isinstance(part, list) else [part])]
    controllers = {kind: {} for kind in CONTROLLERS.values()}
    for each in flat:
        if isinstance(each, Controller) and each.kind in CONTROLLERS:
            controllers[CONTROLLERS[each.kind]][f"{each.namespace}/{each.name}"] = each
    others = (each for each in flat if not isinstance(each, Controller))
    return builders.cluster_usage(*others, **controllers | overrides)


def ask(objects, nodes="a", *, lose=False, surge=None, **overrides):
    """`nodes` are names, or a selector."""
    selector = nodes if "=" in nodes else f"{HOST} in ({nodes.replace(' ', ',')})"
    return what_if(usage(*objects, **overrides), Question(selector=selector, lose=lose, surge=surge))


def as_if_large():
    """Inside it, questions of any size take the shortcuts of large ones."""
    return patch.multiple(scenario, MAX_STEPWISE_PODS=0, MAX_SCORED=0)


def outcome(answer):
    """The verdict, each unplaced row as `name:pods:cause`, and each blocking budget's name."""
    rows = [f"{row.workload.partition('/')[2]}:{row.pods}:{row.cause}" for row in answer.unplaced]
    return answer.survives, " ".join(rows), " ".join(row.name for row in answer.blocked_by)
