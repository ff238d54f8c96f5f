"""When two rows become one, and what passes between them. No server is needed."""

from datetime import timedelta

import pytest
from django.utils import timezone

from dashboard.services.forgetting import why_not_forget
from dashboard.services.members import change_member
from scheduling.alerts import evaluate_alerts
from scheduling.kinds.member import Member as HubEntry
from scheduling.models import Alert, AlertMemory, Cluster, Member, NotOwner, Policy
from scheduling.polling.identity import confirm_identity, point_out_duplicates
from scheduling.polling.members import store_members
from tests.api.rows import add_cluster
from tests.pages.seed import override

pytestmark = [pytest.mark.django_db, pytest.mark.both_databases]

HOUR = timedelta(hours=1)
REMOVED = {"has_context": False, "server": "https://prod.example", "uid": "uid-prod"}


def poll(hub, uid):
    """Returns the cluster that the hub's only member is linked to."""
    entry = HubEntry(flavor="karmada", namespace="", name="east", condition="True", cluster_uid=uid)
    store_members(hub, [entry], Policy.current(), timezone.now())
    return Cluster.objects.with_status().get(memberships__hub=hub)


def test_an_open_alert_follows_a_merge_after_an_upgrade(time_machine):
    AlertMemory.objects.create(pk=1)  # As 0.1.0 has left it.
    time_machine.move_to(timezone.now(), tick=False)

    def run(minutes):
        for _ in range(2 * minutes):
            Cluster.objects.update(judged_at=timezone.now())
            evaluate_alerts()
            time_machine.shift(30)

    old = add_cluster("prod", "not_ready", uid="uid-prod")
    run(4)
    Cluster.objects.update(**REMOVED)
    old.refresh_from_db()
    refusal = why_not_forget(old)
    add_cluster("renamed", "not_ready", uid="uid-prod")
    point_out_duplicates()
    run(6)
    assert [alert.title for alert in Alert.objects.all()] == ["Not ready: prod"]
    assert "still open" in refusal


def test_an_alert_that_was_open_at_the_upgrade_does_not_keep_its_cluster_for_ever(time_machine):
    gone = add_cluster("prod", **REMOVED)
    trouble = {"kind": "not_ready", "cluster_id": gone.pk, "name": "prod", "incident": "paged"}
    AlertMemory.objects.create(pk=1, memory={"troubles": {f"not_ready {gone.pk} ": trouble}})
    time_machine.move_to(timezone.now(), tick=False)
    assert "still open" in why_not_forget(gone)
    for _ in range(11):
        evaluate_alerts()
        time_machine.shift(30)
    assert why_not_forget(gone) == ""
    assert list(Alert.objects.values_list("title", "incident")) == [("No longer watched: prod", "paged")]


@pytest.mark.parametrize(("well_for", "due"), [(HOUR, False), (timedelta(seconds=5), True)])
def test_a_dead_names_due_taint_does_not_pass_to_a_cluster_that_has_recovered(well_for, due):
    add_cluster("prod", taint_due_since=timezone.now() - 24 * HOUR, **REMOVED)
    add_cluster("renamed", uid="uid-prod", recovering_since=timezone.now() - well_for)
    point_out_duplicates()
    assert bool(Cluster.objects.get().taint_due_since) == due


def test_a_hold_stays_with_its_cluster_when_the_hubs_entry_goes_to_another():
    hub, _ = add_cluster("hub"), add_cluster("prod", server="https://prod.example", uid="uid-prod")
    held = poll(hub, "uid-east")
    override(held, "taint")
    linked = poll(hub, "uid-prod")
    assert (linked.name, linked.hold, held.overrides.count()) == ("prod", None, 1)


def test_undoing_a_link_to_a_cluster_of_another_uid_brings_the_hold_back():
    hub, wrong = add_cluster("hub"), add_cluster("prod", server="https://prod.example", uid="uid-prod")
    held = poll(hub, "uid-east")
    override(held, "taint")
    change_member(Member.objects.get(), {"chosen_cluster": wrong}, actor="admin")
    assert poll(hub, "uid-east").hold is None
    change_member(Member.objects.get(), {"chosen_cluster": None}, actor="admin")
    back = poll(hub, "uid-east")
    assert (back, back.hold, back.removed_at) == (held, "taint", None)


@pytest.mark.parametrize("moved", ["prod", "again"])
def test_a_new_server_that_hides_its_uid_gets_the_protections_of_every_context(moved):
    same = {"server": "https://prod.example", "uid": "uid-prod", "owner": "worker"}
    add_cluster("again", duplicate_of=add_cluster("prod", **same), **same)
    override(Cluster.objects.exclude(name=moved).get(), "protect")
    with pytest.raises(NotOwner):
        confirm_identity(Cluster.objects.get(name=moved).pk, "worker", "", "https://proxy.example")
    assert [each.kind for each in Cluster.objects.get(name=moved).overrides.in_force()] == ["protect"]
