from datetime import datetime, timedelta

import pytest
from django.utils import timezone

from scheduling.models import Cluster, Worker
from tests.api import rows
from tests.api.client import in_hours
from tests.pages.seed import full_access

AGED = ["clusters/", "nodes/", "pools/", "namespaces/", "reservations/", "findings/", "pending/", "queues/"]


def change(cluster, **fields):
    Cluster.objects.filter(pk=cluster.pk).update(**fields)


def stale_lists(api):
    return [path for path in AGED if api.rows(path, cluster="east")[0]["stale"]]


def test_a_cluster_names_its_hub(viewer, east):
    east.memberships.update(tainted=True)
    shown = {row["name"]: (row["hub"], row["tainted"]) for row in viewer.rows("clusters/")}
    assert shown == {"east": ("hub", True), "hub": (None, False)}


def test_old_data_keeps_its_figures_and_never_looks_ready(viewer, east):
    assert stale_lists(viewer) == []
    then = timezone.now() - timedelta(minutes=5)
    change(east, judged_at=then, observed_at=then)
    shown = viewer.get(f"clusters/{east.pk}/")
    assert (shown["state"], shown["accepting_work"], shown["used"]["cpu"]) == ("unknown", None, 1000)
    assert stale_lists(viewer) == AGED
    assert {datetime.fromisoformat(viewer.rows(path)[0]["observed_at"]) for path in AGED} == {then}


@pytest.mark.parametrize(("kind", "path"), [("reservations", "reservations/"), ("claims", "findings/")])
def test_rows_of_a_kind_that_cannot_be_read_are_stale(viewer, east, kind, path):
    change(east, unread={kind: "Forbidden."})
    assert stale_lists(viewer) == [path]


def test_countdowns(viewer, east):
    now = timezone.now()
    change(east, judged_state="not_ready", failing_since=now)
    shown = viewer.get(f"clusters/{east.pk}/")
    assert (datetime.fromisoformat(shown["taint_due_at"]) - now, shown["taint_lifts_at"]) == (
        timedelta(minutes=3),
        None,
    )
    change(east, judged_state="ready", failing_since=None, taint_due_since=now, recovering_since=now)
    shown = viewer.get(f"clusters/{east.pk}/")
    assert (datetime.fromisoformat(shown["taint_lifts_at"]) - now, shown["taint_due_at"]) == (
        timedelta(minutes=2),
        None,
    )


def test_a_clusters_checks_access_and_stranded_capacity(viewer, east):
    assert viewer.get(f"clusters/{east.pk}/checks/")["checks"] == east.checks
    assert "kubectl create clusterrole" in viewer.get(f"clusters/{east.pk}/access/")["features"][0]["grant"]
    stranded = viewer.get(f"clusters/{east.pk}/stranded/")
    assert (stranded["stranded_gpus"], stranded["largest_by_cpu"]["requests"]["cpu"]) == (2, 3000)


def test_a_cluster_that_was_never_read(viewer):
    path = f"clusters/{Cluster.objects.create(name='new').pk}/"
    assert viewer.get(path)["reasons"] == ["It has not been read yet."]
    assert viewer.get(f"{path}access/")["reachable"] is False
    assert viewer.get(f"{path}stranded/")["largest_by_cpu"] is None


def test_usage_is_thinned_for_long_spans(viewer):
    cluster = rows.add_cluster("east")
    for pods, (hours, step) in enumerate([(-100, 4 * 3600), (-5, 600), (-0.5, 60)]):
        cluster.samples.create(at=in_hours(hours), step=step, pending_pods=pods, allocatable={}, used={}, reserved={})
    path = f"clusters/{cluster.pk}/usage/"
    shown = {span: [row["pending_pods"] for row in viewer.rows(path, span=span)] for span in ("hour", "day", "month")}
    assert shown == {"hour": [2], "day": [1, 2], "month": [0, 1, 2]}
    assert viewer.refused("GET", path, span="decade") == {"span"}


def test_a_nodes_pods_add_up_to_its_usage(viewer, east):
    (listed,) = viewer.rows("nodes/", name="open")
    node = viewer.get(f"nodes/{listed['id']}/")
    assert [(pod["name"], pod["requests"]["cpu"]) for pod in node["pods"]] == [("web", node["used"]["cpu"])]


def test_an_action_comes_with_its_manifest_under_its_id_in_the_history(viewer, east):
    (event,) = viewer.rows("history/", category="action")
    assert viewer.get(f"actions/{event['id']}/")["manifest"] == {"kind": "Pod"}


def test_a_finding_says_what_will_happen_and_when(operator, east):
    def plan():
        return operator.rows("findings/")[0]["plan"]

    assert ("observe mode" in plan()["sentence"], plan()["at"]) == (True, None)
    assert plan()["advice"].startswith("Create the claim")
    change(east, cleanup_mode="enforce", access=full_access())
    assert datetime.fromisoformat(plan()["at"]) == east.findings.get().since + timedelta(seconds=300)
    protection = {"kind": "protect", "namespace": "default", "reason": "Restoring.", "expires_at": in_hours(1)}
    operator.create("overrides/", {"cluster": "east", **protection})
    assert ("operator protected it" in plan()["sentence"], plan()["at"]) == (True, None)


def test_a_pending_group_has_its_whole_explanation(viewer, east):
    (group,) = viewer.rows("pending/", cause="resources")
    assert (group["pods"], group["scheduler_message"]) == (["big"], "0/2 nodes are available.")
    assert [(step["filter"], step["left"]) for step in group["funnel"]] == [("cordon", 1), ("resources", 0)]
    assert group["nearest"][0]["obstacles"] == ["lacks 3 cpu"]
    assert group["suggestion"]["nodes"] == ["open"]


def test_fleet_totals_count_each_cluster_once_and_old_data_never_as_free(viewer, east):
    rows.add_failed_cluster("failed")
    rows.add_cluster("unpolled", age=3600)
    rows.add_cluster("judged by its hub", "not_ready", observed_at=in_hours(-1))
    rows.fill(rows.add_cluster("east again", duplicate_of=east), east)
    rows.add_cluster("gone", age=3600, has_context=False)
    Worker.objects.create(name="live", expires_at=in_hours(1), problems=["A file is unreadable."])
    Worker.objects.create(name="dead", expires_at=in_hours(-1), problems=["Old news."])

    fleet = viewer.get("fleet/")
    assert fleet["states"] == {"not_ready": 2, "unknown": 1, "degraded": 0, "ready": 2}
    assert [fleet[name] for name in ("clusters", "refusing_work", "unseen", "findings")] == [5, 1, 2, 1]
    assert (fleet["allocatable"]["cpu"], fleet["free"]["cpu"]) == (5 * 8000, 3 * 3000)
    assert (fleet["workers"], fleet["problems"]) == (1, ["A file is unreadable."])
    (cause,) = fleet["stranded"]["causes"]
    assert (cause["cause"], cause["gpus"], cause["clusters"]) == ("cordoned", 6, ["east", "failed", "hub"])


def test_the_fleets_largest_pod_is_in_a_cluster_that_takes_work(viewer):
    for cluster, cpu in [(rows.add_cluster("a"), 1), (rows.add_cluster("b"), 2), (rows.add_failed_cluster("c"), 3)]:
        change(cluster, stranded={"largest_by_cpu": {"node": "n", "requests": {"cpu": cpu}, "sentence": "Some"}})
    largest = viewer.get("fleet/")["stranded"]
    assert (largest["largest_by_cpu"]["cluster"], largest["largest_by_gpus"]) == ("b", None)


def test_reservation_totals_count_what_is_held(viewer, east):
    rows.add_reservation(east, "over", "Failed")
    rows.add_reservation(rows.add_cluster("west"), "spare")
    cpu = {"reserved": 4000, "allocated": 1000, "idle": 3000, "leaked": 500}
    totals = {part: {"cpu": amount} for part, amount in cpu.items()}
    assert viewer.get("reservations/totals/", cluster="east") == {"count": 2, **totals}
    assert viewer.get("reservations/totals/")["idle"] == {"cpu": 6000}


def test_pending_by_stage_and_a_right_that_only_another_stage_needs(viewer, east):
    unscheduled = east.pending_groups.get()
    fields = {"count": 1, "oldest": unscheduled.oldest, "explanation": unscheduled.explanation}
    east.pending_groups.create(key="k", name="Job/report", stage="not_created", cause="quota", **fields)
    east.unread = {"jobs": "403"}
    east.save()
    every = viewer.get("pending/")
    assert [(row["stage"], row["stale"]) for row in every["results"]] == [
        ("not_scheduled", False),
        ("not_created", True),
    ]
    assert every["stale_clusters"] == ["east"]
    unbound = viewer.get("pending/", stage=["queued", "not_scheduled"])
    assert ([row["id"] for row in unbound["results"]], unbound.get("stale_clusters")) == ([unscheduled.pk], None)
    assert viewer.refused("GET", "pending/", stage="late") == {"stage"}
