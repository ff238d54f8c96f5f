"""The poll task, when polls pile up or overlap."""

import errno
import threading
import time
from datetime import timedelta
from queue import Queue

import pytest
from django.utils import timezone

from dashboard.accounts.models import User
from scheduling import polling
from scheduling.kube import resources
from scheduling.kube.multi import Multi
from scheduling.models import Worker
from scheduling.ownership.backlog import backlog
from scheduling.tasks import tasks
from scheduling.tasks.dispatch import SENT_AT
from tests.support.rig import status
from tests.support.waiting import eventually

pytestmark = pytest.mark.real


@pytest.fixture
def worker(rig, cluster, monkeypatch):
    started = rig(cluster)
    monkeypatch.setattr(tasks, "sessions", started.leases.sessions)
    monkeypatch.setattr(backlog, "_last", (0, 0))
    return started


def deliver(*, sent_at):
    tasks.poll_cluster.push_request(**{SENT_AT: sent_at})
    try:
        tasks.poll_cluster.run(status("cluster").pk)
    finally:
        tasks.poll_cluster.pop_request()
    return status("cluster").judged_at


def test_late_polls_are_reported_and_only_the_first_is_run(worker):
    first = deliver(sent_at=time.time() - 40)
    assert first is not None
    assert deliver(sent_at=time.time() - 25) == first
    worker.leases.heartbeat()
    assert Worker.objects.get().poll_delay_seconds >= 25
    assert deliver(sent_at=time.time()) > first


def test_a_poll_that_comes_while_the_gate_waits_is_sent_again_afterwards(worker, monkeypatch):
    answered, sent, polls = threading.Event(), Queue(), []

    def run_poll(session):
        polls.append(session)
        return polling.PollResult(gate_work=answered.wait)

    monkeypatch.setattr(polling, "run_poll", run_poll)
    monkeypatch.setattr(tasks, "send_poll_later", lambda *message: sent.put(message))
    for _ in range(3):
        deliver(sent_at=time.time())
    assert (len(polls), sent.empty()) == (1, True)
    answered.set()
    assert sent.get(timeout=60) == ("worker", status("cluster").pk)


def test_a_shortage_in_a_worker_is_reported_as_its_own(worker, monkeypatch, client):
    monkeypatch.setattr(resources, "_last_shortage", ("", 0))

    def no_descriptor(*_):
        resources.check_errno(errno.EMFILE)

    monkeypatch.setattr(Multi, "add", no_descriptor)
    worker.leases.sessions[status("cluster").pk].cache.set_poll_seconds(1)  # It probes at once.
    eventually(resources.current_shortage)
    worker.leases.heartbeat()
    Worker.objects.update(expires_at=timezone.now() + timedelta(hours=1))
    client.force_login(User.objects.create(username="ana"))
    [problem] = client.get("/api/v1/fleet/").json()["problems"]
    assert problem.startswith("Worker worker: this process has run out of open files")
    assert "Schedwatch is out of resources" in client.get("/").text
