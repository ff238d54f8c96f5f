"""The deploy gate's answer is worked out in SQL. Here the same rule is stated in plain Python, on random fleets."""

import random
from datetime import timedelta

import pytest
from django.utils import timezone

from scheduling.models import Cluster, Override

pytestmark = [pytest.mark.django_db, pytest.mark.both_databases]
HOUR = timedelta(hours=1)


def random_fleet(chance, now):
    clusters, holds = [], {}
    for number in range(30):
        judged_at = chance.choice([now, now, now, now - HOUR, None])
        cluster = Cluster.objects.create(
            name=f"cluster-{number}",
            server=chance.choice(["", *"abcdefgh"]),
            uid=chance.choice(["", f"uid-{number}"]),
            duplicate_of=chance.choice(clusters) if clusters and chance.random() < 0.2 else None,
            judged_state=chance.choice(["ready", "degraded", "not_ready", "not_ready", "unknown"]),
            judged_at=judged_at,
            failing_since=chance.choice([None, judged_at, now - 2 * HOUR]),
            taint_due_since=now if chance.random() < 0.2 else None,
        )
        clusters.append(cluster)
        holds[cluster.pk] = {kind for kind in ("taint", "untaint", "silence") if chance.random() < 0.15}
        for kind in holds[cluster.pk]:
            Override.objects.create(cluster=cluster, kind=kind, expires_at=now + HOUR)
        not_in_force = chance.choice([{"expires_at": now - HOUR}, {"ended_at": now}, {"starts_at": now + HOUR / 2}])
        Override.objects.create(cluster=cluster, kind="taint", **{"expires_at": now + HOUR} | not_in_force)
    return clusters, holds


def expected(cluster, clusters, holds, now):
    first = cluster.duplicate_of or cluster
    state = cluster.judged_state if cluster.judged_at == now else "unknown"
    open_answer = None if state == "unknown" else True
    if "taint" in holds[first.pk]:
        return False
    if "untaint" in holds[first.pk]:
        return open_answer
    if cluster.taint_due_since or first.taint_due_since:
        return False
    if state == "not_ready" and cluster.failing_since not in (None, cluster.judged_at):
        return False
    if cluster.server and not cluster.uid:
        for other in clusters:
            closed = "taint" in holds[other.pk] or (other.taint_due_since and state == "not_ready")
            if other.uid and other.server == cluster.server and closed:
                return False
    return open_answer


@pytest.mark.parametrize("seed", range(10))
def test_the_query_follows_the_rule(seed):
    now = timezone.now()
    clusters, holds = random_fleet(random.Random(seed), now)
    answers = {each.name: expected(each, clusters, holds, now) for each in clusters}
    rows = Cluster.objects.with_status()
    assert dict(rows.values_list("name", "accepting_work")) == answers
    assert {each.name for each in rows.filter(accepting_work=True)} == {name for name in answers if answers[name]}
