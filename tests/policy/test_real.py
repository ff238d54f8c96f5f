"""Groups on real API servers. Each case that must not act asserts on what the server got."""

import pytest

from dashboard.demo import manifests as m
from dashboard.demo.plane import Context
from dashboard.services.settings import store_modes
from scheduling.gate.preview import preview_cleanups, preview_taints
from scheduling.models import Cluster, Finding, Policy
from tests.gate.test_tainting import Fleet
from tests.policy.files import OBSERVING, apply, groups, modes
from tests.polling.test_identity import Site
from tests.support.rig import AT_ONCE, changes_sent, make_orphan, set_modes, status

pytestmark = [pytest.mark.real, pytest.mark.both_databases]

ENFORCE = "modes: {taint_mode: enforce, cleanup_mode: enforce}"


def apply_groups(*given):
    return apply(f"defaults: {AT_ONCE | {'poll_seconds': 60}}\ngroups: [{', '.join(given)}]")


@pytest.fixture
def fleet(rig, hub, cluster, make_proxy):
    made = Fleet(rig, hub, cluster, make_proxy, "karmada")
    set_modes("cluster", "b", "c", taint_mode="observe")
    return made


def test_a_label_on_the_hub_starts_no_write_until_an_admin_confirms(fleet, hub, cluster):
    apply_groups(f"{{name: prod, match: {{labels: {{env: prod}}}}, {ENFORCE}}}")
    make_orphan(cluster)
    fleet.nodes_ready(False)
    hub.api.patch(m.member("karmada", "east"), {"metadata": {"labels": {"env": "prod"}}})
    fleet.worker.poll_until(lambda: groups()["cluster"] == "prod" and Finding.objects.filter(deletable=True).exists())
    fleet.assert_nothing_more_is_sent()
    assert changes_sent(cluster) == []

    store_modes([status("cluster")], {"taint_mode": "group"}, actor="admin", reason="")
    fleet.await_taint()
    assert changes_sent(cluster) == []


def test_a_label_on_the_hub_that_swaps_one_window_for_another_starts_no_write(fleet, hub, cluster):
    always = "cron: '0 * * * *', minutes: 90"
    fleet.nodes_ready(True)
    apply(f"""
defaults: {AT_ONCE | {"poll_seconds": 60}}
groups: [{{name: prod, match: {{labels: {{env: prod}}}}, {ENFORCE}}}, {{name: rest, {ENFORCE}}}]
windows:
- {{name: freeze, group: rest, {always}, overrides: [protect]}}
- {{name: patching, group: prod, {always}, overrides: [taint]}}
""")
    store_modes([status("cluster")], {"taint_mode": "group", "cleanup_mode": "group"}, actor="admin", reason="")
    make_orphan(cluster)
    fleet.worker.await_action(outcome="skipped", code="protected")
    hub.api.patch(m.member("karmada", "east"), {"metadata": {"labels": {"env": "prod"}}})
    fleet.worker.await_action(kind="taint", outcome="would")
    fleet.worker.await_action(kind="delete_pod", outcome="would")
    fleet.assert_nothing_more_is_sent()
    assert changes_sent(cluster) == []

    store_modes([status("cluster")], {"taint_mode": "group"}, actor="admin", reason="")
    fleet.await_taint()


def test_a_member_has_its_own_timers_and_its_hubs_cap(fleet):
    for name in "defg":
        fleet.join(name)
    of_members = "{name: members, policy: {max_tainted_percent: 100}, %s}" % ENFORCE  # noqa: UP031
    patient = f"{{name: patient, match: {{names: [d]}}, policy: {{taint_after_seconds: 9999}}, {ENFORCE}}}"
    of_hub = "{name: hubs, match: {names: [hub]}, policy: {taint_after_seconds: 9999, max_tainted_percent: %s}}"
    apply_groups(of_hub % 0, patient, of_members)
    fleet.hub_says(False, "d", "b")
    fleet.await_taint(name="b")
    fleet.hub_says(False, "c")
    fleet.assert_nothing_more_is_sent([("b", 200)])
    previews = {each.member.name: each for each in preview_taints([status("hub").pk], Policy.current()).values()}
    assert (previews["c"].decision.code, bool(previews["d"].at)) == ("taint_cap", True)

    apply_groups(of_hub % 100, patient, of_members)
    fleet.await_taint(name="c")
    fleet.assert_nothing_more_is_sent([("b", 200), ("c", 200)])


def test_a_new_cluster_is_judged_and_cleaned_up_by_its_group(rig, cluster):
    cluster.api.create(m.node("up"))
    make_orphan(cluster, "a")
    make_orphan(cluster, "b")
    group = f"{{name: prod, match: {{names: [prod-*]}}, policy: {{max_deletes_per_hour: 1, %s}}, {ENFORCE}}}"
    apply_groups(group % "cleanup_after_seconds: 9999")
    worker = rig(Context(cluster, name="prod-1"))
    worker.poll_until(lambda: modes("prod-1")[1] == "enforce" and Finding.objects.filter(deletable=True).count() == 2)
    worker.keep_trying()
    assert changes_sent(cluster) == []

    apply_groups(group % "cleanup_after_seconds: 0")
    worker.await_action(outcome="skipped", code="delete_cap")
    worker.poll_until(lambda: Finding.objects.filter(deletable=True).count() == 1)
    assert len(changes_sent(cluster)) == 1
    [preview] = preview_cleanups(list(Finding.objects.all()), Policy.current()).values()
    assert preview.automatic.code == "delete_cap"


def test_a_groups_share_of_nodes_decides_readiness(fleet, cluster):
    fleet.nodes_ready(True)
    cluster.api.set_status(m.node("n1"), m.node_status(False))
    fleet.worker.await_state("cluster", "degraded")
    apply_groups("{name: strict, match: {names: [cluster]}, policy: {min_ready_percent: 70}}")
    fleet.worker.await_state("cluster", "not_ready")


@pytest.mark.parametrize("change", ["leads to another cluster", "is renamed into the group"])
def test_no_write_follows_when_a_context(change, rig, lab, cluster, other_cluster):
    group = f"{{name: prod, match: {{names: [prod-*]}}, {ENFORCE}}}"
    apply_groups(group)
    site = Site(rig, lab)
    site.start(**{"prod-1": cluster} if change == "leads to another cluster" else {"dev": other_cluster})
    site.use(**{"prod-1": other_cluster})
    make_orphan(other_cluster)
    apply_groups(group.replace("name: prod", "name: live"))
    site.workers[0].await_action(outcome="would")
    assert (groups()["prod-1"], modes("prod-1"), changes_sent(other_cluster)) == ("live", OBSERVING, [])

    store_modes(Cluster.objects.filter(name="prod-1"), {"cleanup_mode": "group"}, actor="admin", reason="")
    site.workers[0].await_action(outcome="done")
