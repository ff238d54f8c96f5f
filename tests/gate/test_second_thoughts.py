"""The gate goes by what people have decided by now, on whichever context. The API server is a stand-in."""

import random

import pytest
from django.utils import timezone

from dashboard.demo import manifests as m
from dashboard.pages.links import delete_url
from dashboard.services.members import change_member
from scheduling.gate.taints import SetTaint
from scheduling.installed import MEMBER_KINDS
from scheduling.kinds.pod import PODS
from scheduling.kinds.stateful_set import STATEFULSETS
from scheduling.models import Action, Finding, Member
from tests.api.rows import add_cluster
from tests.gate.test_preview import HOUR, _still_time, first_outcome, target  # noqa: F401
from tests.pages.seed import override
from tests.support.rig import set_policy

pytestmark = pytest.mark.django_db

SERVER = "https://prod.example"


def with_orphan(**fields):
    """Returns the cluster, the pod's StatefulSet and a function that runs a round of the gate."""
    cluster, api, run = target(random.Random(1), **fields)
    if cluster.uid:
        api.objects["/api/v1/namespaces/kube-system"] = PODS, {"metadata": {"uid": cluster.uid}}
    owner = api.put(STATEFULSETS, m.statefulset("db", updateStrategy={"type": "OnDelete"}))
    owner["status"] = {"updateRevision": "old"}
    api.put(PODS, m.pod("db-0", owner=owner, claims=["data-db-0"], labels={"controller-revision-hash": "old"}))
    cluster.findings.create(subject="pod", namespace="default", name="db-0", uid="db-0", deletable=True)
    return cluster, owner, run


@pytest.mark.parametrize(
    ("ours", "theirs", "server", "outcome"),
    [
        ("", "uid", SERVER, ("skipped", "protected")),
        ("uid", "", SERVER, ("skipped", "protected")),
        ("", "", SERVER, ("skipped", "protected")),
        ("uid", "rebuilt", SERVER, ("done", "")),
        ("", "uid", "https://other.example", ("done", "")),
    ],
)
def test_a_protection_covers_a_context_at_the_same_server_whose_uid_is_hidden(ours, theirs, server, outcome):
    set_policy(cleanup_after_seconds=0)
    _, _, run = with_orphan(cleanup_mode="enforce", server=SERVER, uid=ours)
    override(add_cluster("prod", server=server, uid=theirs), "protect")
    run()
    assert first_outcome() == outcome


def test_a_dialog_that_did_not_warn_of_a_new_revision_does_not_delete(admin_client):
    cluster, owner, run = with_orphan(cleanup_mode="manual")
    url = delete_url(cluster.pk, "delete_pod", "default", "db-0", "db-0")

    def submit(dialog):
        shown = {field.html_name: field.value() or "" for field in dialog.context["form"]}
        assert all(f'name="{name}"' in dialog.text for name in shown)
        admin_client.post(url, shown | {"reason": "Stuck"})
        run()
        return Action.objects.values_list("outcome", "code").first()

    unwarned = admin_client.get(url)
    owner["status"] = {"updateRevision": "new"}
    run()
    assert submit(unwarned) == ("skipped", "new_revision")
    assert submit(admin_client.get(url)) == ("done", "new_revision")


def test_a_plan_names_the_other_context_that_deletes(admin_client):
    cluster, _, run = with_orphan(cleanup_mode="observe", uid="uid")
    add_cluster("again", uid="uid", duplicate_of=cluster, cleanup_mode="enforce")
    run()
    plan = admin_client.get(f"/api/v1/findings/{Finding.objects.get().pk}/").json()["plan"]["sentence"]
    assert ("Nothing is deleted" in plan, "again" in plan) == (False, True)


def test_an_effect_that_is_taken_back_during_the_checks_is_not_written(monkeypatch):
    hub, api, run = target(random.Random(1))
    east = add_cluster("east", taint_mode="manual", recovering_since=timezone.now() - HOUR)
    entry = api.put(MEMBER_KINDS["karmada"], m.member("karmada", "east"))
    hub.members.create(flavor="karmada", name="east", cluster=east, chosen_effect="NoExecute")
    override(east, "taint")
    check_live = SetTaint.check_live

    def meanwhile(*arguments):
        change_member(Member.objects.get(), {"chosen_effect": ""}, actor="admin")
        return check_live(*arguments)

    monkeypatch.setattr(SetTaint, "check_live", meanwhile)
    run()
    assert not entry["spec"].get("taints")
    run()
    assert [taint["effect"] for taint in entry["spec"]["taints"]] == ["NoSchedule"]
