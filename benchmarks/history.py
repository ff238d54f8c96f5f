"""Gives every cluster in a database a history, then times pruning. Run as a process, with the days to fill."""

import os
import random
import sys
import time
from collections.abc import Iterable
from datetime import datetime, timedelta
from itertools import count
from typing import Any

EVENTS_A_DAY = 20  # Of each cluster: five spells of trouble, one of them an outage with a taint, and eight deletes.
_MINUTE = timedelta(minutes=1)
_BUSY = 10  # The first clusters, whose figures change at every poll.
_GI = 2**30


def main() -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "dashboard.settings"
    from dashboard.cli.database import open_database

    open_database()
    from django.db import connection, transaction
    from django.utils import timezone

    from scheduling.models import Cluster, Policy
    from scheduling.retention import prune

    days, now = int(sys.argv[1]), timezone.now()
    if not Cluster.objects.exists():
        Policy(
            pk=1, poll_seconds=3600, usage_retention_days=days
        ).save()  # Nothing polls, and the rows must stay fresh.
        seen = {"judged_state": "ready", "judged_at": now, "observed_at": now, "state_since": now, "node_count": 50}
        Cluster.objects.bulk_create(Cluster(name=f"cluster-{n}", group=f"group-{n % 4}", **seen) for n in range(100))
    clusters = list(Cluster.objects.order_by("pk").values_list("pk", flat=True))
    for day in range(days, 0, -1):
        with transaction.atomic():
            _add_day(clusters, now - timedelta(days=day), day)
    _add_samples(clusters, now, days)
    prune(now - 10 * _MINUTE)  # As it has every ten minutes until now.
    if connection.vendor == "postgresql":
        connection.cursor().execute("VACUUM ANALYZE")  # As autovacuum would have.
    began = time.perf_counter()
    prune(now)
    print(time.perf_counter() - began)


def _insert(model: Any, rows: Iterable[dict[str, Any]]) -> None:
    """Without models, which would take ten times as long."""
    from django.db import connection

    rows = list(rows)
    fields = [each for each in model._meta.local_concrete_fields if each.attname != "id" or "id" in rows[0]]
    defaults = {each.attname: each.get_default() if each.has_default() or not each.null else None for each in fields}
    table = f"{model._meta.db_table} ({', '.join(connection.ops.quote_name(each.column) for each in fields)})"
    values = [[row.get(name, default) for name, default in defaults.items()] for row in rows]
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            with cursor.copy(f"COPY {table} FROM STDIN") as copy:
                for row in values:
                    copy.write_row(row)
        else:
            plain = [[str(each)[:-6] if type(each) is datetime else each for each in row] for row in values]
            cursor.executemany(f"INSERT INTO {table} VALUES ({', '.join(['%s'] * len(fields))})", plain)


def _add_day(clusters: list[int], start: datetime, day: int) -> None:
    from django.db.models import Max

    from scheduling.models import Action, Event, GateChange, Incident, Override

    events, incidents, changes, overrides = [], [], [], []
    for cluster in clusters:
        here, serial = {"cluster_id": cluster}, count(day * 8)
        for spell in range(5):
            began = start + (spell * 280 + cluster % 200) * _MINUTE
            ended, state = began + 4 * _MINUTE, "degraded" if spell else "not_ready"
            cause = f"{(day + cluster) % 20 + (1 if spell else 30)} of 50 nodes are not Ready."
            for at, kind, reason in ((began, state, cause), (ended, "ready", "50 of 50 nodes are Ready.")):
                summary = f"Became {kind.replace('_', ' ')}."
                events.append(
                    here | {"at": at, "category": "state", "kind": kind, "summary": summary, "reason": reason}
                )
            incident = here | {
                "state": state,
                "cause": cause,
                "began_at": began,
                "noticed_at": began,
                "ended_at": ended,
            }
            incidents.append(incident)
            done = here | {"category": "action", "outcome": "done"}
            if spell:
                for later in (10, 20):
                    namespace, name = f"team-{cluster}", f"db-{next(serial)}"
                    delete = {
                        "kind": "delete_pod",
                        "namespace": namespace,
                        "name": name,
                        "reason": "Its claim is gone.",
                    }
                    events.append(
                        done | delete | {"at": began + later * _MINUTE, "summary": f"Delete {namespace}/{name}."}
                    )
                continue
            incident |= {"gate_closed_at": began, "gate_opened_at": ended + 2 * _MINUTE}
            for kind, later in (("taint", 3), ("untaint", 6)):
                events.append(
                    done | {"kind": kind, "at": began + later * _MINUTE, "summary": f"{kind} member-{cluster}."}
                )
            for accepting, later in ((False, 0), (True, 6)):
                totals = {"open_seconds": -day * 86_040, "closed_seconds": -(day - accepting) * 360}
                changes.append(here | totals | {"at": began + later * _MINUTE, "accepting_work": accepting})
            if (day + cluster) % 7 == 0:
                who = here | {"actor": "ana", "reason": f"Ticket OPS-{day}{cluster}"}
                overrides.append(
                    who | {"kind": "silence", "created_at": began, "expires_at": ended, "expiry_recorded": True}
                )
                events.append(
                    who | {"at": began + _MINUTE, "category": "change", "kind": "override", "summary": "Silence."}
                )
    events.sort(key=lambda event: event["at"])
    before = Event.objects.aggregate(last=Max("pk"))["last"] or 0
    _insert(Event, events)
    added = Event.objects.filter(pk__gt=before, outcome="done", at__lt=start + timedelta(days=1)).order_by()
    manifest = '{"spec": "%s"}' % ("x" * 200)
    _insert(
        Action,
        (
            {"event_ptr_id": pk, "target_id": cluster, "announced": True, "manifest": manifest}
            for pk, cluster in added.values_list("pk", "cluster")
        ),
    )
    for model, rows in (
        (Incident, sorted(incidents, key=lambda row: row["began_at"])),
        (GateChange, changes),
        (Override, overrides),
    ):
        if rows:
            _insert(model, rows)


def _figures(chance: random.Random) -> dict[str, Any]:
    """Those of a busy cluster, which differ at every poll."""
    whole = {"cpu": 800_000, "memory": 3200 * _GI, "gpus": 40}
    used = {name: int(amount * chance.uniform(0.5, 0.6)) for name, amount in whole.items()}
    latency = {
        "pods": chance.randrange(500),
        "median_seconds": chance.randrange(3),
        "p95_seconds": chance.randrange(30),
    }
    return {
        "allocatable": whole,
        "used": used,
        "reserved": dict.fromkeys(whole, 0),
        "free": {name: whole[name] - used[name] for name in whole},
        "nodes": {"all": 50, "usable": chance.choice((50, 50, 49))},
        "pending_pods": (pending := chance.randrange(10)),
        "waiting": {"not_placed": 0, "queued": 0, "not_created": 0, "not_scheduled": pending, "not_started": 0},
        "time_to_schedule": latency,
        "time_to_start": latency,
    }


def _add_samples(clusters: list[int], now: datetime, days: int) -> None:
    from django.db import transaction

    from scheduling.models import SampleBlock, UsageSample
    from scheduling.models.samples import MINUTES_KEPT, POINTS_IN_A_BLOCK, STEPS
    from scheduling.rules.series import Point, flatten

    chance = random.Random(1)
    quiet = _figures(chance)

    def block(start: datetime, step: int, *, busy: bool) -> bytes:
        first = int(start.timestamp())
        readings = [flatten(_figures(chance) if busy else quiet) for _ in range(2 * POINTS_IN_A_BLOCK)]
        points = (Point(first + n // 2 * step, each, each) for n, each in enumerate(readings))
        return bytes(SampleBlock(step=step, start=start).add(points).packed)

    for step in STEPS:
        kept = min(timedelta(days=days), MINUTES_KEPT if step == min(STEPS) else timedelta.max)
        moments = range(int((now - kept).timestamp()), int((now - 80 * _MINUTE).timestamp()), step * POINTS_IN_A_BLOCK)
        starts = [SampleBlock.start_of(at, step) for at in moments]
        # A block's points are relative to its start, so one will do for all.
        packed = {busy: block(starts[0], step, busy=busy) for busy in (True, False)}
        for cluster in clusters:
            same = {"cluster_id": cluster, "step": step, "packed": packed[cluster in clusters[:_BUSY]]}
            with transaction.atomic():
                SampleBlock.objects.filter(cluster=cluster, step=step).delete()
                _insert(SampleBlock, (same | {"start": at} for at in starts))
    for cluster in clusters:
        busy = cluster in clusters[:_BUSY]
        UsageSample.objects.bulk_create(
            UsageSample(cluster_id=cluster, at=now - timedelta(seconds=ago), **_figures(chance) if busy else quiet)
            for ago in range(80 * 60, 0, -15 if busy else -60)
        )


if __name__ == "__main__":
    main()
