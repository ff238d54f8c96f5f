"""Deletes on a real API server. Each "must not act" case asserts on what the server received."""

import itertools
from contextlib import nullcontext
from datetime import timedelta

import pytest
from django.utils import timezone

from dashboard.demo import manifests as m
from dashboard.demo.plane import Context
from dashboard.pages.links import delete_url
from dashboard.services.actions import request_delete
from scheduling.gate import reconcile
from scheduling.gate.audit import abandon
from scheduling.gate.deletes import Delete, new_delete
from scheduling.models import Action, Cluster, Finding, NotOwner, Override, Window
from tests.support.rig import changes_sent, history, make_orphan, poll_once, set_modes, set_policy, status
from tests.support.waiting import eventually

pytestmark = [pytest.mark.real, pytest.mark.both_databases]

POD = "/api/v1/namespaces/default/pods/db-0"
CLAIM = "/api/v1/namespaces/default/persistentvolumeclaims/data-db-0"
SET = "/apis/apps/v1/namespaces/default/statefulsets/db"
HOUR = timedelta(hours=1)


@pytest.fixture
def proxy(cluster, make_proxy):
    return make_proxy(cluster)


@pytest.fixture
def worker(rig, cluster, proxy):
    cluster.api.create(m.node("n1"))
    started = rig(Context(cluster, server=proxy.url))
    started.poll()
    set_modes("cluster", cleanup_mode="enforce")
    return started


def deletes(plane):
    return [(path.rpartition("/")[2], code) for verb, path, code in changes_sent(plane) if verb == "delete"]


def assert_left_alone(worker, plane, outcome, words):
    action = worker.await_action(outcome=outcome)
    assert words in action.reason
    worker.keep_trying()
    assert changes_sent(plane) == []
    assert Action.objects.filter(reason__contains=words).count() == 1
    return action


def ask(kind="delete_pod", namespace="default", name="db-0", **fields):
    who = {"kind": kind, "namespace": namespace, "name": name}
    return request_delete(actor="operator", cluster=status("cluster"), reason="asked", **who, **fields)


def outcome_of(action, worker):
    worker.poll()
    action.refresh_from_db()
    return action.outcome


def test_an_orphan_is_deleted_and_the_real_controller_mends_it(worker, cluster):
    cluster.start_controllers()
    secret = m.container(env=[{"name": "PASSWORD", "value": "hush"}], args=["--key=hush"])
    cluster.api.create(m.statefulset("db", pod_spec={"containers": [secret]}))
    orphan = eventually(lambda: cluster.api.find(POD))

    def deleted():
        # The controller may sync the new set once more at any time, and then makes the claim again by itself.
        if cluster.api.find(CLAIM):
            cluster.api.delete(CLAIM)
        worker.poll()
        return Action.objects.filter(outcome="done").first()

    done = eventually(deleted)
    assert (done.kind, done.name, done.uid, done.actor) == (
        "delete_pod",
        "db-0",
        orphan["metadata"]["uid"],
        "schedwatch",
    )
    assert "PASSWORD" in str(done.manifest)
    assert "hush" not in str(done.manifest)
    (request,) = (each for each in cluster.writes() if each.verb == "delete")
    assert request.body["preconditions"] == {name: orphan["metadata"][name] for name in ("uid", "resourceVersion")}
    eventually(lambda: cluster.api.find(CLAIM) and cluster.api.find(POD))
    worker.poll_until(lambda: not Finding.objects.exists())


def test_the_action_is_stored_before_the_request(worker, cluster, monkeypatch):
    client = worker.watch("cluster").gate.client
    request, stored_first = client.request, []

    def spy(method, *arguments, **options):
        if method == "DELETE":
            stored_first.extend(history())
        return request(method, *arguments, **options)

    monkeypatch.setattr(client, "request", spy)
    make_orphan(cluster)
    worker.await_action(outcome="done")
    assert stored_first == [("delete_pod", "db-0", "pending")]


@pytest.mark.parametrize("mode", ["observe", "manual"])
def test_other_modes_only_say_what_they_would_do(worker, cluster, mode):
    set_modes("cluster", cleanup_mode=mode)
    make_orphan(cluster)
    assert_left_alone(worker, cluster, "would", f"cleanup_mode is {mode}")
    set_modes("cluster", cleanup_mode="enforce")
    worker.poll()
    assert deletes(cluster) == [("db-0", 200)]


def test_a_pause_stops_it(worker, cluster):
    set_policy(paused=True)
    make_orphan(cluster)
    assert_left_alone(worker, cluster, "skipped", "paused")


def test_the_delay_counts_only_time_that_we_watched(worker, cluster):
    set_policy(cleanup_after_seconds=300)
    make_orphan(cluster)
    worker.poll_until(Finding.objects.exists)
    long_ago = timezone.now() - HOUR
    Finding.objects.update(since=long_ago)
    Cluster.objects.update(claims_watched_since=long_ago, judged_at=long_ago)  # We were off for an hour.
    worker.keep_trying()
    assert (changes_sent(cluster), history()) == ([], [])

    Cluster.objects.update(claims_watched_since=timezone.now() - timedelta(seconds=300))
    worker.poll()
    assert deletes(cluster) == [("db-0", 200)]


def bind(plane):
    plane.api.bind(plane.api.get(POD), "n1")


def recreate(plane):
    plane.api.delete(POD)
    make_orphan(plane)


@pytest.mark.parametrize(
    ("meddle", "words"),
    [
        (bind, "has been scheduled"),
        (recreate, "was recreated"),
        (lambda plane: plane.api.delete(POD), "already gone"),
        (lambda plane: plane.api.patch(POD, {"metadata": {"ownerReferences": None}}), "owner changed"),
    ],
)
def test_a_pod_that_changes_during_the_checks_gets_no_delete(worker, cluster, proxy, meddle, words):
    proxy.after("GET", CLAIM, lambda: meddle(cluster), times=1)
    make_orphan(cluster)
    assert words in worker.await_action(outcome="skipped").reason
    assert changes_sent(cluster) == []


@pytest.mark.parametrize("meddle", [bind, recreate])
def test_a_pod_that_changes_after_the_checks_is_kept_by_the_preconditions(worker, cluster, proxy, meddle):
    proxy.before("DELETE", POD, lambda: meddle(cluster), times=1)
    make_orphan(cluster)
    assert "changed between" in worker.await_action(outcome="skipped").reason
    assert deletes(cluster) == [("db-0", 409)]
    assert cluster.api.find(POD)


def test_a_claim_that_the_cache_has_not_seen_yet_saves_the_pod(worker, cluster, proxy):
    proxy.before("GET", SET, lambda: cluster.api.create(m.claim("data-db-0")), times=1)
    make_orphan(cluster)
    assert_left_alone(worker, cluster, "skipped", "data-db-0 exists")


@pytest.mark.parametrize("path", [CLAIM, SET, r"/persistentvolumes\?limit"])
@pytest.mark.parametrize(("code", "body"), [(403, None), (500, None), (404, "<html>no such route</html>")])
def test_a_refused_lookup_is_a_failure_never_a_missing_object(worker, cluster, proxy, path, code, body):
    refusal = proxy.answer("GET", path, status=code, body=body)
    make_orphan(cluster)
    assert_left_alone(worker, cluster, "failed", str(code))
    assert str(code) in Finding.objects.get().held_back
    refusal.remove()
    worker.keep_trying(1)
    assert deletes(cluster) == [("db-0", 200)]


def after(*steps):
    def prepare(plane):
        for step in steps:
            step(plane)

    return prepare


PROTECT = {"schedwatch/protect": "true"}
OBJECTIONS = {
    "a volume waits for its claim": (
        after(lambda plane: plane.api.create(m.volume("pv", claim="data-db-0")), make_orphan),
        "PersistentVolume pv still names",
    ),
    "a restore is in progress": (
        lambda plane: make_orphan(plane, pod={"labels": {"velero.io/restore-name": "r"}}),
        "comes from a restore",
    ),
    "the pod is annotated": (lambda plane: make_orphan(plane, pod={"annotations": PROTECT}), "schedwatch/protect"),
    "the set is annotated": (
        after(make_orphan, lambda plane: plane.api.patch(SET, {"metadata": {"annotations": PROTECT}})),
        "StatefulSet has the annotation",
    ),
    "the set is gone": (after(make_orphan, lambda plane: plane.api.delete(SET)), "StatefulSet is gone"),
    "the set was recreated": (
        after(make_orphan, lambda plane: plane.api.delete(SET), lambda plane: plane.api.create(m.statefulset("db"))),
        "StatefulSet was recreated",
    ),
    "the set is being deleted": (
        after(
            make_orphan,
            lambda plane: plane.api.patch(SET, {"metadata": {"finalizers": ["example.com/hold"]}}),
            lambda plane: plane.api.delete(SET),
        ),
        "being deleted",
    ),
    "the claim only looks like a template's": (
        lambda plane: make_orphan(plane, templates=["logs"]),
        "not from a template",
    ),
    "a lower ordinal is not Ready": (lambda plane: make_orphan(plane, ordinal=1, replicas=2), "waits for db-0"),
    "the set was scaled down": (lambda plane: make_orphan(plane, replicas=0), "no longer wants"),
}


@pytest.mark.parametrize(("prepare", "words"), OBJECTIONS.values(), ids=list(OBJECTIONS))
def test_objections(worker, cluster, prepare, words):
    prepare(cluster)
    assert_left_alone(worker, cluster, "skipped", words)


def test_a_ready_lower_ordinal_and_a_parallel_set_are_no_objection(worker, cluster):
    make_orphan(cluster, replicas=2, pod={"node": "n1"})
    make_orphan(cluster, ordinal=1)
    make_orphan(cluster, "wide", ordinal=1, replicas=2, podManagementPolicy="Parallel")
    worker.poll_until(lambda: len(history(outcome="done")) == 2)
    assert sorted(deletes(cluster)) == [("db-1", 200), ("wide-1", 200)]


def test_a_slow_round_leaves_the_rest_of_its_cleanups_to_the_next_poll(worker, cluster, proxy, monkeypatch):
    monkeypatch.setattr(reconcile, "_CLEANUP_SECONDS", 0.5)
    proxy.stall("GET", "/statefulsets/", seconds=0.6)
    set_policy(cleanup_after_seconds=300)
    make_orphan(cluster, "a"), make_orphan(cluster, "b")
    worker.poll_until(lambda: Finding.objects.count() == 2)
    set_policy(cleanup_after_seconds=0)
    assert len(worker.poll_until(lambda: deletes(cluster))) == 1
    worker.poll_until(lambda: len(deletes(cluster)) == 2)


def test_slow_rounds_reach_the_end_of_the_list_while_settings_keep_changing(worker, cluster, proxy, monkeypatch):
    monkeypatch.setattr(reconcile, "_CLEANUP_SECONDS", 0.2)
    proxy.stall("GET", "/statefulsets/", seconds=0.3)
    cluster.api.create(m.volume("a", claim="data-a-0"))
    make_orphan(cluster, "a")
    worker.await_action(outcome="skipped")
    make_orphan(cluster, "b")
    caps = itertools.count(10)
    worker.poll_until(lambda: set_policy(max_deletes_per_hour=next(caps)) or deletes(cluster))
    assert deletes(cluster) == [("b-0", 200)]


def test_everything_else_is_only_reported(worker, cluster):
    cluster.api.create(m.pod("bare", claims=["data-bare"]))
    cluster.api.create(m.pod("homeless", node="gone"))
    cluster.api.create(m.reservation("failed", node="n1", phase="Failed"))
    worker.poll_until(lambda: Finding.objects.count() == 3)
    worker.keep_trying()
    assert (changes_sent(cluster), history()) == ([], [])


@pytest.mark.parametrize("scope", [{}, {"namespace": "default"}, {"namespace": "default", "name": "db-0"}])
def test_a_protection_holds_until_it_expires(worker, cluster, scope):
    until = {"cluster": status("cluster"), "kind": "protect", "expires_at": timezone.now() + HOUR}
    Override.objects.create(**until, namespace="elsewhere")
    protection = Override.objects.create(**until, **scope, actor="operator", reason="a migration")
    make_orphan(cluster)
    assert_left_alone(worker, cluster, "skipped", "a migration")
    assert outcome_of(ask(), worker) == "skipped"
    Override.objects.filter(pk=protection.pk).update(expires_at=timezone.now())
    worker.poll()
    assert deletes(cluster) == [("db-0", 200)]


def test_the_hourly_cap_is_shared_by_two_contexts_and_by_people(rig, cluster):
    set_policy(max_deletes_per_hour=2)
    worker = rig(cluster, Context(cluster, name="again"))
    worker.poll()
    set_modes("cluster", "again", cleanup_mode="enforce")
    for name in ("a", "b", "c", "db"):
        make_orphan(cluster, name)
    worker.poll_until(lambda: Action.objects.filter(reason__contains="cap of 2", name="db-0").count() == 2)
    assert outcome_of(ask(), worker) == "skipped"
    worker.keep_trying()
    assert len(deletes(cluster)) == 2

    Action.objects.filter(outcome="done").update(sent_at=timezone.now() - HOUR)
    worker.keep_trying(1)
    assert sorted(deletes(cluster)) == [(f"{name}-0", 200) for name in ("a", "b", "c", "db")]


def test_a_pod_that_keeps_coming_back_is_left_alone(worker, cluster):
    for count in (1, 2, 3):
        make_orphan(cluster)
        worker.poll_until(lambda count=count: len(history(outcome="done")) == count)
    make_orphan(cluster)
    worker.poll_until(lambda: Finding.objects.filter(held_back__contains="come back broken 3 times").exists())
    assert len(deletes(cluster)) == 3


def test_a_cluster_that_cannot_be_read_gets_no_action(worker, cluster, proxy):
    set_policy(cleanup_after_seconds=300)
    make_orphan(cluster)
    worker.poll_until(Finding.objects.exists)
    proxy.answer("GET", "/nodes", status=403)
    proxy.drop_connections("/nodes")
    worker.await_state("cluster", "unknown")
    set_policy(cleanup_after_seconds=0)
    assert outcome_of(ask(), worker) == "skipped"
    worker.keep_trying()
    assert changes_sent(cluster) == []


def test_a_cluster_swapped_behind_the_address_gets_no_delete(worker, cluster, proxy):
    set_policy(cleanup_after_seconds=300)
    make_orphan(cluster)
    worker.poll_until(Finding.objects.exists)
    proxy.answer("GET", "/namespaces/kube-system$", status=200, body={"metadata": {"uid": "another"}})
    assert outcome_of(ask(), worker) != "done"
    assert changes_sent(cluster) == []


def test_a_worker_that_lost_the_cluster_stores_and_sends_nothing(worker, cluster):
    make_orphan(cluster)
    watch = worker.watch("cluster")
    eventually(lambda: watch.cache.observe().snapshot.pods)
    Cluster.objects.update(owner="another")
    with pytest.raises(NotOwner):
        poll_once(watch)
    assert (changes_sent(cluster), history(), Finding.objects.count()) == ([], [], 0)


@pytest.mark.parametrize(
    ("change", "error"),
    [
        (lambda: set_policy(paused=True), None),
        (lambda: set_modes("cluster", cleanup_mode="observe"), None),
        (
            lambda: Override.objects.create(
                cluster=status("cluster"), kind="protect", expires_at=timezone.now() + HOUR
            ),
            None,
        ),
        (lambda: Cluster.objects.update(owner="another"), NotOwner),
    ],
    ids=["pause", "mode", "protection", "owner"],
)
def test_a_change_of_mind_during_the_checks_is_heard(worker, cluster, monkeypatch, change, error):
    check_live = Delete.check_live
    monkeypatch.setattr(Delete, "check_live", lambda *arguments: (check_live(*arguments), change())[0])
    make_orphan(cluster)
    with pytest.raises(error) if error else nullcontext():
        worker.await_action()
    assert changes_sent(cluster) == []


def test_a_lost_answer_is_settled_by_looking(worker, cluster, proxy):
    proxy.drop_answer("DELETE", POD)
    make_orphan(cluster)
    assert worker.await_action().outcome == "pending"
    assert "answer was lost" in worker.await_action(outcome="done").reason
    assert (deletes(cluster), len(history())) == ([("db-0", 200)], 1)


def test_a_deleted_pod_that_the_cache_still_shows_is_not_tried_again(worker, cluster, monkeypatch):
    make_orphan(cluster)
    cache = worker.watch("cluster").cache
    observation = eventually(lambda: (now := cache.observe()).snapshot.pods and now)
    monkeypatch.setattr(cache, "observe", lambda: observation)
    worker.keep_trying()
    assert history() == [("delete_pod", "db-0", "done")]


def test_an_action_that_a_crash_left_open_blocks_a_second_until_it_is_settled(worker, cluster):
    uid = make_orphan(cluster)["metadata"]["uid"]
    left = new_delete(status("cluster"), "delete_pod", "default", "db-0", uid, motive="an orphan")
    left.sent_at = timezone.now()
    left.save()
    worker.poll_until(Finding.objects.exists)
    worker.keep_trying()
    assert changes_sent(cluster) == []
    Action.objects.update(sent_at=timezone.now() - HOUR)
    worker.await_action(outcome="done")
    assert [outcome for *_, outcome in history()] == ["failed", "done"]


@pytest.mark.parametrize(("mode", "outcome"), [("observe", "would"), ("manual", "done")])
def test_a_manual_delete_needs_the_mode_but_no_delay(worker, cluster, mode, outcome):
    set_modes("cluster", cleanup_mode=mode)
    set_policy(cleanup_after_seconds=300)
    make_orphan(cluster)
    assert outcome_of(ask(), worker) == outcome
    assert len(deletes(cluster)) == (outcome == "done")


def test_a_manual_delete_is_for_the_pod_that_was_seen(worker, cluster):
    set_modes("cluster", cleanup_mode="manual")
    make_orphan(cluster)
    worker.poll_until(Finding.objects.exists)
    action = ask()
    recreate(cluster)
    assert outcome_of(action, worker) == "skipped"
    assert changes_sent(cluster) == []


@pytest.mark.parametrize(
    "pod", [m.pod("db-0", node="n1"), m.pod("db-0", claims=["data-db-0"])], ids=["healthy", "bare"]
)
def test_a_manual_delete_is_checked_like_any_other(worker, cluster, pod):
    cluster.api.create(pod)
    assert outcome_of(ask(), worker) == "skipped"
    assert changes_sent(cluster) == []


RESERVATIONS = {
    "failed": (m.reservation("r", node="n1", phase="Failed"), "done"),
    "past due": (m.reservation("r", node="n1", expires="2020-01-01T00:00:00Z"), "done"),
    "its node is gone": (m.reservation("r", node="gone"), "done"),
    "in use": (m.reservation("r", node="n1"), "skipped"),
    "not scheduled yet": (m.reservation("r"), "skipped"),
    "a zero ttl never expires": (m.reservation("r", node="n1", ttl="0s", expires="2020-01-01T00:00:00Z"), "skipped"),
    "a junk ttl leaves us unsure": (m.reservation("r", node="n1", ttl="1d", expires="2020-01-01T00:00:00Z"), "skipped"),
    "annotated": (m.reservation("r", node="gone") | {"metadata": {"name": "r", "annotations": PROTECT}}, "skipped"),
}


@pytest.mark.parametrize(("reservation", "outcome"), RESERVATIONS.values(), ids=list(RESERVATIONS))
def test_releasing_a_reservation(worker, cluster, reservation, outcome):
    stored = cluster.api.create(reservation)["metadata"]
    assert outcome_of(ask("delete_reservation", "", "r"), worker) == outcome
    sent = [each.body["preconditions"] for each in cluster.writes() if each.verb == "delete"]
    assert sent == [{"uid": stored["uid"], "resourceVersion": stored["resourceVersion"]}] * (outcome == "done")


def test_each_manual_delete_looks_at_the_volumes_anew(worker, cluster, proxy):
    set_policy(cleanup_after_seconds=300)
    make_orphan(cluster, "first")
    make_orphan(cluster)
    proxy.before("DELETE", "first-0", lambda: cluster.api.create(m.volume("pv", claim="data-db-0")))
    ask(name="first-0")
    assert outcome_of(ask(), worker) == "skipped"
    assert deletes(cluster) == [("first-0", 200)]


def test_a_delete_with_no_answer_yet_counts_toward_the_cap(worker, cluster, proxy):
    set_policy(max_deletes_per_hour=1, cleanup_after_seconds=300)
    make_orphan(cluster, "first")
    make_orphan(cluster)
    proxy.answer("DELETE", "first-0", status=504)
    ask(name="first-0")
    assert outcome_of(ask(), worker) == "skipped"
    assert changes_sent(cluster) == []


@pytest.mark.parametrize("loss", ["its context", "sight of it", "the right to look"])
def test_no_action_stays_pending_for_ever(worker, cluster, proxy, lab, other_cluster, loss):
    left = new_delete(status("cluster"), "delete_pod", "default", "db-0", "uid", motive="an orphan")
    if loss == "its context":
        lab.kubeconfig(worker.kubeconfig, [other_cluster])
    elif loss == "sight of it":
        proxy.drop("*", "")
        worker.await_state("cluster", "unknown")
    else:
        proxy.answer("GET", POD, status=403)
    left.sent_at = timezone.now() - HOUR
    left.save()
    assert outcome_of(left, worker) == "failed"
    assert "outcome is unknown" in left.reason


def test_a_protection_that_ends_on_another_context_is_heard_at_once(rig, cluster):
    worker = rig(cluster, Context(cluster, name="again"))
    worker.poll()
    set_policy(poll_seconds=600)
    set_modes("cluster", cleanup_mode="enforce")
    Override.objects.create(cluster=status("again"), kind="protect", expires_at=timezone.now() + HOUR)
    make_orphan(cluster)
    worker.await_action(outcome="skipped", cluster__name="cluster")
    Override.objects.update(ended_at=timezone.now())
    worker.poll()
    assert deletes(cluster) == [("db-0", 200)]


def test_a_statefulsets_name_protects_its_pods_and_no_others(worker, cluster):
    scope = {"cluster": status("cluster"), "namespace": "default", "name": "db"}
    Override.objects.create(**scope, kind="protect", actor="operator", expires_at=timezone.now() + HOUR)
    make_orphan(cluster), make_orphan(cluster, "db-replica")
    worker.poll_until(lambda: len(history()) == 2)
    worker.keep_trying()
    assert deletes(cluster) == [("db-replica-0", 200)]


def outdated_orphan(plane, strategy):
    """The real controller makes the pod and sees the new template. It is stopped before the claim goes."""
    plane.start_controllers()
    plane.api.create(m.statefulset("db", updateStrategy=strategy))
    eventually(lambda: plane.api.find(POD))
    plane.api.patch(
        SET, {"spec": {"template": {"spec": {"containers": [m.container(image="registry.example/app:2")]}}}}
    )
    eventually(lambda: plane.api.get(SET)["status"].get("observedGeneration") == 2)
    plane.stop_controllers()
    plane.api.delete(CLAIM)


def plan(client):
    (finding,) = client.get("/api/v1/findings/").json()["results"]
    return finding["plan"]


def image_it_comes_back_on(plane):
    plane.start_controllers()
    return eventually(lambda: plane.api.find(POD))["spec"]["containers"][0]["image"]


def test_no_automatic_delete_changes_a_pods_revision(worker, cluster, admin_client):
    outdated_orphan(cluster, {"type": "OnDelete"})
    worker.poll_until(history)
    worker.keep_trying()
    assert (history(), changes_sent(cluster)) == ([("delete_pod", "db-0", "skipped")], [])
    assert (plan(admin_client)["at"], plan(admin_client)["automatic"]["code"]) == (None, "new_revision")

    dialog = admin_client.get(delete_url(status("cluster").pk, "delete_pod", "default", "db-0", "uid"))
    assert "would come back on db-" in dialog.text
    assert outcome_of(ask(), worker) == "done"
    assert image_it_comes_back_on(cluster) == "registry.example/app:2"


def test_a_partition_keeps_the_revision_so_the_pod_is_deleted(worker, cluster):
    outdated_orphan(cluster, {"type": "RollingUpdate", "rollingUpdate": {"partition": 1}})
    worker.await_action(outcome="done")
    assert image_it_comes_back_on(cluster) == "registry.example/app:1"


def test_a_person_who_was_not_told_of_a_new_revision_has_to_ask_again(worker, cluster):
    set_policy(cleanup_after_seconds=300)
    outdated_orphan(cluster, {"type": "OnDelete"})
    unwarned = ask()
    assert (outcome_of(unwarned, worker), unwarned.code, changes_sent(cluster)) == ("skipped", "new_revision", [])


@pytest.mark.parametrize("case", ["the set is annotated", "a restore is in progress", "a volume waits for its claim"])
def test_what_the_live_checks_would_find_is_said_before_the_countdown_ends(worker, cluster, admin_client, case):
    set_policy(cleanup_after_seconds=300)
    prepare, words = OBJECTIONS[case]
    prepare(cluster)
    worker.poll_until(lambda: Finding.objects.exists() and words in plan(admin_client)["sentence"])
    assert (plan(admin_client)["at"], history()) == (None, [])
    assert "Delete now" not in admin_client.get("/findings/").text


def test_a_reservation_that_a_finalizer_keeps_is_shown_as_terminating(worker, cluster, admin_client):
    held = m.reservation("r", node="n1", expires="2020-01-01T00:00:00Z")
    held["metadata"]["finalizers"] = ["example.com/hold"]
    cluster.api.create(held)
    action = ask("delete_reservation", "", "r")
    assert outcome_of(action, worker) == "done"
    assert "stays terminating until its finalizer example.com/hold" in action.reason
    worker.poll_until(lambda: "Terminating, held by example.com/hold" in admin_client.get("/reservations/").text)
    assert ">Release<" not in admin_client.get("/reservations/").text


def test_a_ttl_that_cannot_be_read_has_one_account(worker, cluster, admin_client):
    cluster.api.create(m.reservation("r", node="n1", ttl="1d"))
    worker.poll_until(lambda: status("cluster").reservations.filter(phase="Available").exists())
    assert ">unknown<" in admin_client.get("/reservations/").text
    findings = admin_client.get("/findings/").text
    assert ("expiry is unknown" in findings, "leave it out" in findings) == (True, False)
    assert status("cluster").reserved["cpu"] == 4000


def test_a_right_that_was_just_granted_is_read_when_a_mode_is_saved(rig, cluster, make_proxy, admin_client):
    proxy = make_proxy(cluster)
    nothing = {"status": {"resourceRules": [], "nonResourceRules": []}}
    refusal = proxy.answer("POST", "selfsubjectrulesreviews", status=201, body=nothing)
    set_policy(poll_seconds=600)
    worker = rig(Context(cluster, server=proxy.url))
    worker.poll_until(lambda: status("cluster").access)
    refusal.remove()
    saved = admin_client.post(f"/settings/modes/change/?id={status('cluster').pk}", {"cleanup_mode": "manual"})
    assert "Reading our rights again" in admin_client.get(saved.url).text
    worker.poll()
    outcome = admin_client.get(saved.url)
    assert ("will refuse" in outcome.text, outcome.context["waiting"]) == (False, False)


def test_owners_of_a_reservation_are_summed_exactly_as_koordinator_does(worker, cluster):
    stored = cluster.api.create(m.reservation("r", node="n1", requests={"memory": "8Gi"}))
    pods = [
        cluster.api.create(m.pod(name, node="n1", requests={"memory": "1.1Gi"}, annotations=m.charged_to(stored)))
        for name in "abc"
    ]
    owners = [{key: pod["metadata"][key] for key in ("namespace", "name", "uid")} for pod in pods]
    cluster.api.set_status(stored, {"allocated": {"memory": "3543348019200m"}, "currentOwners": owners})
    counted = status("cluster").reservations
    row = worker.poll_until(
        lambda: (row := counted.first()) and len(row.owners) == len(row.reported_owners) == 3 and row
    )
    assert (row.allocated, row.leaked, Finding.objects.count()) == ({"memory": 3543348020}, {}, 0)


def test_pending_groups_are_marked_old_while_explaining_them_fails(worker, cluster, admin_client, monkeypatch):
    cluster.api.create(m.pod("first", requests={"cpu": "100"}))
    worker.poll_until(status("cluster").pending_groups.exists)
    monkeypatch.setattr("scheduling.polling.persist.explain_stages", lambda _: None)
    cluster.api.create(m.pod("second"))
    worker.poll_until(lambda: "Old: cannot be read now" in admin_client.get("/pending/").text)
    assert [row["stale"] for row in admin_client.get("/api/v1/pending/").json()["results"]] == [True]


def test_a_window_that_nobody_has_planned_yet_protects_from_the_first_poll(worker, cluster):
    Window.objects.create(name="freeze", cron="* * * * *", minutes=5, overrides=["protect"])
    make_orphan(cluster)
    assert_left_alone(worker, cluster, "skipped", "window freeze")
    Window.objects.all().delete()
    worker.poll_until(lambda: deletes(cluster) == [("db-0", 200)])


def test_a_delete_whose_outcome_is_unknown_counts_toward_the_cap(worker, cluster):
    set_policy(max_deletes_per_hour=1)
    lost = new_delete(status("cluster"), "delete_pod", "default", "lost-0", "uid", motive="Its claim is gone.")
    lost.outcome, lost.sent_at = "pending", timezone.now()
    lost.save()
    abandon(Action.objects.all(), "Its context was removed")
    make_orphan(cluster)
    assert_left_alone(worker, cluster, "skipped", "The cap of 1")
