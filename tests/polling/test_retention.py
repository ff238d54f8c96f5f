from datetime import UTC, datetime, timedelta

import pytest

from scheduling.gate import new_delete
from scheduling.models import Action, Cluster, Event, Override, StateChange
from scheduling.retention import prune

pytestmark = [pytest.mark.django_db, pytest.mark.both_databases]

NOW = datetime(2030, 3, 1, tzinfo=UTC)
DAY = timedelta(days=1)


def test_old_history_goes_but_not_what_still_holds():
    cluster = Cluster.objects.create(name="east")
    old = NOW - 366 * DAY
    for name, outcome, at in (("old", "done", old), ("open", "pending", old), ("recent", "done", NOW - 364 * DAY)):
        action = new_delete(cluster, "delete_pod", "default", name, "uid", motive="why")
        action.outcome, action.at = outcome, at
        action.save()
    StateChange.record(cluster, "degraded", "", old - DAY)
    StateChange.record(cluster, "ready", "", old)
    Override.objects.create(cluster=cluster, kind="protect", created_at=old, expires_at=old)
    standing = Override.objects.create(cluster=cluster, kind="protect", created_at=old, expires_at=NOW + DAY)
    prune(NOW)
    assert {action.name for action in Action.objects.all()} == {"open", "recent"}
    assert [event.kind for event in Event.objects.filter(category="state")] == ["ready"]
    assert list(Override.objects.all()) == [standing]
