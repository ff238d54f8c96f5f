"""What the pages say about the fleet."""

from datetime import timedelta

import pytest
import time_machine
from django.urls import reverse
from django.utils import timezone
from msgspec import to_builtins

from scheduling.integrations.koordinator.reservation import RESERVATIONS
from scheduling.kinds import member as member_kind
from scheduling.kinds.common.permissions import Role
from scheduling.models import Cluster, Override, Policy, Worker
from scheduling.polling.members import store_members
from scheduling.rbac.access import judge
from scheduling.rbac.features import permissions_of
from tests.pages import seed
from tests.pages.reading import csv_rows, row_ids, words
from tests.pages.site import addresses


@pytest.fixture(autouse=True)
def now():
    with time_machine.travel(timezone.now(), tick=False):
        yield timezone.now()


def page_of(client, cluster):
    return words(client.get(reverse("cluster", args=[cluster.pk])))


def test_the_worst_comes_first_and_the_tab_shows_it(viewer):
    clusters = [seed.cluster(state, state) for state in ("ready", "degraded", "unknown", "not_ready")]
    response = viewer.get("/")
    assert row_ids(response) == [cluster.pk for cluster in reversed(clusters)]
    assert "(1 not ready, 1 unknown) Fleet" in response.text
    assert 'href="/static/console/not_ready.svg"' in response.text


def test_stopped_polling_is_loud_and_never_green(viewer, now):
    seed.fleet(clusters=3)
    assert "Polling has stopped" not in viewer.get("/").text
    Cluster.objects.update(judged_at=now - timedelta(minutes=5), observed_at=now - timedelta(minutes=5))
    fleet = viewer.get("/")
    assert "Polling has stopped for 4 of 4 clusters" in words(fleet)
    assert "pill ready" not in fleet.text
    assert "verdict good" not in fleet.text


@pytest.mark.parametrize("state", ["unknown", "not_ready"], ids=["unknown", "judged by its hub"])
def test_rows_of_a_cluster_that_we_cannot_see_are_marked_old(viewer, now, state):
    cluster = seed.fleet()
    urls = addresses(cluster)
    names = (
        "nodes",
        "reservations",
        "findings",
        "pending",
        "namespaces",
        "capacity",
        "cluster",
        "node",
        "pending_group",
    )
    assert not [name for name in names if 'old"' in viewer.get(urls[name]).text]
    Cluster.objects.filter(pk=cluster.pk).update(judged_state=state, observed_at=now - timedelta(minutes=5))
    for name in names:
        response = viewer.get(urls[name])
        assert 'old"' in response.text, name
        assert "5 min old" in words(response), name
    assert csv_rows(viewer.get("/nodes/?format=csv"))[0]["old_data"] == "true"


@pytest.mark.parametrize(
    ("mode", "failing_for", "said"),
    [
        ("enforce", 140, "No Will be tainted in 40 s Its hub sends it work"),
        ("observe", 140, "No Its hub sends it work"),
        ("observe", 0, "Yes Stops taking work in 15 s"),
    ],
)
def test_a_countdown_promises_only_what_the_mode_allows(viewer, now, mode, failing_for, said):
    cluster = seed.cluster("one", "not_ready", taint_mode=mode, failing_since=now - timedelta(seconds=failing_for))
    seed.member(hub := seed.cluster("hub"), cluster)
    seed.member(hub, seed.cluster("two"))
    assert said in page_of(viewer, cluster)
    assert said in words(viewer.get("/"))


def test_a_hub_without_nodes_is_not_counted_among_the_clusters_that_take_work(viewer):
    hub = seed.cluster("hub", detected=["karmada"], node_count=0)
    seed.member(hub, seed.cluster("one"), taints=[{"key": "cluster.karmada.io/unreachable", "effect": "NoSchedule"}])
    seed.cluster("hub with nodes", detected=["ocm"])
    fleet = words(viewer.get("/"))
    assert "Taking work 2 of 2 clusters, beside 1 hub" in fleet
    assert "Yes Its hub keeps new work off it" in fleet


def test_rows_of_a_kind_that_we_cannot_read_are_marked_old(viewer):
    cluster = seed.fleet()
    Cluster.objects.update(unread={"reservations": "Forbidden.", cluster.findings.get().group: "Forbidden."})
    for url, old in (("/reservations/", True), ("/findings/", True), ("/nodes/", False)):
        assert ("Old: cannot be read now" in viewer.get(url).text) == old
        assert csv_rows(viewer.get(url, {"format": "csv"}))[0]["old_data"] == str(old).lower()


def test_holding_ours_off_shows_that_another_taint_still_blocks(viewer):
    cluster = seed.fleet()
    seed.override(cluster, "untaint")
    said = page_of(viewer, cluster)
    assert "Held off, 60 min left" in said
    assert "dedicated=gpu:NoSchedule The hub's own taint still blocks work" in said


def test_a_cluster_page_names_missing_permissions_and_their_grant(viewer):
    said = page_of(viewer, seed.cluster("one"))
    assert "Off Deleting pods needs delete pods" in said
    assert "kubectl create clusterrole schedwatch-pod-cleanup" in said


def test_contexts_that_are_removed_doubled_or_changed_say_so(viewer, now):
    first = seed.cluster("first", notice="It now leads to a different cluster.")
    second = seed.cluster("second", duplicate_of=first)
    gone = seed.cluster("gone", has_context=False, removed_at=now, judged_at=now - timedelta(days=1))
    Worker.objects.create(name="worker", expires_at=now + timedelta(seconds=9), problems=["a.yaml is broken."])
    assert "It now leads to a different cluster." in page_of(viewer, first)
    assert "A second context for first" in page_of(viewer, second)
    assert "no kubeconfig context leads here any more" in page_of(viewer, gone)
    fleet = words(viewer.get("/"))
    assert "1 of 1 cluster " in fleet
    assert "Kubeconfig: a.yaml is broken." in fleet
    assert "Polling has stopped" not in fleet


def test_a_node_page_adds_up(viewer):
    said = words(viewer.get(addresses(seed.fleet())["node"]))
    for line in (
        "shop/ web 250m 1.5 Gi",
        "Unclaimed part of held-0 2 2 Gi",
        "Requested by pods 1.25 3 Gi",
        "= Used 3.25 5 Gi",
        "Free 12.75 59 Gi",
    ):
        assert line in said


def test_a_finding_says_what_will_happen_or_why_not(operator):
    cluster = seed.fleet()
    assert "cleanup is in observe mode" in words(operator.get("/findings/"))
    Cluster.objects.update(cleanup_mode="enforce", access=seed.full_access())
    Policy(pk=1, cleanup_after_seconds=90).save()
    assert "Cleanup in 90 s" in words(operator.get("/findings/"))
    seed.override(cluster, "protect", namespace="shop")
    said = words(operator.get("/findings/"))
    assert "operator protected it" in said
    assert "Delete now" not in said


@pytest.mark.parametrize(("uid", "covered"), [("same", True), ("another", False), ("", False)])
def test_a_protection_on_another_context_counts_only_for_the_same_cluster(operator, uid, covered):
    cluster = seed.fleet()
    Cluster.objects.filter(pk=cluster.pk).update(uid=uid and "same")
    seed.override(seed.cluster("second", uid=uid, server="https://second.example"), "protect", namespace="shop")
    said = words(operator.get("/findings/"))
    assert ("operator protected it" in said, "Delete now" not in said) == (covered, covered)
    (finding,) = operator.get("/api/v1/findings/").json()["results"]
    assert ("operator protected it" in finding["plan"]["sentence"]) == covered


@pytest.mark.parametrize(("readable", "said"), [(True, "Waiting for the worker"), (False, "cannot read the members")])
def test_a_hold_waits_only_for_a_hub_whose_members_can_be_read(operator, now, readable, said):
    cluster = seed.fleet()
    Cluster.objects.update(taint_mode="manual", members_read_at=now if readable else None)
    outcome = operator.get(reverse("override_outcome", args=[seed.override(cluster, "taint").pk]))
    assert said in words(outcome)
    assert outcome.context["waiting"] == readable


@pytest.mark.parametrize(
    ("state", "mode", "said"),
    [("unknown", "enforce", "the taint stays as it is"), ("not_ready", "manual", "in manual mode only a hold")],
)
def test_ending_a_hold_says_when_the_hub_will_not_follow(operator, now, state, mode, said):
    cluster = seed.cluster("one", state, taint_mode=mode, taint_due_since=now)
    seed.member(seed.cluster("hub"), cluster)
    assert said in words(operator.get(reverse("end_override", args=[seed.override(cluster, "untaint").pk])))


@pytest.mark.parametrize(
    ("mode", "cap_full", "causes"),
    [
        ("manual", False, ["in manual mode"]),
        ("manual", True, ["in manual mode", "The cap is reached"]),
        ("enforce", True, ["The cap is reached"]),
        ("enforce", False, []),
    ],
)
def test_the_dialog_and_the_outcome_of_ending_a_hold_name_the_same_causes(operator, now, mode, cap_full, causes):
    hub = seed.cluster("hub", members_read_at=now)
    cluster = seed.cluster("one", "not_ready", taint_mode=mode, taint_due_since=now)
    for each, tainted in ((cluster, False), (seed.cluster("two"), cap_full), (seed.cluster("three"), False)):
        seed.member(hub, each, tainted=tainted)
    url = reverse("end_override", args=[seed.override(cluster, "untaint").pk])
    dialog, outcome = operator.get(url), operator.post(url, {"reason": "Testing"}, follow=True)
    for response in (dialog, outcome):
        assert [each for each in ("in manual mode", "The cap is reached") if each in words(response)] == causes
    assert outcome.context["waiting"] == (not causes)


@pytest.mark.parametrize(("age", "settled"), [(1, False), (0, True)])
def test_only_a_read_since_the_hold_shows_that_nothing_had_to_be_written(operator, now, age, settled):
    cluster = seed.cluster("one", taint_mode="manual")
    seed.member(seed.cluster("hub", members_read_at=now - timedelta(seconds=age)), cluster, tainted=True)
    outcome = operator.get(reverse("override_outcome", args=[seed.override(cluster, "taint").pk]))
    assert ("Nothing had to be written" in words(outcome), not outcome.context["waiting"]) == (settled, settled)


def test_ending_a_hold_on_a_failing_cluster_says_that_the_taint_stays(operator, now):
    cluster = seed.cluster("one", "not_ready", taint_mode="enforce", failing_since=now)
    seed.member(seed.cluster("hub"), cluster, tainted=True)
    dialog = operator.get(reverse("end_override", args=[seed.override(cluster, "taint").pk]))
    assert "The taint stays on at the hub" in words(dialog)


def test_the_dialog_promises_no_delete_of_what_is_protected(operator):
    cluster = seed.fleet()
    Cluster.objects.update(cleanup_mode="manual", access=seed.full_access())
    url = addresses(cluster)["delete"]
    assert "will make it again" in words(operator.get(url))
    seed.override(cluster, "protect", namespace="shop")
    said = words(operator.get(url))
    assert "operator protected it" in said
    assert "will make it again" not in said


@pytest.mark.parametrize("granted", [False, True])
def test_a_missing_right_is_said_before_the_write_fails(admin, granted):
    cluster = seed.fleet()
    groups = [RESERVATIONS.group, "cluster.karmada.io"]
    roles = list(Role) if granted else [Role.READ_ONLY]
    allowed = [each for role in roles for each in permissions_of(role)]
    Cluster.objects.update(access=to_builtins(judge(groups, allowed, "reader")))
    urls = addresses(cluster)
    assert "will refuse" not in page_of(admin, cluster)

    saved = admin.post(urls["change_modes"], {"taint_mode": "enforce", "cleanup_mode": "manual"}, follow=True)
    at_the_hub = "member-hub will refuse: when last checked, we had no right to patch clusters.cluster.karmada.io"
    at_home = "member-0 will refuse: when last checked, we had no right to delete pods"
    for said, warnings in (
        (words(saved), (at_the_hub, at_home)),
        (page_of(admin, cluster), (at_the_hub, at_home)),
        (words(admin.get(urls["override"])), (at_the_hub,)),
        (words(admin.get(urls["delete"])), (at_home,)),
    ):
        assert [warning in said for warning in warnings] == [not granted] * len(warnings)


def test_the_figures_of_a_removed_context_age_while_its_hub_vouches_for_it(viewer, now):
    cluster = seed.fleet()
    hub = cluster.memberships.get().hub
    Cluster.objects.filter(pk=cluster.pk).update(
        has_context=False, removed_at=now, observed_at=now - timedelta(minutes=5)
    )
    members = [
        member_kind.Member(flavor="karmada", name=name, condition="True") for name in (cluster.name, "never-seen")
    ]
    store_members(hub, members, Policy.current(), now)
    said = page_of(viewer, cluster)
    assert "member-0 Ready" in said
    assert "These figures are 5 min old" in said
    assert csv_rows(viewer.get("/nodes/?format=csv"))[0]["old_data"] == "true"
    assert Cluster.objects.get(name="never-seen").observed_at == now


@pytest.mark.parametrize(
    ("scope", "said"),
    [
        ({"namespace": "shop", "name": "db"}, "It covers 1 object that we see now: shop/db-0."),
        ({"name": "held-0"}, "It covers 1 object that we see now: held-0."),
        ({"namespace": "shop"}, "It covers 4 objects"),
        ({"namespace": "shpo"}, "It covers nothing now: we see no pod in the namespace shpo"),
        ({"namespace": "shop", "name": "data-db-0"}, "It covers nothing now"),
    ],
)
def test_a_protection_says_what_it_covers(operator, scope, said):
    url = reverse("override", args=[seed.fleet().pk, "protect"])
    outcome = operator.post(url, {"reason": "Testing", "minutes": 60, **scope}, follow=True)
    placed = operator.get(f"/api/v1/overrides/{Override.objects.get(kind='protect').pk}/").json()
    assert all(said in each for each in (words(operator.get(url, scope)), words(outcome), " ".join(placed["outlook"])))


def test_only_orphans_that_the_hourly_cap_leaves_room_for_get_a_countdown(operator):
    cluster = seed.fleet(rows=3)
    Cluster.objects.update(cleanup_mode="enforce", access=seed.full_access())
    Policy(pk=1, max_deletes_per_hour=3).save()
    seed.action(cluster, sent_at=timezone.now(), name="another-0")
    plans = [each["plan"] for each in operator.get("/api/v1/findings/").json()["results"]]
    assert [bool(plan["at"]) for plan in plans] == [True, True, False]
    assert "The cap of 3 deletes an hour" in plans[2]["sentence"]


def test_asking_to_delete_what_is_protected_gets_no_promise(operator):
    cluster = seed.fleet()
    Cluster.objects.update(cleanup_mode="manual", access=seed.full_access())
    seed.override(cluster, "protect", namespace="shop")
    body = {"cluster": cluster.name, "kind": "delete_pod", "namespace": "shop", "name": "db-0", "reason": "Stuck."}
    asked = operator.post("/api/v1/actions/", body, content_type="application/json").json()
    assert asked["outlook"] == ["operator protected it from cleanup: Maintenance."]
    assert asked["expected"] == {"outcome": "skipped", "code": "protected"}


def test_an_annotated_reservation_has_no_release_button(operator):
    cluster = seed.fleet()
    who = {"subject": "reservation", "name": "held-0", "uid": "uid-0"}
    cluster.findings.create(kind="overdue", deletable=True, **who)
    assert ">Release<" in operator.get("/reservations/").text
    cluster.findings.update(protected=True)
    assert ">Release<" not in operator.get("/reservations/").text


@pytest.mark.parametrize(
    ("name", "trouble"),
    [
        *((name, {"judged_state": "unknown"}) for name in ("findings", "pending", "nodes", "reservations")),
        ("findings", {"unread": {"claims": "403"}}),
        ("reservations", {"unread": {"reservations": "403"}}),
        ("pending", {"unread": {"pending": "an error"}}),
    ],
)
def test_a_failed_read_is_never_an_all_clear(viewer, name, trouble):
    seed.cluster("seen"), seed.cluster("unseen", **trouble)
    for query, stale in (({}, True), ({"cluster": "unseen"}, True), ({"cluster": "seen"}, False)):
        assert ("We cannot tell" in viewer.get(f"/{name}/", query).text) == stale
        assert viewer.get(f"/api/v1/{name}/", query).json().get("stale_clusters") == (["unseen"] if stale else None)


def test_karmadas_dialog_says_that_existing_workloads_still_grow_and_what_helps(operator):
    cluster = seed.fleet()
    Cluster.objects.update(taint_mode="manual")
    said = words(operator.get(addresses(cluster)["override"]))
    assert all(part in said for part in ("still sends them new replicas", "NoExecute", "PropagationPolicy"))


def test_a_worker_that_is_behind_is_announced_and_old_verdicts_are_not_green(viewer, now):
    seed.fleet(clusters=3)
    Worker.objects.create(name="busy", expires_at=now + timedelta(seconds=5), poll_delay_seconds=5)
    assert "behind" not in viewer.get("/").text
    Worker.objects.filter(name="busy").update(poll_delay_seconds=70)
    assert "Schedwatch is behind. Polls wait about 70 s for their turn." in words(viewer.get("/"))
    Cluster.objects.update(judged_at=now - timedelta(minutes=5), observed_at=now - timedelta(minutes=5))
    fleet = viewer.get("/")
    assert "4 of 4 clusters have figures that are too old" in words(fleet)
    assert "pill ready" not in fleet.text
    Worker.objects.filter(name="busy").update(expires_at=now)
    assert "Polling has stopped" in viewer.get("/").text
