"""Rows as polls leave them. Their figures and explanations come from the real rules."""

from datetime import timedelta
from functools import cache

import msgspec
from django.apps import apps
from django.utils import timezone
from msgspec import to_builtins

from scheduling import models
from scheduling.kinds.common.snapshot import Snapshot
from scheduling.polling.persist import pod_share
from scheduling.polling.pools import store_pools
from scheduling.rbac import access
from scheduling.rules import usage_fields
from scheduling.rules.queues import Quota
from scheduling.rules.usage import compute_usage
from scheduling.simulator.queries.gpu_models import count_gpus, stranded_by_model
from scheduling.simulator.queries.pending import explain_pending
from tests.fit import builders as build

AWKWARD = 'arn:aws:eks:eu-west-1:1:cluster/x &y=1+"é\\ '


@cache
def cluster_usage():
    """8 cpu, of which 1 is used and 4 are cordoned with 2 GPUs. A pod wants more than any node has."""
    nodes = [build.node("open", zone="a"), build.node("closed", gpus=2, cordoned=True)]
    pods = [build.pod("web", on="open", requests={"cpu": "1"}), build.pod("big", requests={"cpu": "6"})]
    return compute_usage(Snapshot({node.name: node for node in nodes}, {f"default/{pod.name}": pod for pod in pods}))


def add_cluster(name, state="ready", age=0, **fields):
    then = timezone.now() - timedelta(seconds=age)
    found = {
        **usage_fields.cluster_fields(cluster_usage()),
        **dict.fromkeys(("judged_at", "observed_at", "state_since", "claims_watched_since", "members_read_at"), then),
        "judged_state": state,
        "judged_reasons": [] if state == "ready" else ["1 of 2 nodes is not Ready."],
        "checks": [{"name": "Nodes", "state": state, "detail": "As counted."}],
        "stranded": to_builtins(stranded_by_model(count_gpus(cluster_usage()))),
        "access": to_builtins(access.judge([], [], "reader")),
    }
    return models.Cluster.objects.create(name=name, **found | fields)


def add_failed_cluster(name):
    then = timezone.now() - timedelta(hours=1)
    return add_cluster(name, "not_ready", failing_since=then, taint_due_since=then)


def add_member(hub, cluster, **fields):
    return hub.members.create(
        flavor="karmada", name=f"member-{cluster.pk}", cluster=cluster, condition="True", **fields
    )


def add_action(cluster, outcome="done", **fields):
    fields = {"kind": "delete_pod", "namespace": "default", "name": "db-9", "motive": "Its claim is gone."} | fields
    return models.Action.objects.create(category="action", cluster=cluster, target=cluster, outcome=outcome, **fields)


def add_reservation(cluster, name, phase="Available"):
    cpu = {"allocatable": 4000, "allocated": 1000, "reported": 1500, "remaining": 3000, "leaked": 500}
    return cluster.reservations.create(name=name, phase=phase, **{part: {"cpu": each} for part, each in cpu.items()})


def fill(cluster, hub):
    """At least one row in every list."""
    now = timezone.now()
    for node_usage in cluster_usage().nodes.values():
        shares = msgspec.to_builtins([pod_share(pod) for pod in node_usage.pods])
        cluster.nodes.create(**usage_fields.node_fields(node_usage), pods=shares, pod_count=len(shares))
    for group in explain_pending(cluster_usage()):
        names = ("key", "namespace", "name", "cause", "sentence", "count", "oldest")
        cluster.pending_groups.create(**{name: getattr(group, name) for name in names}, explanation=to_builtins(group))
    store_pools(cluster.pk, cluster_usage(), now.date())
    cluster.namespaces.create(name="default", pods=1, cpu=1000)
    add_reservation(cluster, "spare")
    quotas = to_builtins([Quota(flavor="h100", resource="cpu", quota=4000, used=1500, lendable=2500, available=2500)])
    cluster.queues.create(system="kueue", name="research", state="active", waiting=2, oldest=now, quotas=quotas)
    orphan = {"subject": "pod", "namespace": "default", "name": "db-0", "uid": "uid-0", "detail": "Its claim is gone."}
    cluster.findings.create(group="claims", kind="missing_claim", deletable=True, objections=[], **orphan)
    cluster.overrides.create(kind="silence", reason="Planned work.", actor="admin", expires_at=now + timedelta(hours=1))
    parts = {part: usage_fields.headline(getattr(cluster, part)) for part in ("allocatable", "used", "reserved")}
    cluster.samples.create(at=now, step=3600, pending_pods=1, **parts)
    cluster.incidents.create(state="not_ready", cause="No node is Ready.", began_at=now, noticed_at=now, ended_at=now)
    add_action(cluster, manifest={"kind": "Pod"})
    models.StateChange.record(cluster, "ready", "Every node is Ready.", now)
    channel, _ = models.Channel.objects.get_or_create(audience="alerts", position=1, scheme="slack")
    alert = cluster.alerts.create(kind="not_ready", title="Not ready", reason="No node is Ready.", incident="one")
    alert.deliveries.create(channel=channel, channel_name=channel.name)
    add_member(hub, cluster, taints=[{"key": "maintenance", "value": "", "effect": "NoSchedule"}])
    return cluster


def everything():
    """All that a request could change."""
    stored = [*apps.get_app_config("scheduling").get_models(), *apps.get_app_config("accounts").get_models()]
    return {model.__name__: list(model.objects.order_by("pk").values()) for model in stored}
