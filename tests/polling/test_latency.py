"""Time to schedule and time to start, from a real scheduler's timestamps to every place that shows them."""

import math
from datetime import datetime, timedelta

from django.urls import reverse

from dashboard.accounts.models import User
from dashboard.demo import manifests as m
from dashboard.health.collector import FleetCollector
from tests.api.client import Api, token_for
from tests.support.rig import set_policy, status
from tests.support.waiting import eventually


def metric(name):
    [family] = (each for each in FleetCollector().collect() if each.name == f"schedwatch_cluster_{name}_seconds")
    return {sample.labels["statistic"]: sample.value for sample in family.samples}


def test_the_times_of_a_pod_that_has_since_finished(rig, other_cluster, client):
    api = other_cluster.api
    api.create(m.node("n"))
    worker = rig(other_cluster)
    set_policy(poll_seconds=60)
    worker.await_state("other", "ready")
    assert status("other").time_to_schedule is None
    assert all(map(math.isnan, metric("time_to_start").values()))

    pod = api.create(m.pod("job"))
    other_cluster.start_scheduler()
    eventually(lambda: api.get(pod)["spec"].get("nodeName"))
    bound = datetime.fromisoformat(api.get(pod)["status"]["conditions"][0]["lastTransitionTime"])
    waited = (bound - datetime.fromisoformat(pod["metadata"]["creationTimestamp"])).seconds
    state = {"running": {"startedAt": m.timestamp(bound + timedelta(seconds=42))}}
    container = {"name": "app", "image": "app", "imageID": "", "ready": True, "restartCount": 0, "state": state}
    api.set_status(pod, {"phase": "Running", "containerStatuses": [container]})
    worker.poll_until(lambda: status("other").time_to_start)
    api.set_status(pod, {"phase": "Succeeded"})
    worker.poll_until(lambda: not status("other").used["pods"])

    expected = {
        "time_to_schedule": {"pods": 1, "median_seconds": waited, "p95_seconds": waited},
        "time_to_start": {"pods": 1, "median_seconds": 42, "p95_seconds": 42},
    }
    viewer, pk = Api(token_for("viewer")), status("other").pk
    for shown in (viewer.get(f"clusters/{pk}/"), viewer.rows(f"clusters/{pk}/usage/", span="hour")[-1]):
        assert {name: shown[name] for name in expected} == expected
    assert metric("time_to_start") == {"median": 42, "p95": 42}
    client.force_login(User.objects.get(username="viewer"), "django.contrib.auth.backends.ModelBackend")
    page = client.get(reverse("cluster", args=[pk])).text
    assert "p95 42 s, last hour" in page
    assert "p95 42 s; Median 42 s" in page
