"""What the cache keeps of a pod's status."""

import pytest

from dashboard.demo import manifests as m
from scheduling.kinds.common.pod_status import Startup
from scheduling.kinds.pod import PODS
from tests.rules.builders import MINUTE, NOW, SECOND, read, stored


def pod(phase, *containers, init=(), conditions=(), **status):
    status |= {"phase": phase, "conditions": conditions, "containerStatuses": containers, "initContainerStatuses": init}
    return read(PODS, stored(m.pod("web", node="n")) | {"status": status})


def waiting(reason, **fields):
    return {"name": "app", "image": "web:2", "state": {"waiting": {"reason": reason, "message": "KEY=1"}}, **fields}


def running(at, **fields):
    return {"name": "app", "state": {"running": {"startedAt": at.isoformat()}}, **fields}


def true_since(kind, at):
    return {"type": kind, "status": "True", "lastTransitionTime": at.isoformat()}


ACCEPTED = {"startTime": NOW.isoformat()}
SANDBOX = true_since("PodReadyToStartContainers", NOW + SECOND)
STARTUPS = {
    "not seen by the kubelet": (pod("Pending"), Startup()),
    "no sandbox": (pod("Pending", waiting("ContainerCreating"), **ACCEPTED), Startup(accepted=True)),
    "pulling": (
        pod("Pending", waiting("ContainerCreating"), conditions=[SANDBOX], **ACCEPTED),
        Startup(accepted=True, has_sandbox=True),
    ),
    "an init container runs": (
        pod("Pending", waiting("PodInitializing"), init=[running(NOW)], **ACCEPTED),
        Startup(accepted=True, has_sandbox=True, initializing=True),
    ),
    "an init container's image": (
        pod("Pending", waiting("PodInitializing"), init=[waiting("ErrImagePull")], **ACCEPTED),
        Startup(accepted=True, has_sandbox=True, reason="ImagePullBackOff", image="web:2"),
    ),
    "running": (pod("Running", running(NOW), **ACCEPTED), None),
}


@pytest.mark.parametrize(("cached", "expected"), STARTUPS.values(), ids=list(STARTUPS))
def test_how_far_a_pod_has_come(cached, expected):
    assert cached.startup == expected


def test_when_it_was_scheduled_and_started():
    cached = pod("Running", running(NOW + MINUTE), running(NOW), conditions=[true_since("PodScheduled", NOW), SANDBOX])
    times = cached.scheduled_at, cached.milestones.sandbox_at, cached.milestones.started_at
    assert times == (NOW, NOW + SECOND, NOW + MINUTE)


def test_a_restart_is_not_a_start():
    assert pod("Running", running(NOW, restartCount=1)).milestones.started_at is None


def test_restarts_and_retries_change_nothing():
    first = pod("Running", running(NOW), conditions=[SANDBOX, true_since("Ready", NOW)])
    assert first == pod("Running", waiting("CrashLoopBackOff", restartCount=1))
    assert first == pod("Running", running(NOW + MINUTE, restartCount=2))
    assert pod("Pending", waiting("ErrImagePull")) == pod("Pending", waiting("ImagePullBackOff"))
