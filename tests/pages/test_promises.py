"""What pages say about the less usual clusters: second contexts, unseen ones, and members of two hubs."""

from datetime import timedelta

import pytest
from django.urls import reverse
from django.utils import timezone

from scheduling.models import Cluster, Member, Window
from tests.api import rows
from tests.pages import seed
from tests.pages.reading import words
from tests.pages.test_second_person import as_shown

pytestmark = pytest.mark.django_db


def hold_dialog(client, cluster, kind):
    return words(client.get(reverse("override", args=[cluster.pk, kind])))


def typed(hours):
    return {"starts_at": f"{timezone.now() + timedelta(hours=hours):%Y-%m-%dT%H:%M}", "zone": "UTC"}


@pytest.mark.parametrize(
    ("kind", "hours", "promised"),
    [
        ("untaint", None, ["It replaces the hold"]),
        ("untaint", 1, ["Nothing changes until it starts", "that one wins while it lasts"]),
        ("untaint", 5, ["Nothing changes until it starts"]),
        ("taint", 1, ["Nothing changes until it starts"]),
        ("silence", 1, ["Nothing changes until it starts"]),
    ],
)
def test_the_dialog_follows_the_start_that_is_typed(operator, kind, hours, promised):
    cluster = seed.cluster("one")
    hold = seed.override(cluster, "taint")
    cluster.overrides.update(expires_at=timezone.now() + timedelta(hours=3))
    url, given = reverse("override", args=[cluster.pk, kind]), typed(hours) if hours else {}
    possible = ("It replaces the hold", "Nothing changes until it starts", "that one wins while it lasts")
    for dialog in (operator.get(url, given), operator.post(url, given | {"minutes": 60})):
        assert [each for each in possible if each in words(dialog)] == promised
    operator.post(url, given | {"minutes": 60, "reason": "Why"})
    hold.refresh_from_db()
    assert (cluster.overrides.count(), hold.active) == (2, bool(hours))


@pytest.mark.parametrize("hours", [0, 24 * 30])
def test_holding_off_warns_of_a_window_that_will_hold_on(operator, hours):
    cluster = seed.cluster("one")
    hour = (timezone.now() + timedelta(hours=3)).hour
    Window.objects.create(name="nightly", cron=f"0 {hour} * * *", minutes=30, overrides=["taint"])
    url = reverse("override", args=[cluster.pk, "untaint"])
    for minutes in (60, 240):
        said = words(operator.get(url, (typed(hours) if hours else {}) | {"minutes": minutes}))
        assert ("It overlaps a hold by window nightly" in said) == (minutes == 240)


def test_a_hold_off_that_is_outranked_promises_no_yes(operator):
    cluster = seed.cluster("one")
    seed.override(cluster, "taint")
    outlook = operator.get(f"/api/v1/overrides/{seed.override(cluster, 'untaint').pk}/").json()["outlook"]
    assert outlook[0].startswith("It changes nothing while another hold keeps the taint on.")


def test_a_second_context_is_promised_no_hold(operator):
    again = seed.cluster("again", duplicate_of=seed.cluster("prod"))
    outlook = operator.get(f"/api/v1/clusters/{again.pk}/outlook/").json()
    for said in (hold_dialog(operator, again, "taint"), " ".join(outlook["untaint"])):
        assert ("second context for prod" in said, "Pipelines will be told" in said) == (True, False)


def test_holding_the_taint_off_an_unknown_cluster_promises_no_yes(operator):
    cluster = seed.cluster("one", "unknown")
    assert "told that it is unknown" in hold_dialog(operator, cluster, "untaint")
    seed.override(cluster, "untaint")
    assert Cluster.objects.with_status().get().accepting_work is None


def test_a_cluster_that_only_one_of_its_two_hubs_has_tainted(operator):
    then = timezone.now() - timedelta(hours=1)
    cluster = seed.cluster("one", "not_ready", taint_mode="enforce", failing_since=then, taint_due_since=then)
    seed.member(seed.cluster("first"), cluster, tainted=True)
    seed.member(seed.cluster("second"), cluster)
    said = words(operator.get("/", {"cluster": "one"}))
    assert "last untainted member" in said
    assert ("Only some of its hubs keep new work off it" in said, "Hold taint on" in said) == (True, True)


def test_an_action_of_a_newer_release_breaks_no_page(viewer):
    cluster = seed.cluster("one")
    action = rows.add_action(cluster, "skipped", kind="drain", code="unknown_kind")
    for path in ("/", f"/clusters/{cluster.pk}/", "/history/", f"/history/{action.pk}/", "/api/v1/actions/"):
        assert viewer.get(path).status_code == 200
    assert "Did not drain" in words(viewer.get("/"))


def test_a_new_effect_keeps_a_link_to_a_cluster_whose_context_has_gone(admin):
    removed = seed.cluster("removed", has_context=False)
    member = seed.member(seed.cluster("hub"), removed, chosen_cluster=removed, linked_by="admin")
    url = reverse("change_link", args=[member.pk])
    dialog = admin.get(url)
    picked = removed.pk if f'<option value="{removed.pk}" selected' in dialog.text else ""
    admin.post(url, as_shown(dialog) | {"chosen_cluster": picked, "chosen_effect": "NoExecute"})
    assert Member.objects.values_list("chosen_cluster", "chosen_effect").get() == (removed.pk, "NoExecute")


@pytest.mark.parametrize("has_context", [False, True])
def test_the_link_dialog_warns_of_a_merge(admin, has_context):
    east = seed.cluster("east", has_context=has_context, server="")
    seed.override(east, "taint")
    said = words(admin.get(reverse("change_link", args=[seed.member(seed.cluster("hub"), east).pk])))
    assert ("cannot be undone" in said and "In force: Hold the taint on" in said) != has_context
