"""Taints on real API servers that serve the three hubs' APIs. Each "must not act" case asserts on what the hub got."""

import time
from datetime import timedelta
from types import SimpleNamespace

import pytest
from django.core.exceptions import ValidationError
from django.utils import timezone

from dashboard.demo import crds
from dashboard.demo import manifests as m
from dashboard.demo.plane import Context
from dashboard.services.members import change_member
from dashboard.services.overrides import end_override, place_override
from scheduling.alerts import evaluate_alerts
from scheduling.gate import reconcile
from scheduling.installed import HUB_TYPES
from scheduling.kinds.member import TAINT_KEY
from scheduling.kube.resting import RestingSockets
from scheduling.models import Action, Alert, Cluster, Finding, Member, Override, Window
from scheduling.polling.identity import point_out_duplicates
from tests.pages.reading import words
from tests.support.rig import changes_sent, history, poll_once, set_modes, set_policy, status
from tests.support.waiting import eventually

pytestmark = [pytest.mark.real, pytest.mark.both_databases]

HOUR = timedelta(hours=1)
GENTLE = {"clusternet": "PreferNoSchedule", "karmada": "NoSchedule", "ocm": "NoSelectIfNew"}
every_hub = pytest.mark.parametrize("flavor", HUB_TYPES)


@pytest.fixture
def flavor():
    return "karmada"


class Fleet:
    """The real cluster `cluster`, which its hub calls `east`, and members `b` and `c` that have no context."""

    def __init__(self, rig, hub, cluster, make_proxy, flavor):
        self.hub, self.cluster, self.flavor = hub, cluster, flavor
        self.to_hub, self.to_cluster = make_proxy(hub), make_proxy(cluster)
        for name in ("n1", "n2"):
            cluster.api.create(m.node(name))
        self.join("east", server=self.to_cluster.url)
        self.join("b")
        self.join("c")
        self.worker = rig(Context(cluster, server=self.to_cluster.url), Context(hub, server=self.to_hub.url))
        self.worker.await_watches()
        self.worker.poll(times=2)
        set_modes("cluster", "b", "c", taint_mode="enforce")

    def join(self, name, **fields):
        return self.hub.api.create(m.member(self.flavor, name, **fields))

    def taints(self, name="east"):
        taints = self.hub.api.get(m.member(self.flavor, name))["spec"].get("taints", [])
        return {taint["key"]: taint["effect"] for taint in taints}

    def set_taints(self, *keys, name="east"):
        taints = [{"key": key, "effect": GENTLE[self.flavor]} for key in keys]
        self.hub.api.patch(m.member(self.flavor, name), {"spec": {"taints": taints}})

    def hub_says(self, ready, *names):
        for name in names:
            self.hub.api.set_status(m.member(self.flavor, name), m.member_status(self.flavor, ready))
        self.worker.poll_until(
            lambda: Member.objects.filter(name__in=names, condition=str(ready)).count() == len(names)
        )

    def nodes_ready(self, ready):
        for name in ("n1", "n2"):
            self.cluster.api.set_status(m.node(name), m.node_status(ready))
        self.worker.await_state("cluster", "ready" if ready else "not_ready")

    def go_blind(self):
        self.to_cluster.drop("*", "")
        self.to_cluster.drop_connections()
        self.worker.poll_until(lambda: any("cannot see" in reason for reason in status("cluster").reasons))

    def await_taint(self, present=True, name="east"):
        def shown():
            return (TAINT_KEY in self.taints(name)) is present and Member.objects.get(name=name).tainted is present

        self.worker.poll_until(shown)

    def patches(self):
        return [(path.rpartition("/")[2], code) for _, path, code in changes_sent(self.hub)]

    def assert_nothing_more_is_sent(self, so_far=()):
        self.worker.keep_trying()
        assert self.patches() == list(so_far)


@pytest.fixture
def fleet(rig, hub, cluster, make_proxy, flavor):
    return Fleet(rig, hub, cluster, make_proxy, flavor)


def hold(kind, name="cluster"):
    return place_override(
        actor="operator", cluster=status(name), kind=kind, reason="upgrade", expires_at=timezone.now() + HOUR
    )


def test_a_window_taints_in_manual_mode_and_its_end_lifts(fleet):
    set_modes("cluster", taint_mode="manual")
    set_modes("b", "c", taint_mode="observe")
    Window.objects.create(name="patching", cron="* * * * *", minutes=5, overrides=["taint"])
    fleet.await_taint()
    assert (status("cluster").accepting_work, Action.objects.get(outcome="done").actor) == (False, "window patching")
    Window.objects.all().delete()
    fleet.await_taint(False)
    fleet.assert_nothing_more_is_sent([("east", 200)] * 2)


def test_a_request_wakes_a_resting_connection_and_brings_its_changes(fleet, monkeypatch):
    monkeypatch.setattr(RestingSockets, "_read", lambda *_: None)
    set_policy(paused=True)
    for keys in ((TAINT_KEY,), (), (TAINT_KEY,)):
        fleet.set_taints(*keys)
        fleet.await_taint(bool(keys))


@every_hub
def test_the_taint_goes_on_comes_back_and_goes_off(fleet, flavor):
    fleet.set_taints("theirs")
    fleet.nodes_ready(False)
    fleet.await_taint()
    assert fleet.taints() == {"theirs": GENTLE[flavor], TAINT_KEY: GENTLE[flavor]}
    down = status("cluster")
    assert (down.hub_name, down.tainted, down.accepting_work) == ("hub", True, False)
    done = Action.objects.get()
    assert (done.cluster.name, done.reason) == ("cluster", "2 of 2 nodes are not Ready.")

    fleet.set_taints("theirs")
    fleet.await_taint()
    fleet.nodes_ready(True)
    fleet.await_taint(False)
    assert fleet.taints() == {"theirs": GENTLE[flavor]}
    assert history() == [("taint", "east", "done"), ("taint", "east", "done"), ("untaint", "east", "done")]
    fleet.assert_nothing_more_is_sent([("east", 200)] * 3)


@every_hub
def test_a_foreign_taint_added_between_read_and_write_is_kept(fleet):
    fleet.to_hub.before("PATCH", "", lambda: fleet.set_taints("theirs"), times=1)
    fleet.nodes_ready(False)
    fleet.await_taint()
    assert set(fleet.taints()) == {"theirs", TAINT_KEY}
    assert fleet.patches() == [("east", 409), ("east", 200)]
    assert history() == [("taint", "east", "done")]


@pytest.mark.parametrize("mode", ["observe", "manual"])
def test_other_modes_only_say_what_they_would_do(fleet, mode):
    set_modes("cluster", "b", taint_mode=mode)
    fleet.nodes_ready(False)
    fleet.hub_says(False, "b")
    fleet.assert_nothing_more_is_sent()
    assert (status("cluster").accepting_work, status("cluster").tainted) == (False, False)
    assert history() == [("taint", "east", "would"), ("taint", "b", "skipped")]
    fleet.nodes_ready(True)
    fleet.assert_nothing_more_is_sent()
    assert history()[2:] == [("untaint", "east", "would"), ("taint", "b", "would")]


def test_a_pause_holds_it_back_until_writes_resume(fleet):
    set_policy(paused=True)
    fleet.nodes_ready(False)
    hold("taint", "b")
    fleet.assert_nothing_more_is_sent()
    assert sorted(history()) == [("taint", "b", "skipped"), ("taint", "east", "skipped")]
    set_policy(paused=False, max_tainted_percent=100)
    fleet.worker.poll()
    assert fleet.patches() == [("b", 200), ("east", 200)]


def test_the_delays_count_only_time_that_we_watched(fleet):
    set_policy(taint_after_seconds=180, untaint_after_seconds=120)
    long_ago = timezone.now() - HOUR
    row = Cluster.objects.filter(name="cluster")
    fleet.nodes_ready(False)
    row.update(failing_since=long_ago, judged_at=long_ago)  # We were off for an hour.
    fleet.assert_nothing_more_is_sent()
    assert status("cluster").taint_due_since is None
    row.update(failing_since=timezone.now() - timedelta(seconds=180))
    fleet.await_taint()

    fleet.nodes_ready(True)
    row.update(recovering_since=long_ago, judged_at=long_ago)
    fleet.assert_nothing_more_is_sent([("east", 200)])
    assert status("cluster").accepting_work is False
    row.update(recovering_since=timezone.now() - timedelta(seconds=120))
    fleet.await_taint(False)


def test_an_unreachable_member_is_tainted_only_if_its_hub_agrees(fleet):
    fleet.go_blind()
    fleet.assert_nothing_more_is_sent()
    assert (status("cluster").state, status("cluster").accepting_work) == ("unknown", None)
    fleet.hub_says("Unknown", "east")
    fleet.await_taint()

    fleet.hub_says(True, "east")
    assert fleet.worker.await_state("cluster", "unknown").accepting_work is False
    fleet.assert_nothing_more_is_sent([("east", 200)])


def test_a_hub_that_cannot_be_read_has_no_say(fleet):
    fleet.hub_says(False, "east")
    fleet.worker.await_state("cluster", "degraded")
    fleet.to_hub.answer("GET", "cluster.karmada.io/v1alpha1/clusters", status=503)
    fleet.to_hub.drop_connections("karmada")
    fleet.worker.await_state("b", "unknown")
    fleet.go_blind()
    assert status("cluster").state == "unknown"
    assert Member.objects.count() == 3
    fleet.assert_nothing_more_is_sent()


def test_a_verdict_that_no_worker_renews_taints_nothing(fleet):
    set_modes("cluster", taint_mode="observe")
    fleet.nodes_ready(False)
    fleet.worker.leases.sessions.pop(status("cluster").pk).close()
    Cluster.objects.filter(name="cluster").update(taint_mode="enforce", judged_at=timezone.now() - HOUR)
    poll_once(fleet.worker.watch("hub"))
    assert fleet.patches() == []


def test_a_scale_up_from_2_to_40_nodes_is_no_outage(fleet):
    for number in range(38):
        fleet.cluster.api.create(m.node(f"new-{number}", ready=False))
    fleet.worker.poll_until(lambda: status("cluster").node_count == 40)
    assert status("cluster").state == "ready"
    fleet.assert_nothing_more_is_sent()


@every_hub
def test_the_cap_lets_the_next_one_through_when_there_is_room(fleet):
    fleet.set_taints("theirs", name="c")  # Others' taints do not count.
    fleet.hub_says(False, "b")
    fleet.nodes_ready(False)
    fleet.assert_nothing_more_is_sent([("b", 200)])
    assert history() == [("taint", "b", "done"), ("taint", "east", "skipped")]
    assert "cap is reached" in Action.objects.get(outcome="skipped").reason
    assert status("cluster").accepting_work is False
    fleet.hub_says(True, "b")
    fleet.await_taint()


def test_the_cap_holds_while_the_cache_lags(fleet, monkeypatch):
    cache = fleet.worker.watch("hub").cache
    set_modes("b", "c", taint_mode="observe")
    fleet.hub_says(False, "b", "c")
    observation = cache.observe()
    monkeypatch.setattr(cache, "observe", lambda: observation)
    set_modes("b", "c", taint_mode="enforce")
    fleet.assert_nothing_more_is_sent([("b", 200)])


def test_the_last_member_is_never_tainted(fleet):
    set_policy(max_tainted_percent=100)
    fleet.hub_says(False, "b", "c")
    fleet.nodes_ready(False)
    fleet.assert_nothing_more_is_sent([("b", 200), ("c", 200)])
    assert "last untainted member" in Action.objects.get(outcome="skipped").reason


def test_holds_ignore_the_cap_but_count_toward_it(fleet):
    hold("taint", "b")
    fleet.await_taint(name="b")
    fleet.nodes_ready(False)
    fleet.assert_nothing_more_is_sent([("b", 200)])
    hold("taint", "c")
    fleet.await_taint(name="c")


@pytest.mark.parametrize(
    ("end", "named"),
    [
        (lambda each: end_override(each, actor="another"), "another"),
        (lambda _: Override.objects.update(expires_at=timezone.now()), "schedwatch"),
    ],
)
def test_in_manual_mode_a_held_taint_goes_on_and_ends_with_the_hold(fleet, end, named):
    set_modes("cluster", taint_mode="manual")
    held = hold("taint")
    fleet.await_taint()
    end(held)
    fleet.await_taint(False)
    assert list(Action.objects.order_by("pk").values_list("actor", "reason")) == [
        ("operator", "upgrade"),
        (named, "The hold has ended."),
    ]


def test_in_observe_mode_a_hold_writes_nothing_but_pipelines_hear_it(fleet):
    set_modes("cluster", taint_mode="observe")
    hold("taint")
    fleet.assert_nothing_more_is_sent()
    assert (status("cluster").accepting_work, history()) == (False, [("taint", "east", "would")])


def test_holding_it_off_lifts_only_ours_until_the_rules_take_over(fleet):
    fleet.set_taints("cluster.karmada.io/not-ready")
    fleet.nodes_ready(False)
    fleet.await_taint()
    held = hold("untaint")
    fleet.await_taint(False)
    assert (set(fleet.taints()), status("cluster").accepting_work) == ({"cluster.karmada.io/not-ready"}, True)
    end_override(held, actor="operator")
    fleet.await_taint()


def test_a_refused_write_is_one_failed_row_and_is_tried_again(fleet):
    refusal = fleet.to_hub.answer("PATCH", "", status=403)
    fleet.nodes_ready(False)
    fleet.worker.keep_trying()
    failed = Action.objects.get()
    assert (failed.outcome, "403" in failed.reason, failed.tries >= 3) == ("failed", True, True)
    refusal.remove()
    fleet.await_taint()


def test_a_lost_answer_is_settled_by_looking(fleet):
    fleet.to_hub.drop_answer("PATCH", "")
    fleet.nodes_ready(False)
    fleet.worker.await_action(outcome="done")
    assert (fleet.patches(), len(history())) == ([("east", 200)], 1)


def test_an_admin_may_pick_another_effect(fleet):
    fleet.nodes_ready(False)
    fleet.await_taint()
    change_member(Member.objects.get(name="east"), {"chosen_effect": "NoExecute"}, actor="admin")
    fleet.worker.poll_until(lambda: fleet.taints() == {TAINT_KEY: "NoExecute"})


@pytest.mark.parametrize("flavor", ["clusternet"])
def test_an_ambiguous_member_is_left_alone_until_an_admin_links_it(fleet):
    fleet.join("twin", server=fleet.to_cluster.url)
    fleet.worker.poll_until(lambda: Finding.objects.filter(kind="ambiguous_member").count() == 2)
    fleet.nodes_ready(False)
    fleet.assert_nothing_more_is_sent()
    change_member(Member.objects.get(name="twin"), {"chosen_cluster": status("cluster")}, actor="admin")
    fleet.await_taint(name="twin")
    assert fleet.patches() == [("twin", 200)]


def test_a_member_that_leaves_its_hub_keeps_its_history(fleet):
    fleet.hub.api.delete(m.member("karmada", "b"))
    assert fleet.worker.await_state("b", "unknown").removed_at
    fleet.join("b")
    back = fleet.worker.await_state("b", "ready")
    assert (back.removed_at, back.taint_mode, back.events.exists()) == (None, "observe", True)


def test_with_no_hub_the_verdict_is_the_same(rig, cluster):
    cluster.api.create(m.node("n1", ready="Unknown"))
    worker = rig(cluster)
    assert worker.await_state("cluster", "not_ready").accepting_work is False
    cluster.api.set_status(m.node("n1"), m.node_status(True))
    assert worker.await_state("cluster", "ready").accepting_work is True
    hold("taint")
    assert (status("cluster").accepting_work, status("cluster").hub_name, history()) == (False, None, [])


def test_the_end_of_a_hold_gets_its_own_outcome(fleet):
    set_policy(paused=True)
    fleet.nodes_ready(False)
    fleet.worker.poll()
    held = hold("untaint")
    end_override(held, actor="operator")
    fleet.worker.poll()
    assert history(at__gte=held.ended_at) == [("taint", "east", "skipped")]
    fleet.assert_nothing_more_is_sent()
    assert len(history()) == 2


def test_a_failure_after_a_success_is_the_last_word(fleet):
    fleet.to_hub.answer("PATCH", "", status=403, times=1)
    fleet.nodes_ready(False)
    fleet.await_taint()
    fleet.to_hub.answer("PATCH", "", status=403)
    fleet.set_taints()
    fleet.worker.poll_until(lambda: len(fleet.to_hub.requests("PATCH")) > 2)
    fleet.worker.keep_trying()
    assert [outcome for *_, outcome in history()] == ["failed", "done", "failed"]


def test_a_taint_with_no_answer_yet_counts_toward_the_cap(fleet, monkeypatch):
    monkeypatch.setattr(reconcile, "_ANSWERED_FOR", HOUR)
    fleet.to_hub.answer("PATCH", "/b$", status=504)
    fleet.hub_says(False, "b")
    fleet.hub_says(False, "c")
    assert history()[:2] == [("taint", "b", "pending"), ("taint", "c", "skipped")]
    assert fleet.patches() == []


def test_an_unlinked_member_that_carries_our_taint_says_so(fleet):
    fleet.nodes_ready(False)
    fleet.await_taint()
    fleet.join("twin", server=fleet.to_cluster.url)
    fleet.worker.poll_until(lambda: Finding.objects.count() == 2)
    assert [each.name for each in Finding.objects.filter(detail__contains="taint stays on")] == ["east"]


def use_contexts(fleet, lab, *contexts):
    lab.kubeconfig(fleet.worker.kubeconfig, list(contexts))
    fleet.worker.load()
    fleet.worker.poll(times=2)


def as_before(fleet):
    return Context(fleet.cluster, server=fleet.to_cluster.url), Context(fleet.hub, server=fleet.to_hub.url)


def test_a_renamed_hub_keeps_its_members_and_lifts_its_taints(fleet, lab):
    fleet.hub_says(False, "b")
    fleet.await_taint(name="b")
    use_contexts(fleet, lab, as_before(fleet)[0], Context(fleet.hub, name="renamed"))
    assert {each.name for each in Cluster.objects.counted()} == {"cluster", "renamed", "b", "c"}
    fleet.hub_says(True, "b")
    fleet.await_taint(False, name="b")
    assert (status("b").hub_name, status("b").tainted, status("b").removed_at) == ("renamed", False, None)


def test_a_removed_hub_takes_its_members_along_and_says_what_it_leaves(fleet, lab):
    fleet.nodes_ready(False)
    fleet.await_taint()
    use_contexts(fleet, lab, as_before(fleet)[0])
    assert [(each.name, each.hub_name) for each in Cluster.objects.counted().with_status()] == [("cluster", None)]
    assert "no longer" in status("b").reasons[0]
    assert "Our taint stays on east" in status("hub").events.first().reason

    use_contexts(fleet, lab, *as_before(fleet))
    back = fleet.worker.await_state("b", "ready")
    assert (back.removed_at, back.taint_mode, status("cluster").tainted) == (None, "enforce", True)


def test_a_hold_and_the_hubs_entry_outlive_the_first_context(fleet, lab):
    hold("taint")
    fleet.await_taint()
    use_contexts(fleet, lab, Context(fleet.cluster, name="renamed"), as_before(fleet)[1])
    set_modes("renamed", taint_mode="enforce")
    fleet.assert_nothing_more_is_sent([("east", 200)])
    assert (status("renamed").accepting_work, status("renamed").tainted) == (False, True)
    assert {each.name for each in Cluster.objects.counted()} == {"renamed", "hub", "b", "c"}
    use_contexts(fleet, lab, Context(fleet.cluster, name="renamed"), *as_before(fleet))
    with pytest.raises(ValidationError, match="second context for renamed"):
        hold("untaint")


def test_a_second_context_accepts_no_work_while_the_taint_is_due(fleet, lab):
    fleet.nodes_ready(False)
    set_policy(taint_after_seconds=180)
    use_contexts(fleet, lab, *as_before(fleet), Context(fleet.cluster, name="again"))
    again = status("again")
    assert (again.duplicate_of.name, again.taint_due_since, again.accepting_work) == ("cluster", None, False)


def test_the_hubs_word_taints_nothing_that_another_context_sees_well(fleet, lab):
    use_contexts(fleet, lab, *as_before(fleet), Context(fleet.cluster, name="again"))
    fleet.go_blind()
    fleet.hub_says("Unknown", "east")
    fleet.assert_nothing_more_is_sent()
    assert status("cluster").state == "unknown"
    assert "context again" in " ".join(status("cluster").reasons)


def test_a_new_address_whose_cluster_we_cannot_name_taints_nothing(fleet, lab, other_cluster, make_proxy):
    elsewhere = make_proxy(other_cluster)
    elsewhere.answer("GET", "/readyz", status=500, body="[-]etcd failed: reason withheld\nreadyz check failed")
    use_contexts(fleet, lab, Context(other_cluster, name="cluster", server=elsewhere.url), as_before(fleet)[1])
    fleet.worker.poll_until(lambda: status("cluster").state != "ready")
    fleet.assert_nothing_more_is_sent()
    assert status("cluster").state == "unknown"


def test_two_entries_that_disagree_give_one_steady_verdict(fleet, lab):
    fleet.hub.api.create(m.member("ocm", "east", server=fleet.to_cluster.url, ready=False))
    fleet.worker.await_state("cluster", "degraded")
    use_contexts(fleet, lab, as_before(fleet)[1])
    states = status("cluster").events.filter(category="state")
    before = states.count()
    fleet.worker.poll(times=2)
    assert (status("cluster").state, states.count()) == ("not_ready", before)


def delay_the_hubs_watch(fleet):
    delay = fleet.to_hub.stall("GET", "karmada.*watch=")
    fleet.to_hub.drop_connections("karmada.*watch=")
    eventually(lambda: delay.hits)


def is_shown_tainted(fleet):
    poll_once(fleet.worker.watch("hub"))
    member = Member.objects.get(name="east")
    assert member.tainted == any(taint["key"] == TAINT_KEY for taint in member.taints)
    return member.tainted


def test_a_slow_watch_neither_hides_our_write_nor_delays_the_next(fleet):
    delay_the_hubs_watch(fleet)
    hold("taint")
    assert [is_shown_tainted(fleet) for _ in range(3)] == [True] * 3
    hold("untaint")
    assert not is_shown_tainted(fleet)
    assert fleet.patches() == [("east", 200)] * 2


def test_a_taint_that_is_erased_behind_a_slow_watch_comes_back(fleet):
    delay_the_hubs_watch(fleet)
    hold("taint")
    assert is_shown_tainted(fleet)
    fleet.set_taints()
    assert is_shown_tainted(fleet)
    assert (set(fleet.taints()), fleet.patches()) == ({TAINT_KEY}, [("east", 200)] * 2)


@pytest.mark.parametrize("refusal", [{"status": 403}, {"status": 429, "retry_after": 300}])
def test_the_cache_has_the_last_word_on_a_hub_that_refuses_a_second_look(fleet, refusal):
    set_policy(paused=True)
    refused = fleet.to_hub.answer("GET", r"karmada.*/clusters\?limit", **refusal)
    for keys in ((TAINT_KEY,), ()):
        fleet.set_taints(*keys)
        fleet.await_taint(bool(keys))
    assert refused.hits == (1 if "retry_after" in refusal else 2)


@pytest.mark.parametrize("obstacle", ["observe", "manual", "paused"])
def test_a_cap_is_not_blamed_alone_for_what_would_not_be_done_anyway(fleet, obstacle):
    hold("taint", "c")
    fleet.await_taint(name="c")
    set_policy(paused=obstacle == "paused")
    set_modes("b", taint_mode="enforce" if obstacle == "paused" else obstacle)
    fleet.hub_says(False, "b")
    held = Action.objects.get(name="b")
    assert (held.outcome, held.capped) == ("skipped", False)
    assert all(words in held.reason for words in ("cap is reached", obstacle))

    set_policy(paused=False)
    set_modes("b", taint_mode="enforce")
    fleet.worker.poll()
    assert Action.objects.filter(name="b", capped=True).count() == 1


def test_a_long_list_of_taints_leaves_its_end_to_the_next_poll(fleet, monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: time.monotonic() + 20 * len(fleet.to_hub.requests("PATCH")))
    monkeypatch.setattr(reconcile, "time", clock)
    hold("taint", "b"), hold("taint", "c")
    for sent in (1, 2):
        poll_once(fleet.worker.watch("hub"))
        assert len(fleet.patches()) == sent


def test_an_outage_goes_on_when_its_context_is_renamed(fleet, lab):
    fleet.nodes_ready(False)
    fleet.await_taint()
    set_policy(taint_after_seconds=180, untaint_after_seconds=120)
    use_contexts(fleet, lab, Context(fleet.cluster, name="renamed"), as_before(fleet)[1])
    assert fleet.worker.await_state("renamed", "not_ready").accepting_work is False
    set_policy(untaint_after_seconds=0)
    for name in ("n1", "n2"):
        fleet.cluster.api.set_status(m.node(name), m.node_status(True))
    assert fleet.worker.await_state("renamed", "ready").accepting_work is True
    point_out_duplicates()
    assert status("renamed").accepting_work is True


def test_a_hubs_findings_stay_with_it_when_its_old_name_comes_back(fleet, lab):
    fleet.join("twin", server=fleet.to_cluster.url)
    use_contexts(fleet, lab, as_before(fleet)[0], Context(fleet.hub, name="second"))
    fleet.worker.poll_until(lambda: Finding.objects.filter(cluster__name="second").count() == 2)
    use_contexts(fleet, lab, *as_before(fleet), Context(fleet.hub, name="second"))
    assert [each.cluster.name for each in Finding.objects.all()] == ["second", "second"]


def row_of(client, name="cluster"):
    return words(client.get("/", {"cluster": name}))


def test_a_hub_whose_members_cannot_be_read_is_degraded_and_a_due_taint_fails_aloud(fleet, admin_client):
    down = fleet.to_hub.answer("GET", "cluster.karmada.io/v1alpha1", status=503)
    fleet.to_hub.drop_connections("karmada")
    assert "members cannot be read" in fleet.worker.await_state("hub", "degraded").reasons[0]
    dialog = words(admin_client.get(f"/clusters/{status('cluster').pk}/override/taint/"))
    assert ("cannot read the members" in dialog, "goes on at" in dialog) == (True, False)

    fleet.nodes_ready(False)
    assert fleet.worker.await_action(outcome="failed").code == "hub_unreadable"
    assert "Not tainted at the hub: the hub's members cannot be read" in row_of(admin_client)
    evaluate_alerts()
    assert list(Alert.objects.values_list("kind", "code")) == [("action_failed", "hub_unreadable")]
    down.remove()
    fleet.await_taint()


@pytest.fixture
def subscription(hub):
    hub.install_crds(crds.SUBSCRIPTIONS)
    eventually(lambda: "apps.clusternet.io" in str(hub.api.get("/apis")))
    spec, bound = {"schedulingBySubGroup": True}, {"bindingClusters": ["clusternet-east/east"]}
    fields = {"metadata": {"namespace": "default"}, "spec": spec, "status": bound}
    return hub.api.create(m.manifest("apps.clusternet.io/v1alpha1", "Subscription", "shop", **fields))


@pytest.mark.parametrize("flavor", ["clusternet"])
@pytest.mark.parametrize("readable", [True, False])
def test_the_default_taint_undeploys_no_subgroup_subscription(subscription, fleet, admin_client, readable):
    if not readable:
        refusal = fleet.to_hub.answer("GET", "/subscriptions", status=403)
        fleet.to_hub.drop_connections("/subscriptions")
        fleet.worker.poll_until(lambda: "subscriptions" in status("hub").unread)
    why = "default/shop has schedulingBySubGroup" if readable else "cannot read the hub's subscriptions"
    assert why in words(admin_client.get(f"/clusters/{status('cluster').pk}/override/taint/"))
    fleet.nodes_ready(False)
    fleet.assert_nothing_more_is_sent()
    assert why in Action.objects.get(outcome="skipped").reason

    if not readable:
        refusal.remove()
    fleet.hub.api.patch(subscription, {"spec": {"schedulingBySubGroup": False}})
    fleet.await_taint()


def test_a_hold_warns_of_the_cap_and_the_next_failure_gets_no_false_countdown(fleet, admin_client):
    assert "no other member is tainted" in words(admin_client.get(f"/clusters/{status('b').pk}/override/taint/"))
    hold("taint", "b")
    set_policy(taint_after_seconds=180)
    fleet.nodes_ready(False)
    assert "Will be tainted" not in row_of(admin_client)
    set_policy(taint_after_seconds=0)
    fleet.worker.await_action(outcome="skipped")
    assert "cap on taints is reached" in row_of(admin_client)
    assert "Hold taint on" in row_of(admin_client)


def test_an_effect_that_is_only_wanted_is_not_shown_as_applied(fleet, admin_client):
    member = Member.objects.get(name="east")
    change_member(member, {"chosen_effect": "NoExecute"}, actor="admin")
    fleet.nodes_ready(False)
    fleet.await_taint()
    set_modes("cluster", taint_mode="observe")
    outcome = words(admin_client.post(f"/settings/links/{member.pk}/", {"chosen_effect": "NoSchedule"}, follow=True))
    assert "with the effect NoExecute" in outcome
    assert "Nothing will be written" in outcome
    assert "The hub has NoExecute" in words(admin_client.get("/settings/links/"))
    shown = admin_client.get(f"/api/v1/members/{member.pk}/").json()
    assert (shown["effect"], shown["applied_effect"]) == ("NoSchedule", "NoExecute")


def test_a_taint_that_observe_mode_leaves_behind_is_a_finding_that_an_admin_can_lift(fleet, admin_client):
    fleet.nodes_ready(False)
    fleet.await_taint()
    assert "stays on after the cluster recovers" in words(
        admin_client.get("/settings/modes/change/", {"id": status("cluster").pk})
    )
    set_modes("cluster", taint_mode="observe")
    lift = f"/settings/links/{Member.objects.get(name='east').pk}/lift/"
    admin_client.post(lift, {"reason": "Too early"})
    assert fleet.worker.await_action(actor="admin", outcome="skipped").code == "still_wanted"

    fleet.nodes_ready(True)
    assert fleet.worker.poll_until(Finding.objects.first).kind == "stale_taint"
    assert "Our taint is still on at the hub" in row_of(admin_client)
    assert lift in admin_client.get("/findings/").text
    fleet.assert_nothing_more_is_sent([("east", 200)])
    admin_client.post(lift, {"reason": "It has recovered"})
    fleet.await_taint(False)
    fleet.worker.poll_until(lambda: not Finding.objects.exists())


def test_undoing_a_wrong_link_lifts_the_taint_that_it_caused(fleet):
    fleet.hub.api.delete(m.member("karmada", "east"))
    fleet.worker.poll_until(lambda: Member.objects.count() == 2)
    change_member(Member.objects.get(name="b"), {"chosen_cluster": status("cluster")}, actor="admin")
    fleet.nodes_ready(False)
    fleet.await_taint(name="b")
    change_member(Member.objects.get(name="b"), {"chosen_cluster": None}, actor="admin")
    fleet.await_taint(False, name="b")
    assert history(actor="admin") == [("untaint", "b", "done")]


def test_undoing_a_wrong_link_during_a_pause_lifts_the_taint_once_writes_resume(fleet, admin_client):
    fleet.hub.api.delete(m.member("karmada", "east"))
    fleet.worker.poll_until(lambda: Member.objects.count() == 2)
    member = Member.objects.get(name="b")
    change_member(member, {"chosen_cluster": status("cluster")}, actor="admin")
    fleet.nodes_ready(False)
    fleet.await_taint(name="b")
    set_policy(paused=True)
    change_member(member, {"chosen_cluster": None}, actor="admin")
    fleet.assert_nothing_more_is_sent([("b", 200)])
    assert history(actor="admin") == [("untaint", "b", "pending")]
    assert "waits until writes are resumed" in words(admin_client.get(f"/settings/links/{member.pk}/outcome/"))

    set_policy(paused=False)
    fleet.await_taint(False, name="b")
    assert history(actor="admin") == [("untaint", "b", "done")]
    assert Action.objects.get(actor="admin").code == ""


def test_a_link_that_is_put_back_during_a_pause_keeps_its_taint(fleet):
    fleet.nodes_ready(False)
    fleet.await_taint()
    set_policy(paused=True)
    for chosen in (status("hub"), None):
        change_member(Member.objects.get(name="east"), {"chosen_cluster": chosen}, actor="admin")
        fleet.worker.poll(times=2)
    set_policy(paused=False)
    assert fleet.worker.await_action(actor="admin", outcome="skipped").code == "still_wanted"
    fleet.assert_nothing_more_is_sent([("east", 200)])


def test_a_taint_that_outlasts_its_hold_comes_off_in_nobodys_name(fleet):
    held = hold("taint")
    fleet.await_taint()
    fleet.nodes_ready(False)
    end_override(held, actor="another")
    fleet.nodes_ready(True)
    fleet.await_taint(False)
    assert Action.objects.get(kind="untaint").actor == "schedwatch"


def test_a_pause_that_is_over_is_not_blamed_any_more(fleet, admin_client):
    set_policy(paused=True)
    held = hold("taint")
    fleet.worker.await_action(outcome="skipped")
    end_override(held, actor="operator")
    set_policy(paused=False)
    fleet.worker.poll()
    assert "paused" not in row_of(admin_client)
    assert "are paused" not in words(admin_client.get(f"/clusters/{status('cluster').pk}/"))
