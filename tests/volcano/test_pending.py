"""Volcano's queues and waiting PodGroups, as rules and on a real API server. Volcano itself does not run."""

import pytest
from django.urls import reverse

from dashboard.accounts.models import User
from dashboard.demo import manifests as make
from scheduling.integrations.volcano.survey import survey
from scheduling.models import Finding, PendingGroup, Queue
from scheduling.polling.stages import explain_stages
from scheduling.simulator.queries.fit import fit
from scheduling.simulator.request import FitRequest
from tests.admission.real import usage_of
from tests.conftest import lend
from tests.fit.builders import request
from tests.manifests.operators import own_pod
from tests.pages.reading import words
from tests.volcano.builders import (
    DEFINITIONS,
    GPU,
    MESSAGE,
    cluster,
    flat,
    gpu_nodes,
    members,
    pod_group,
    queue,
    running,
    scheduler_pod,
    waiting,
)
from tests.volcano.test_fit import gang

NEEDS_THREE = "It starts only as a whole, and needs 3 nodes with 8 GPUs; 2 have them."


def groups(*objects, nodes=2):
    by_stage = explain_stages(cluster(gpu_nodes(nodes), *objects)).groups
    return [group for each in by_stage.values() for group in each]


def held(gpus):
    """Volcano's Job has no pods until its queue lets it in."""
    return pod_group(phase="Pending", owned=True, minResources={GPU: str(gpus), f"requests.{GPU}": str(gpus)})


WAITS = {
    "too few nodes": ([queue(), waiting()], "not_scheduled", "gang", NEEDS_THREE),
    "no node at all": ([queue(), waiting(gpus=9)], "not_scheduled", "resources", "3 nodes with 9 GPUs; none has them"),
    "too few pods": ([queue(), pod_group(), members("gang", ["", ""])], "not_scheduled", "gang", "3 pods, and has 2"),
    "no queue": ([waiting(phase="")], "queued", "inadmissible", "queue default does not exist"),
    "a closed queue": ([queue(state="Closed"), waiting()], "queued", "queue_stopped", "is closed"),
    "too large for its queue": ([queue(gpus=16), waiting()], "queued", "inadmissible", "allows 16 in all"),
    "its queue is in use": (
        [queue(gpus=8), running("busy", ["gpu-0"]), waiting(count=2, gpus=4)],
        "queued",
        "waiting_for_quota",
        "has 0 of 8 left",
    ),
    "no pods yet": ([queue(gpus=8), running("busy", ["gpu-0"]), held(8)], "queued", "waiting_for_quota", "0 of 8 left"),
    "larger than the cluster": ([queue(), held(24)], "queued", "inadmissible", "the Ready nodes have 16 in all"),
    "held for a reason that we do not see": ([queue(), held(8)], "queued", "waiting_for_quota", "has not let it into"),
    "room, and no answer": ([queue(), waiting(count=2, phase="")], "queued", "unknown", "check that it runs"),
    "room, and refused": ([queue(), waiting(count=2)], "queued", "unknown", "the nodes have room"),
}


@pytest.mark.parametrize(("objects", "stage", "cause", "sentence"), WAITS.values(), ids=list(WAITS))
def test_a_pod_group_waits_as_one_group(objects, stage, cause, sentence):
    (group,) = groups(*objects)

    assert (group.name, group.stage, group.cause, group.queue) == ("VolcanoJob/gang", stage, cause, "default")
    assert sentence in group.sentence


def test_the_nodes_that_would_take_its_pods_are_not_shown_as_full():
    (group,) = groups(queue(), running("busy", ["gpu-2"]), waiting(), nodes=3)

    assert (group.funnel[-1].left, [each.node for each in group.nearest]) == (2, ["gpu-2"])


def test_what_runs_or_has_no_pods_to_come_does_not_wait():
    assert groups(queue(), running("a", ["gpu-0"]), pod_group("left-over"), pod_group("early", phase="Pending")) == []


def test_further_pods_of_a_running_gang_wait_like_any_others():
    (group,) = groups(queue(), running("a", ["gpu-0", "gpu-1"])[:2], members("a", ["", "gpu-0", "gpu-1"]))

    assert (group.cause, group.count) == ("resources", 1)


def test_another_cluster_is_asked_about_the_whole_gang():
    (group,) = groups(queue(), waiting())
    asked = FitRequest((group.workload, *group.other_pod_sets), on_top=True)

    others = [(2, queue()), (3, queue()), (3, queue(gpus=16))]
    assert [fit(cluster(gpu_nodes(count), its), asked).fits for count, its in others] == [False, True, False]


def test_past_the_limit_pod_groups_are_only_counted(monkeypatch):
    monkeypatch.setitem(survey.__globals__, "MAX_GROUPS", 1)

    listed, others = groups(queue(gpus=8), waiting("a"), waiting("b"), waiting("c"))

    assert (listed.name, others.cause, others.count) == ("VolcanoJob/a", "inadmissible", 6)
    assert others.all_pods == ("default/b", "default/c")


def test_queues():
    objects = [queue(gpus=12), queue("shut", "Closing"), running("a", ["gpu-0"]), waiting(), waiting("b", queue="nil")]

    rows = {each.name: each for each in survey(cluster(gpu_nodes(2), *objects)).queues}

    assert {name: (row.state, row.waiting, row.inadmissible, row.admitted) for name, row in rows.items()} == {
        "default": ("active", 1, 1, 1),
        "shut": ("stopped", 0, 0, 0),
        "nil": ("missing", 1, 1, 0),
    }
    assert [(each.resource, each.quota, each.used) for each in rows["default"].quotas] == [
        ("cpu", None, 1000),
        (GPU, 12, 8),
    ]


@pytest.fixture
def plane(lab):
    yield from lend(lab, "other", *DEFINITIONS)


@pytest.mark.real
def test_from_the_api_server_to_the_pages(rig, plane, client):
    api = plane.api
    odd = pod_group("odd", minResources={"cpu": "plenty"})
    for each in flat([gpu_nodes(2), queue(gpus=32), waiting(), odd]):
        api.create(each)
    worker = rig(plane)

    group = worker.poll_until(lambda: PendingGroup.objects.filter(cause="gang").first())
    assert (group.sentence, group.count, group.why.message) == (NEEDS_THREE, 3, MESSAGE)
    assert PendingGroup.objects.count() == 1
    assert worker.poll_until(lambda: Finding.objects.filter(kind="unreadable").first()).name == "odd"
    assert list(Queue.objects.values_list("system", "name", "waiting")) == [("volcano", "default", 1)]
    client.force_login(User.objects.create_user("ops", role="viewer"), "django.contrib.auth.backends.ModelBackend")
    assert "Volcano" in words(client.get(reverse("queues")))
    assert NEEDS_THREE in words(client.get(reverse("pending_group", args=[group.pk])))

    api.delete(odd)
    assert fit(usage_of(plane), request(gang(2))).fits is None
    api.create(scheduler_pod())
    assert "volcano-controller" in fit(usage_of(plane), request(gang(2))).reasons[0]
    api.create(own_pod("volcano-controllers-0"))
    usage = usage_of(plane)
    assert [fit(usage, request(gang(count))).fits for count in (2, 3)] == [True, False]

    api.create(make.node("gpu-2", gpus=8))
    for index, pod in enumerate(members("gang", [""] * 3)):
        api.bind(pod, f"gpu-{index}")
        api.set_status(pod, make.pod_status())
    worker.poll_until(lambda: Queue.objects.filter(waiting=0, admitted=1).exists())
    worker.poll_until(lambda: PendingGroup.with_ended.filter(name=group.name, progress="running").exists())
