"""From verdicts to the rows of incidents. Polls are 15 s apart, and times are in seconds from the first."""

from dataclasses import replace

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from dashboard.demo import manifests as m
from dashboard.services.forgetting import forget_cluster
from scheduling.alerts import evaluate_alerts
from scheduling.availability import note_gate
from scheduling.kinds.lease import CONTROL_PLANE_LEASES, LeaseSpec
from scheduling.models import Alert, Change, Cluster, GateChange, Incident, Policy
from scheduling.polling import incidents
from scheduling.polling.merging import merge
from scheduling.retention import prune
from scheduling.rules.readiness import judge
from scheduling.rules.timers import LeaseTimer
from tests.api.client import Api, token_for
from tests.incidents.watching import BLIND, WELL, Watch, at, failed, seconds
from tests.pages import seed
from tests.pages.reading import csv_rows, row_ids, words
from tests.support.rig import set_policy, status
from tests.support.waiting import eventually

pytestmark = pytest.mark.both_databases

DOWN = failed(None, None, None)
LIMPING = failed(None)
DAY = 86_400
OFF = object()

# Each step is what the polls find and how many they are, or the seconds for which we are off.
STORIES = {
    "a well cluster has none, even across a restart": ([(WELL, 2), (OFF, 600), (WELL, 2)], []),
    "an outage": ([(WELL, 1), (DOWN, 4), (WELL, 1)], [("not_ready", 15, 75)]),
    "two outages": ([(DOWN, 1), (WELL, 1), (DOWN, 1)], [("not_ready", 0, 15), ("not_ready", 30, None)]),
    "a relapse while the taint is due": ([(DOWN, 14), (WELL, 2), (DOWN, 1), (WELL, 1)], [("not_ready", 0, 255)]),
    "briefly degraded before and after": ([(LIMPING, 2), (DOWN, 2), (LIMPING, 2), (WELL, 1)], [("not_ready", 0, 90)]),
    "long degraded before and after": (
        [(LIMPING, 42), (DOWN, 2), (LIMPING, 42)],
        [("degraded", 0, 630), ("not_ready", 630, 660), ("degraded", 660, None)],
    ),
    "we go blind in the middle": ([(DOWN, 2), (BLIND, 2), (DOWN, 2), (WELL, 1)], [("not_ready", 0, 90)]),
    "we only go blind": ([(WELL, 1), (BLIND, 2), (OFF, DAY), (BLIND, 1)], [("unknown", 15, None)]),
    "it fails while we are off, and the third node is one too many": (
        [(WELL, 1), (OFF, 600), (failed(100, 200, 300, 400), 1)],
        [("not_ready", 300, None)],
    ),
    "a wrong clock does not date it before we saw it well": (
        [(WELL, 2), (OFF, 600), (failed(-900, -900, -900), 1)],
        [("not_ready", 15, None)],
    ),
    "nor in the future": ([(WELL, 1), (OFF, 600), (failed(DAY, DAY, DAY), 1)], [("not_ready", 615, None)]),
    "it goes on through days off": (
        [(failed(0, 0, 0), 1), (OFF, 3 * DAY), (failed(0, 0, 0), 1)],
        [("not_ready", 0, None)],
    ),
    "it recovers and fails again while we are off": (
        [(failed(0, 0, 0), 1), (OFF, 600), (failed(500, 500, 500), 1)],
        [("not_ready", 0, 500), ("not_ready", 500, None)],
    ),
    "with no timestamps a short gap is bridged": ([(DOWN, 1), (OFF, 600), (DOWN, 1)], [("not_ready", 0, None)]),
    "and a long one is not": (
        [(DOWN, 1), (OFF, DAY), (DOWN, 1)],
        [("not_ready", 0, DAY + 15), ("not_ready", DAY + 15, None)],
    ),
}


@pytest.mark.parametrize(("steps", "expected"), STORIES.values(), ids=list(STORIES))
@pytest.mark.slow
def test_stories(watch, steps, expected):
    for found, number in steps:
        watch.stop(number) if found is OFF else watch.poll(found, number)
    assert watch.incidents() == expected


def test_a_restart_keeps_how_long_it_has_been_down_and_does_not_hasten_the_taint(watch):
    watch.poll(WELL)
    watch.poll(failed(10, 10, 10), 2)
    watch.stop(600)
    watch.poll(failed(10, 10, 10))
    assert (seconds(watch.cluster.state_since), seconds(watch.cluster.failing_since)) == (15, 645)
    watch.stop(600)
    watch.poll(WELL)
    assert watch.incidents("ended_at", "end_unseen") == [(1260, True)]
    assert seconds(watch.cluster.state_since) == 1260


@pytest.mark.parametrize(("off", "began"), [(0, 15), (600, 200)])
def test_a_stopped_lease_is_dated_by_our_first_sight_or_else_by_its_last_renewal(watch, off, began):
    lease = CONTROL_PLANE_LEASES[0]
    watch.poll(WELL)
    watch.stop(off)
    first_sight, spec = timezone.now(), LeaseSpec("holder", at(200 if off else -DAY), 15)
    for stopped in (False, False, True):
        timers = {lease.name: LeaseTimer(spec.reading, first_sight, stopped)}
        watch.poll(replace(WELL, leases={lease: spec}, lease_timers=timers))
    assert watch.incidents("began_at", "noticed_at", "code") == [(began, 45 + off, "lease_stopped")]


@pytest.mark.parametrize("evidence", [WELL, LIMPING, DOWN, BLIND])
def test_a_poll_that_changes_nothing_makes_no_query(watch, evidence):
    watch.poll(evidence, 2)
    now, policy = timezone.now(), Policy.current()
    with CaptureQueriesContext(connection) as queries:
        incidents.follow(watch.cluster, judge(evidence, min_ready_percent=50, now=now), policy, now, after_gap=False)
    assert len(queries) == 0


def test_the_row_tells_the_whole_story_on_the_pages_and_in_the_api(watch, client_for):
    set_policy(taint_after_seconds=30, untaint_after_seconds=30)
    cluster = watch.cluster
    Change.record(actor="zoe", kind="mode", cluster=cluster, summary="Long before.")
    watch.poll(WELL, 4)
    watch.poll(DOWN, 3)
    seed.action(cluster, kind="taint", outcome="done", actor="schedwatch", at=at(91), sent_at=at(92))
    Change.record(actor="ana", kind="pause", summary="Paused every write.")
    watch.poll(WELL, 4)
    seed.action(cluster, kind="untaint", outcome="done", actor="ben", summary="Lift it.", at=at(160), sent_at=at(161))
    watch.poll(WELL)
    Change.record(actor="zoe", kind="mode", cluster=cluster, summary="Long after.")

    names = ("began_at", "gate_closed_at", "tainted_at", "ended_at", "gate_opened_at", "untainted_at")
    assert watch.incidents(*names) == [(60, 75, 92, 105, 135, 161)]
    api, viewer = Api(token_for("operator")), client_for("viewer")
    (row,) = api.rows("incidents/")
    assert (row["cause"], row["code"], row["seconds"]) == ("3 of 4 nodes are not Ready.", "nodes_not_ready", 45)
    assert row["by_people"] == ["ana: Paused every write.", "ben: Lift it."]
    (exported,) = csv_rows(viewer.get("/incidents/?format=csv"))
    assert exported["tainted_at"] == "2030-01-01T00:01:32+00:00"
    assert "Closed 00:01:15 Opened 00:02:15 On 00:01:32 Off 00:02:41" in words(viewer.get("/incidents/"))
    watch.stop(7 * DAY)
    page = client_for("viewer").get(row["path"])
    assert page.context["picker"].query == "from=2029-12-31T23:56:00Z&to=2030-01-01T00:07:41Z"
    assert {kind for kind, _ in page.context["charts"].lanes} >= {"not_ready", "closed", "taint"}
    assert "Paused every write." in words(page)


@pytest.mark.parametrize(("start", "end", "found"), [(0, 15, 0), (0, 16, 1), (20, 25, 1), (45, 59, 0), (500, 600, 1)])
def test_a_window_lists_the_incidents_that_overlap_it(watch, viewer, start, end, found):
    for evidence, polls in ((WELL, 1), (DOWN, 2), (WELL, 1), (DOWN, 1)):
        watch.poll(evidence, polls)
    assert len(row_ids(viewer.get("/incidents/", {"from": at(start), "to": at(end)}))) == found


@pytest.mark.parametrize(("hold", "closed_at"), [("untaint", None), ("taint", 0)])
def test_a_hold_decides_whether_the_gate_closed(watch, hold, closed_at):
    seed.override(watch.cluster, hold)
    watch.poll(WELL, 2)
    watch.poll(DOWN, 3)
    ((found,),) = watch.incidents("gate_closed_at")
    assert found == (None if closed_at is None else pytest.approx(closed_at, abs=2))


def test_an_alert_and_its_recovery_link_to_the_incident(watch):
    for evidence, polls in ((DOWN, 14), (WELL, 23)):
        for _ in range(polls):
            watch.poll(evidence)
            evaluate_alerts()
    path = Incident.objects.get().path
    assert list(Alert.objects.values_list("kind", "path")) == [("recovered", path), ("not_ready", path)]


def test_it_ends_when_the_cluster_leaves_and_goes_when_it_is_forgotten_or_old(watch):
    watch.poll(DOWN, 2)
    other = Watch(watch.clock, "west")
    for evidence in (DOWN, WELL, DOWN):
        other.poll(evidence)
    Cluster.objects.filter(name="east").update(has_context=False)
    note_gate()
    assert watch.incidents("ended_at", "end_unseen") == [(75, True)]
    forget_cluster(watch.cluster, actor="ana")
    prune(at(400 * DAY))
    assert list(Incident.objects.values_list("cluster__name", "ended_at")) == [("west", None)]
    assert list(GateChange.objects.values_list("cluster__name", flat=True)) == ["west"]


def test_a_merge_keeps_one_account_of_each_hour(watch):
    for evidence in (DOWN, WELL, DOWN):
        watch.poll(evidence)
    heir = Watch(watch.clock, "heir")
    heir.poll(DOWN, 3)
    merge(watch.cluster, heir.cluster)
    assert heir.incidents() == [("not_ready", 0, 15), ("not_ready", 30, 45), ("not_ready", 45, None)]
    assert heir.cluster.gate_changes.first().open_seconds == pytest.approx(60, abs=2)


def test_on_a_real_cluster_an_outage_while_we_were_off_is_dated_by_its_nodes(rig, other_cluster, viewer):
    api = other_cluster.api
    node = api.create(m.node("n"))
    worker = rig(other_cluster)
    worker.await_state("other", "ready")
    failed_at = timezone.now().replace(microsecond=0) - (at(96) - at(0))
    condition = m.condition("Ready", "Unknown", "NodeStatusUnknown") | {"lastTransitionTime": m.timestamp(failed_at)}
    api.set_status(node, {"conditions": [condition]})
    cache = worker.watch("other").cache
    eventually(lambda: not cache.observe().snapshot.nodes["n"].ready)
    Cluster.objects.update(judged_at=failed_at - (at(60) - at(0)))

    cluster = worker.await_state("other", "not_ready")
    assert cluster.state_since == Incident.objects.get().began_at == failed_at
    assert [row["nodes_usable_min"] for row in csv_rows(viewer.get(f"/clusters/{cluster.pk}/?format=csv"))][-1] == "0"
    api.set_status(node, m.node_status(True))
    worker.await_state("other", "ready")
    assert Incident.objects.get().ended_at == status("other").state_since
