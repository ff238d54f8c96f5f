"""Rows as a poll would store them. `text` ends every name and message that comes from outside."""

from datetime import timedelta

from django.utils import timezone
from msgspec import to_builtins

from scheduling.kinds.common.permissions import Role
from scheduling.kinds.member import TAINT_KEY
from scheduling.models import (
    Action,
    Channel,
    Cluster,
    Event,
    Finding,
    Member,
    NamespaceUsage,
    Node,
    Override,
    PendingGroup,
    Pool,
    Queue,
    Reservation,
    UsageSample,
)
from scheduling.rbac.access import judge
from scheduling.rbac.features import permissions_of
from scheduling.simulator import results
from scheduling.simulator.results import Cause, FunnelStep, LargestPod, NearMiss, Stranded, StrandedGpus, Suggestion

GI = 2**30


def amounts(cpu, memory_gi, gpus=0):
    return {"cpu": int(cpu * 1000), "memory": int(memory_gi * GI), "nvidia.com/gpu": gpus}


def full_access():
    allowed = [each for role in Role for each in permissions_of(role)]
    return to_builtins(judge([], allowed, "writer"))


def cluster(name, state="ready", *, text="", **fields):
    now = timezone.now()
    largest = LargestPod(node=f"node{text}", requests=amounts(4, 8), sentence=f"4 cpu on node{text}")
    cause = StrandedGpus(cause="no_cpu", label="No cpu left", gpus=2, nodes=("n",), sentence=f"2 GPUs{text}")
    stranded = Stranded(largest_by_cpu=largest, largest_by_memory=largest, stranded_gpus=2, causes=(cause,))
    reason = f"7 of 10 nodes are not Ready.{text}"
    defaults = {
        "server": f"https://127.0.0.1:6443{text}",
        "judged_state": state,
        "judged_reasons": [] if state == "ready" else [reason],
        "checks": [{"name": "Nodes", "state": state, "detail": reason}],
        "judged_at": now,
        "observed_at": now,
        "claims_watched_since": now,
        "members_read_at": now,
        "state_since": now - timedelta(minutes=5),
        "allocatable": amounts(160, 640, 8),
        "used": amounts(100, 300, 4),
        "reserved": amounts(10, 20),
        "free": amounts(40, 240, 4),
        "node_count": 10,
        "ready_node_count": 10,
        "pending_pods": 3,
        "stranded": to_builtins(stranded),
        "access": to_builtins(judge([], permissions_of(Role.READ_ONLY), f"u{text}")),
    }
    return Cluster.objects.create(name=name, **defaults | fields)


def member(hub, of, *, text="", **fields):
    taints = [{"key": f"dedicated{text}", "value": "gpu", "effect": "NoSchedule"}]
    taints += [{"key": TAINT_KEY, "value": "NotReady", "effect": "NoSchedule"}] * fields.get("tainted", False)
    fields = {"taints": taints, "linked_by": "name", "condition": f"True{text}", **fields}
    return Member.objects.create(hub=hub, cluster=of, flavor="karmada", name=of.name, **fields)


def node(of, index, text=""):
    share = index * 37 % 100
    return Node(
        cluster=of,
        name=f"node-{index}{text}",
        ready=index % 23 != 5,
        cordoned=index % 31 == 7,
        zone=f"zone-{index % 3}{text}",
        pool=f"pool-{index % 2}{text}",
        conditions={f"Ready{text}": f"True{text}"},
        taints=[f"dedicated{text}:NoSchedule"],
        allocatable=amounts(16, 64),
        used=amounts(3.25, 5) | {f"example.com/disk{text}": 1},
        reserved=amounts(2, 2),
        free=amounts(12.75, 59),
        cpu_percent=share,
        memory_percent=100 - share,
        pod_count=2,
        pods=[
            {"namespace": f"shop{text}", "name": f"web{text}", "requests": amounts(0.25, 1.5)},
            {"namespace": "shop", "name": "job", "requests": amounts(1, 1.5), "reservation": f"held-0{text}"},
        ],
    )


def pool(of, index, text=""):
    return Pool(
        cluster=of,
        name=f"pool-{index}{text}",
        selector=f"pool=pool-{index}{text}",
        node_count=5,
        allocatable=amounts(80, 320),
        used=amounts(60, 100),
        free=amounts(20, 220),
        headroom_percent=25,
        scarcest="cpu",
        days_until_full=40,
        trend="At the last weeks' trend, it runs out of cpu in about 40 days.",
    )


def queue(of, index, text=""):
    quota = {"flavor": f"h100{text}", "resource": f"nvidia.com/gpu{text}", "quota": 8, "used": 10, "borrowed": 2}
    return Queue(
        cluster=of,
        system="kueue",
        name=f"queue-{index}{text}",
        cohort=f"research{text}",
        state="stopped",
        problem=f"It is stopped.{text}",
        waiting=3,
        inadmissible=1,
        oldest=timezone.now() - timedelta(hours=1),
        quotas=[quota | {"lendable": 0, "available": 0}],
    )


def reservation(of, index, text=""):
    return Reservation(
        cluster=of,
        name=f"held-{index}{text}",
        uid=f"uid-{index}",
        phase="Available",
        node=f"node-{index}{text}",
        allocatable=amounts(3, 3.5) | {f"example.com/disk{text}": 1},
        allocated=amounts(1, 1.5),
        reported=amounts(2, 1.5),
        remaining=amounts(2, 2),
        leaked=amounts(1, 0),
        owners=[f"shop/job{text}"],
        reported_owners=[f"shop/job{text}", "shop/gone"],
        expires_at=timezone.now() + timedelta(hours=3),
    )


def finding(of, index, text=""):
    return Finding(
        cluster=of,
        group="persistentvolumeclaims",
        kind="missing_claim",
        subject="pod",
        namespace=f"shop{text}",
        name=f"db-{index}{text}",
        uid=f"pod-uid-{index}",
        detail=f"The claim data-db-{index} does not exist.{text}",
        deletable=True,
        objections=[],
    )


def pending_group(of, index, text=""):
    shared = {
        "key": f"key-{index}",
        "namespace": f"shop{text}",
        "name": f"Deployment/web-{index}{text}",
        "cause": Cause.RESOURCES,
        "sentence": f"No node has 20 cpu free.{text}",
        "count": 3,
        "oldest": timezone.now() - timedelta(minutes=9),
    }
    why = results.PendingGroup(
        **shared,
        pods=(f"web-a{text}",),
        requests=amounts(20, 1),
        scheduler_message=f"0/10 nodes are available.{text}",
        node_count=10,
        funnel=(FunnelStep(filter=Cause.RESOURCES, label="Not enough room", removed=10, left=0),),
        nearest=(NearMiss(node=f"node-0{text}", obstacles=(f"lacks 300m cpu{text}",), sentence=""),),
        suggestion=Suggestion(sentence=f"With 12 cpu it would fit.{text}", node_count=1, nodes=()),
        unknown=(f"Not modelled.{text}",),
    )
    return PendingGroup(cluster=of, workload=why.name, explanation=to_builtins(why), **shared)


def action(of, *, text="", **fields):
    defaults = {
        "category": "action",
        "kind": "delete_pod",
        "outcome": "done",
        "namespace": f"shop{text}",
        "name": f"db-0{text}",
        "summary": f"Deleted the pod shop/db-0.{text}",
        "reason": f"Its claim is missing.{text}",
        "motive": f"Orphan.{text}",
        "manifest": {"kind": "Pod", "metadata": {"name": f"db-0{text}"}},
    }
    return Action.objects.create(cluster=of, target=of, **defaults | fields)


def override(of, kind="silence", *, text="", **fields):
    expires_at = timezone.now() + timedelta(hours=1)
    defaults = {"reason": f"Maintenance{text}", "actor": "operator", "expires_at": expires_at}
    return Override.objects.create(cluster=of, kind=kind, **defaults | fields)


def alert(of, text=""):
    channel, _ = Channel.objects.get_or_create(audience="alerts", position=1, scheme="slack")
    row = of.alerts.create(
        kind="not_ready", title=f"Not ready: {of}", reason=f"No node is Ready.{text}", incident="one"
    )
    row.deliveries.create(channel=channel, channel_name=channel.name)


def samples(of, minutes_ago, step=60):
    now = timezone.now()
    UsageSample.objects.bulk_create(
        UsageSample(
            cluster=of,
            at=now - timedelta(minutes=minutes),
            step=step,
            pending_pods=minutes % 7,
            allocatable={"cpu": 160_000, "memory": 640 * GI, "gpus": 8},
            used={"cpu": 90_000 + minutes % 17 * 1000, "memory": 300 * GI, "gpus": 4},
            reserved={"cpu": 10_000, "memory": 20 * GI, "gpus": 0},
        )
        for minutes in minutes_ago
    )


def fill(of, rows, text=""):
    """So many rows of each kind."""
    for build in (node, pool, queue, reservation, finding, pending_group):
        built = [build(of, index, text) for index in range(rows)]
        type(built[0]).objects.bulk_create(built)
    NamespaceUsage.objects.bulk_create(
        NamespaceUsage(cluster=of, name=f"team-{index}{text}", pods=4, cpu=1500, memory=GI) for index in range(rows)
    )
    now = timezone.now()
    Event.objects.bulk_create(
        Event(
            cluster=of, category="state", kind=state, summary="Changed.", reason=text, at=now - timedelta(hours=index)
        )
        for index in range(rows)
        for state in [("ready", "degraded", "ready", "not_ready", "unknown")[index % 5]]
    )
    samples(of, range(min(rows, 60)))
    action(of, text=text)
    override(of, text=text)
    alert(of, text)
    began = now - timedelta(minutes=9)
    of.incidents.create(state="not_ready", cause=f"No node is Ready.{text}", began_at=began, noticed_at=began)
    of.gate_changes.create(at=began, accepting_work=False)


def fleet(clusters=1, rows=1, text="", prefix="member"):
    """A hub and its members. Returns the first member."""
    hub = cluster(f"{prefix}-hub{text}", text=text, detected=["karmada"])
    members = [
        cluster(f"{prefix}-{index}{text}", ("degraded", "not_ready", "ready")[min(index, 2)], text=text)
        for index in range(clusters)
    ]
    for each in members:
        member(hub, each, text=text)
        fill(each, rows, text)
    return members[0]
