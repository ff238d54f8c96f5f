"""Policy, modes and hub links."""

import pytest
from django.utils import timezone

from scheduling.models import Cluster
from tests.api import rows
from tests.pages.seed import override

DEFAULTS = {
    "poll_seconds": 15,
    "taint_after_seconds": 180,
    "untaint_after_seconds": 120,
    "cleanup_after_seconds": 300,
    "min_ready_percent": 50,
    "stalled_after_seconds": 120,
    "waiting_after_seconds": 900,
    "max_tainted_percent": 34,
    "max_deletes_per_hour": 20,
    "paused": False,
}


def changes(api):
    return [(row["cluster"], row["summary"], row["reason"]) for row in api.rows("history/", category="change")]


def test_an_admin_changes_the_policy_and_the_history_says_how(admin):
    before = admin.get("policy/")
    assert DEFAULTS.items() <= before.items()
    changed = admin.patch("policy/", {"poll_seconds": 1, "reason": "Drill."})
    assert changed == admin.get("policy/") == before | {"poll_seconds": 1}
    assert changes(admin) == [(None, "poll_seconds from 15 to 1.", "Drill.")]


def test_an_operator_may_only_pause(operator):
    whole = operator.get("policy/")
    for body in ({"poll_seconds": 15}, {"poll_seconds": "x"}, whole | {"paused": True, "poll_seconds": 1}):
        assert "poll_seconds needs the admin role" in operator.send("PATCH", "policy/", body, 403)["detail"]
    assert operator.get("policy/") == whole
    assert operator.patch("policy/", whole | {"paused": True})["paused"] is True
    assert operator.patch("policy/", {"paused": False, "reason": "All clear."})["paused"] is False
    assert changes(operator) == [(None, "Resumed writes.", "All clear."), (None, "Paused every write.", "")]


@pytest.mark.parametrize("listing", ["clusters/", "members/", "users/", None])
def test_an_object_sent_back_unchanged_changes_nothing(admin, east, listing):
    path = f"{listing}{admin.rows(listing)[0]['id']}/" if listing else "policy/"
    read = admin.get(path)
    assert admin.patch(path, read) == read
    assert changes(admin) == []


def test_a_cluster_may_be_sent_back_after_another_poll(admin, east):
    path = f"clusters/{east.pk}/"
    read = admin.get(path)
    Cluster.objects.update(observed_at=timezone.now(), pending_pods=7, used={"cpu": 1})
    assert admin.refused("PATCH", path, read | {"name": "west", "accepting_work": False}) == {"name", "accepting_work"}
    assert admin.patch(path, read | {"taint_mode": "enforce", "reason": "Trusted."})["taint_mode"] == "enforce"
    assert changes(admin) == [("east", "taint_mode from observe to enforce.", "Trusted.")]


def test_modes_of_many_clusters_at_once(admin, east):
    rows.add_cluster(rows.AWKWARD)
    body = {"clusters": ["east", rows.AWKWARD, "east"], "cleanup_mode": "manual"}
    assert [row["name"] for row in admin.send("POST", "clusters/modes/", body)["results"]] == ["east", rows.AWKWARD]
    assert admin.names("clusters/", cleanup_mode="manual", taint_mode="observe") == ["east", rows.AWKWARD]
    assert len(changes(admin)) == 2


def test_linking_a_member_and_undoing_it(admin, east):
    path = f"members/{east.memberships.get().pk}/"
    rows.add_cluster("west")
    linked = admin.patch(path, {"chosen_cluster": "west", "chosen_effect": "NoExecute"})
    assert (linked["chosen_cluster"], linked["effect"]) == ("west", "NoExecute")
    undone = admin.patch(path, {"chosen_cluster": None, "chosen_effect": ""})
    assert (undone["chosen_cluster"], undone["effect"]) == (None, "NoSchedule")
    assert admin.get(path) == undone
    assert len(changes(admin)) == 2


@pytest.fixture
def contextless(east):
    """A member that we know only through its hub."""
    rows.add_cluster("west", uid="uid-west")
    return rows.add_member(east.memberships.get().hub, rows.add_cluster("edge", has_context=False))


@pytest.mark.parametrize(("kind", "named"), [("taint", "Hold the taint on"), (None, "taint is due")])
def test_a_link_that_would_hand_over_a_hold_or_a_due_taint_for_good_must_be_confirmed(admin, contextless, kind, named):
    if kind:
        override(contextless.cluster, kind)
    else:
        Cluster.objects.filter(name="edge").update(taint_due_since=timezone.now())
    path = f"members/{contextless.pk}/"
    [refusal] = admin.send("PATCH", path, {"chosen_cluster": "west"}, 400)["errors"]["merge"]
    assert "cannot be undone" in refusal
    assert named in refusal
    assert (admin.get(path)["chosen_cluster"], changes(admin)) == (None, [])
    assert admin.patch(path, {"chosen_cluster": "west", "merge": True})["chosen_cluster"] == "west"


def test_a_link_that_hands_over_only_history_needs_no_confirmation(admin, contextless):
    assert {row["cluster"]: row["merges_when_linked"] for row in admin.rows("members/")} == {
        "east": False,
        "edge": True,
    }
    assert admin.patch(f"members/{contextless.pk}/", {"chosen_cluster": "west"})["chosen_cluster"] == "west"


def test_a_link_to_a_cluster_of_another_uid_merges_nothing_and_needs_no_confirmation(admin, contextless):
    override(contextless.cluster, "taint")
    Cluster.objects.filter(name="edge").update(uid="uid-edge")
    assert admin.patch(f"members/{contextless.pk}/", {"chosen_cluster": "west"})["chosen_cluster"] == "west"


def test_two_members_of_a_hub_cannot_be_one_cluster(admin, east):
    west = rows.add_cluster("west")
    rows.add_member(east.memberships.get().hub, west, chosen_cluster=west)
    path = f"members/{east.memberships.get().pk}/"
    assert admin.refused("PATCH", path, {"chosen_cluster": "west"}) == {"chosen_cluster"}
