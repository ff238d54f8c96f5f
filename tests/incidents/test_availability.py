import random

import pytest
from django.utils import timezone

from scheduling.availability import Availability, availability, note_gate
from scheduling.models import Cluster, Override
from scheduling.retention import prune
from tests.api.client import Api, token_for
from tests.incidents.watching import BLIND, POLL, WELL, Watch, at, failed
from tests.pages import seed
from tests.pages.reading import csv_rows, words
from tests.support.rig import set_policy, status

pytestmark = pytest.mark.both_databases

DOWN = failed(None, None, None)


def between(start, end):
    (found,) = availability(Cluster.objects.all(), at(start), at(end)).values()
    return found.open_seconds, found.closed_seconds, found.unseen_seconds


@pytest.mark.slow
def test_any_window_adds_up_to_what_the_gate_answered(watch):
    set_policy(taint_after_seconds=30, untaint_after_seconds=30)
    chance, answers = random.Random(1), []
    watch.poll(WELL)
    for _ in range(40):
        if chance.random() < 0.3:
            Override.objects.all().delete()
            if kind := chance.choice(["taint", "untaint", None]):
                seed.override(watch.cluster, kind)
        evidence = chance.choice([WELL, WELL, DOWN, BLIND])
        for _ in range(chance.randrange(1, 4)):
            watch.poll(evidence)
            answers.append(status("east").accepting_work)
    assert set(answers) == {True, False, None}
    for _ in range(30):
        first, end = sorted(chance.sample(range(len(answers)), 2))
        expected = tuple(POLL * answers[first:end].count(answer) for answer in (True, False, None))
        assert between(POLL * (first + 1), POLL * (end + 1)) == expected


def test_time_that_we_were_off_or_that_is_yet_to_come_is_not_counted_as_either(watch):
    watch.poll(WELL, 5)
    watch.stop(600)
    assert between(-100, 10_000) == (60, 0, 715)  # Even before a round has said so.
    watch.poll(WELL, 2)
    assert between(-100, 10_000) == (88, 0, 717)
    assert between(10_000, 20_000) == (0, 0, 0)


def test_pruning_keeps_the_answer_that_still_held(watch):
    watch.poll(DOWN, 3)
    watch.poll(WELL)
    prune(at(366 * 86_400))
    assert watch.cluster.gate_changes.count() == 1
    assert between(0, 60) == (15, 0, 45)


@pytest.mark.parametrize(("time", "percent"), [((10**7, 1, 0), 99.999), ((3, 1, 96), 75), ((0, 0, 5), None)])
def test_the_share_is_of_the_time_seen_and_never_rounds_up(time, percent):
    assert Availability(*time).percent == percent


def test_groups_add_their_clusters_on_the_page_and_in_the_api(watch, client_for):
    others = [Watch(watch.clock, "west"), Watch(watch.clock, "hub", detected=["karmada"])]
    Cluster.objects.update(group="prod", judged_state="ready")
    Cluster.objects.filter(name="hub").update(node_count=0)
    seed.cluster("gone", has_context=False, removed_at=at(-999))
    seed.override(others[0].cluster, "taint")
    for _ in range(5):
        Cluster.objects.update(judged_at=timezone.now())
        note_gate()
        watch.stop(10)
    window = {"from": at(-40).isoformat(), "to": at(40).isoformat()}
    answer, viewer = Api(token_for("operator")).get("availability/", **window), client_for("viewer")
    assert [(row["cluster"], row["percent"]) for row in answer["clusters"]] == [
        ("west", 0),
        ("east", 100),
        ("hub", 100),
    ]
    times = {"percent": 50, "open_seconds": 40, "closed_seconds": 40, "unseen_seconds": 80}
    assert (answer["groups"], answer["total"]) == ([{"group": "prod", **times}], times)
    assert "prod Group 50% 40 s 1 min 20 s" in words(viewer.get("/incidents/availability/", window))
    exported = csv_rows(viewer.get("/incidents/availability/", window | {"format": "csv", "cluster": "west"}))
    assert [(row["cluster"], row["closed_seconds"]) for row in exported] == [("", "40"), ("west", "40")]
