"""How long the rows of pending groups last."""

from datetime import timedelta

import pytest
from django.utils import timezone

from scheduling.models import PendingGroup
from scheduling.polling.pending import PendingWriter
from scheduling.polling.stages import ByStage
from scheduling.retention import MAX_ENDED_GROUPS, prune
from scheduling.simulator import results
from scheduling.simulator.results import Cause, Stage
from tests.api.rows import add_cluster
from tests.fit.builders import THEN, cluster_usage, node, pod

pytestmark = [pytest.mark.django_db, pytest.mark.both_databases]

HOUR = timedelta(hours=1)


def group(name="Pod/web", stage=Stage.NOT_CREATED, cause=Cause.QUOTA, oldest=THEN):
    fields = {"namespace": "default", "sentence": "It is refused.", "count": 1}
    return results.PendingGroup(key=f"{name} {cause}", name=name, stage=stage, cause=cause, oldest=oldest, **fields)


def store(writer, *groups, pods=(), now=THEN, stages=tuple(Stage)):
    by_stage = {stage: [each for each in groups if each.stage is stage] for stage in stages}
    writer.store(ByStage(by_stage), cluster_usage(node("n"), *pods).snapshot, now)


@pytest.fixture
def east():
    return add_cluster("east")


@pytest.fixture
def writer(east):
    return PendingWriter(east.pk)


def test_a_stage_that_cannot_be_read_keeps_its_rows(writer):
    store(writer, group())
    store(writer, stages=[Stage.NOT_SCHEDULED])
    assert PendingGroup.objects.get().cause == "quota"


def test_a_cause_that_returns_takes_up_its_row_again(writer):
    store(writer, group())
    first = PendingGroup.objects.get()
    store(writer)
    assert not PendingGroup.objects.exists()
    store(writer, group(oldest=THEN + HOUR))
    assert PendingGroup.with_ended.values_list("pk", "progress", "oldest").get() == (first.pk, "", THEN + HOUR)


def test_a_refusal_keeps_its_age_when_its_events_expire(east, writer):
    store(writer, group())
    store(PendingWriter(east.pk), group(oldest=THEN + HOUR))
    assert PendingGroup.objects.get().oldest == THEN


def test_a_workload_between_two_pods_is_not_given_up_for_gone(writer):
    store(writer, group())
    store(writer)
    store(writer, pods=[pod("web", on="n")], now=THEN + timedelta(seconds=15))
    assert PendingGroup.with_ended.get().progress == "running"


def test_a_workload_does_not_run_while_some_of_it_waits(writer):
    unscheduled = group(stage=Stage.NOT_SCHEDULED, cause=Cause.RESOURCES)
    store(writer, group(), unscheduled)
    store(writer, unscheduled, pods=[pod("web", on="n")])
    assert set(PendingGroup.with_ended.values_list("progress", flat=True)) == {""}


def test_ended_groups_are_pruned_but_not_while_their_workload_waits(writer):
    now = timezone.now()
    still = group("Pod/slow", Stage.NOT_SCHEDULED, Cause.RESOURCES)
    store(writer, group("Pod/old"), group("Pod/slow"), group("Pod/recent"))
    store(writer, still, group("Pod/recent"), now=now - 169 * HOUR)
    store(writer, still, now=now - 167 * HOUR)
    prune(now)
    assert sorted(PendingGroup.with_ended.values_list("name", flat=True)) == ["Pod/recent", "Pod/slow", "Pod/slow"]

    store(writer, *(group(f"Pod/{index}") for index in range(MAX_ENDED_GROUPS)), now=now - HOUR)
    store(writer, now=now)
    prune(now)
    assert PendingGroup.with_ended.count() == MAX_ENDED_GROUPS
    assert not PendingGroup.with_ended.filter(name="Pod/recent").exists()
