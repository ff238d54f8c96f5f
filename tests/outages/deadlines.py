"""Holds each outage to its check's own wait plus two polls, by counting polls and by the times that they store."""

from datetime import timedelta

from django.utils import timezone

from tests.support.rig import set_policy, status
from tests.support.waiting import eventually

WAIT_SECONDS = 3


def next_probe(worker, name):
    cache, asked = worker.watch(name).cache, timezone.now()
    eventually(lambda: (probe := cache.observe().probe) and probe.at > asked)


def assert_closes_in_time(worker, name, *, meanwhile=lambda: True, timed_by_probe=False):
    """Call it once the cache holds the first evidence. `meanwhile` is what the cache must yet read to be sure.

    One of the two polls is the first to see the evidence, and the other the first after the wait. A timer that runs
    on the probe's readings starts without a poll, and may end after the probe that the next poll sees.
    """
    set_policy(taint_after_seconds=3600)
    wait, polls = timedelta(seconds=WAIT_SECONDS), []

    def poll():
        worker.poll()
        polls.append(status(name))
        eventually(meanwhile)
        next_probe(worker, name)  # As a worker's polls, these come no faster than the probes.
        return polls[-1]

    while (closed := poll()).state != "not_ready":
        overdue = [each for each in polls if each.judged_at - polls[0].judged_at >= wait]
        assert len(overdue) <= timed_by_probe, f"Still {closed.state} after the wait: {closed.reasons}"
    began = min(check.since for check in closed.check_results if check.since)
    assert began <= polls[0].judged_at
    assert closed.state_since - began >= wait
    assert closed.accepting_work is True
    next_probe(worker, name)  # A poll that comes right after another does not count as the second.
    assert poll().accepting_work is False
    return polls[-1]
