"""A cluster that is judged from nodes which the test makes up, on a clock that the test moves."""

from datetime import timedelta

from django.utils import timezone

from scheduling.availability import note_gate
from scheduling.models import Cluster, Policy
from scheduling.polling.status import apply_verdict
from scheduling.rules.readiness import Evidence, judge
from tests.rules.builders import NOW, node

POLL = 15


def at(seconds):
    return NOW + timedelta(seconds=seconds)


def seconds(moment):
    return moment and round((moment - NOW).total_seconds())


def failed(*times, of=4):
    """Nodes of which some have not been Ready since these times. With None, the node does not say."""
    down = [node(f"n{n}", "Unknown", not_ready_since=None if s is None else at(s)) for n, s in enumerate(times)]
    return Evidence(nodes=down + [node(f"n{n}") for n in range(len(times), of)])


WELL = failed()
BLIND = Evidence(blind="the connection was refused")


class Watch:
    def __init__(self, clock, name="east", **fields):
        self.clock, self.cluster = clock, Cluster.objects.create(name=name, node_count=4, **fields)

    def poll(self, evidence, times=1):
        """Then waits for the next poll."""
        for _ in range(times):
            self.cluster.refresh_from_db()
            now = timezone.now()
            apply_verdict(self.cluster, judge(evidence, min_ready_percent=50, now=now), Policy.current(), now)
            self.cluster.save()
            self.clock.shift(2)
            note_gate()
            self.clock.shift(POLL - 2)

    def stop(self, seconds):
        self.clock.shift(seconds)

    def incidents(self, *names):
        rows = self.cluster.incidents.with_actions().reverse().values_list(*names or ("state", "began_at", "ended_at"))
        return [tuple(seconds(each) if hasattr(each, "tzinfo") else each for each in row) for row in rows]
