"""The standing answers: when they are worked out, at what pace, and when they stop counting."""

from datetime import timedelta
from types import SimpleNamespace

import pytest
from django.utils import timezone

from scheduling.models import Cluster, Survival
from scheduling.polling.persist import Derived
from scheduling.rules.checkpoints import checkpoint
from scheduling.tasks import background
from scheduling.tasks.background import Pacer, Refresher, Stopped
from tests.fit.builders import ZONE, cluster_usage, node
from tests.what_if.builders import web_pods
from tests.what_if.test_questions import follow

# Each node has room for two pods, and two of the three nodes are in one zone.
NODES = node("n1", zone="x"), node("n2", zone="x"), node("n3", zone="y")
PODS = web_pods("n1", "n1", "n2")


@pytest.fixture
def clock(monkeypatch):
    now = SimpleNamespace(wall=0.0, cpu=0.0)
    monkeypatch.setattr(background, "time", SimpleNamespace(monotonic=lambda: now.wall, thread_time=lambda: now.cpu))
    return now


@pytest.fixture
def worker(fleet, clock, monkeypatch, time_machine):
    """`refresh()` gives the clusters for which the answers were worked out."""
    time_machine.move_to(timezone.now(), tick=False)
    names, asked, real = {}, [], background.standing

    def poll(name, *objects):
        session = fleet.sessions[name]
        session.derived = Derived.from_usage(usage := cluster_usage(*objects), None)
        session.cluster_usage, names[id(usage)] = lambda: usage, name
        Cluster.objects.filter(name=name).update(**session.derived.totals, observed_at=timezone.now())

    def refresh():
        asked.clear()
        while refresher.refresh_next():
            pass
        return "".join(asked)

    for cluster in fleet.clusters:
        context = SimpleNamespace(name=cluster.name)
        vars(fleet.sessions[cluster.name]).update(cluster_id=cluster.pk, owner="worker", writer=True, context=context)
        poll(cluster.name, *NODES, *PODS)
    sessions = {each.cluster_id: each for each in fleet.sessions.values()}
    refresher = Refresher(sessions, large=False)
    monkeypatch.setattr(background, "standing", lambda usage: asked.append(names[id(usage)]) or real(usage))
    return SimpleNamespace(poll=poll, refresh=refresh, sessions=sessions)


def answers(api, name="a"):
    (row,) = api.rows("clusters/", cluster=name)
    details = api.get(f"clusters/{row['id']}/survival/")
    assert (details["node"]["survives"], details["zone"]["survives"]) == (
        row["survives_node_loss"],
        row["survives_zone_loss"],
    )
    return row["survives_node_loss"], row["survives_zone_loss"]


@pytest.mark.both_databases
def test_the_api_the_metrics_and_fleet_give_them(worker, api, signed_in):
    assert answers(api) == (None, None)
    worker.poll("b", *NODES)
    worker.refresh()
    assert answers(api) == (True, False)
    assert api.names("clusters/", survives_zone_loss="false") == ["a", "c"]
    metrics = api.client.get("/metrics").text
    assert 'schedwatch_cluster_survives_node_loss{answer="yes",cluster="a"} 1.0' in metrics
    assert 'schedwatch_cluster_survives_zone_loss{answer="no",cluster="a"} 1.0' in metrics
    worst = follow(signed_in, "/", "zone ").context
    assert (worst["form"]["selector"].value(), worst["answer"].survives) == (f"{ZONE}=x", False)


def test_only_a_change_is_worked_out_again_and_not_at_once(worker, clock, time_machine):
    assert worker.refresh() == "abc"
    worker.poll("b", *NODES)
    clock.wall = background.MIN_SECONDS - 1
    assert worker.refresh() == ""
    clock.wall += 1
    assert worker.refresh() == "b"
    clock.wall += background.RENEW_SECONDS
    time_machine.shift(background.RENEW_SECONDS)
    Cluster.objects.update(observed_at=timezone.now())
    assert worker.refresh() == ""
    assert set(Survival.objects.values_list("as_of", flat=True)) == {timezone.now()}


def test_a_lost_node_voids_the_answers_and_goes_first(worker, api, clock):
    worker.refresh()
    clock.wall = background.MIN_SECONDS
    worker.poll("a", *NODES)
    worker.poll("c", *NODES[:2], node("n3", zone="y", ready=False), *PODS)
    assert answers(api, "c") == (None, None)
    assert worker.refresh() == "ca"
    assert answers(api, "c")[0] is False


@pytest.mark.both_databases
@pytest.mark.parametrize(
    ("state", "unseen_for", "age", "expected"),
    [
        ("degraded", 0, 900, (True, False)),
        ("ready", 0, 901, (None, None)),
        ("ready", 600, 0, (None, None)),
        ("unknown", 0, 0, (None, None)),
        ("not_ready", 0, 0, (None, False)),
    ],
)
def test_when_an_answer_stops_counting(worker, api, state, unseen_for, age, expected):
    worker.refresh()
    Cluster.objects.update(judged_state=state, observed_at=timezone.now() - timedelta(seconds=unseen_for))
    Survival.objects.update(as_of=timezone.now() - timedelta(seconds=age))
    assert answers(api) == expected


def test_nothing_is_stored_for_a_cluster_that_is_unseen_or_has_another_owner(worker):
    Cluster.objects.filter(name="a").update(judged_state="unknown")
    Cluster.objects.filter(name="b").update(owner="another")
    assert worker.refresh() == "c"
    assert [cluster.name for cluster in Cluster.objects.filter(pools__isnull=False)] == ["c"]


def test_a_failure_voids_that_clusters_answers_and_no_others(worker, api, clock, monkeypatch):
    worker.refresh()
    clock.wall = background.MIN_SECONDS
    worker.poll("a", *NODES)
    monkeypatch.setattr(background, "standing", lambda usage: 1 / 0)
    worker.refresh()
    assert (answers(api, "a"), answers(api, "b")) == ((None, None), (True, False))


def test_large_clusters_are_left_to_the_other_thread(worker, monkeypatch):
    monkeypatch.setattr(background, "LARGE_PODS", len(PODS))
    worker.poll("b", *NODES)
    assert worker.refresh() == "b"
    assert Refresher(worker.sessions, large=True).refresh_next()
    assert Survival.objects.count() == 2


def test_the_work_keeps_to_its_share_of_a_core_and_can_be_stopped(clock):
    def wait(seconds):
        clock.wall += seconds
        return clock.cpu > 10

    def work():
        while True:
            clock.cpu += 0.003
            clock.wall += 0.003
            checkpoint()

    with pytest.raises(Stopped), Pacer(wait).pacing():
        work()
    assert 0.04 < clock.cpu / clock.wall < 0.05
