"""On a real API server with Kueue's CRDs. The tests write the status that its controller would."""

import json

import pytest
from django.urls import reverse

from dashboard.accounts.models import User
from dashboard.demo import crds
from dashboard.demo import kueue as k
from dashboard.demo import manifests as m
from scheduling.models import Finding, PendingGroup, Queue
from tests.api.client import token_for
from tests.api.rows import everything
from tests.conftest import lend
from tests.kueue.builders import FLAVORS, GPU, NODES, Earlier, job, queue
from tests.kueue.cases import suspended
from tests.support.product import schedwatch
from tests.support.rig import status

pytestmark = pytest.mark.real


@pytest.fixture
def plane(lab):
    for lent in lend(lab, "cluster", *crds.KUEUE):
        yield lent
        # By default a deleted Job stays until a garbage collector has orphaned its pods.
        for each in lent.api.items("/apis/batch/v1/jobs"):
            lent.api.request("DELETE", lent.api.path(each), {"propagationPolicy": "Background"})


def submit(api, earlier):
    return api.create(earlier.workload(api.create(suspended(earlier.job()))))


def test_a_job_is_followed_through_its_queue(plane, rig, client):
    api = plane.api
    for each in (*NODES, *FLAVORS, *queue(a100=8)):
        api.create(each)
    old = submit(api, Earlier("old", 6, "a100"))
    container = m.container(requests={GPU: "4"}, env=[{"name": "TOKEN", "value": "hunter2"}])
    waiting = api.create(
        k.workload_of(api.create(suspended(job(4, containers=[container]))), k.waiting("2 more needed"))
    )
    odd = api.create(m.manifest(k.API_VERSION, "Workload", "odd", spec={"podSets": "none"}))
    worker = rig(plane)
    worker.poll()

    def listed(path):
        return client.get(f"/api/v1/{path}", headers={"Authorization": f"Bearer {token_for('viewer')}"}).json()[
            "results"
        ]

    (row,) = listed("queues/?system=kueue")
    assert (row["name"], row["waiting"], row["admitted"], row["stale"]) == ("team", 1, 1, False)
    assert [(each["quota"], each["used"], each["available"]) for each in row["quotas"]] == [(8, 6, 2)]
    (group,) = listed("pending/?queue=team")
    assert [group[name] for name in ("name", "stage", "cause", "position", "message")] == [
        *("Job/new", "queued", "waiting_for_quota", 1, "2 more needed")
    ]
    assert list(Finding.objects.values_list("kind", "subject", "name")) == [("unreadable", "workload", "odd")]
    assert "kueue" in status("cluster").detected
    assert "hunter2" not in str(everything())
    client.force_login(User.objects.create_user("ana"), "django.contrib.auth.backends.ModelBackend")
    assert "6 of 8" in client.get(reverse("queues")).text
    assert "Would another cluster admit it now?" in client.get(reverse("pending_group", args=[group["id"]])).text

    api.delete(odd)
    api.set_status(old, {"conditions": [m.condition("Finished", True, "Succeeded")]})
    api.set_status(waiting, k.admitted("team", "a100", {GPU: "4"}))
    worker.poll_until(lambda: PendingGroup.with_ended.get(pk=group["id"]).progress == "admitted")
    assert (Queue.objects.get().waiting, Queue.objects.get().quotas[0]["used"]) == (0, 4)
    api.delete(waiting)
    api.delete(queue(a100=8)[0])
    worker.poll_until(lambda: not Queue.objects.exists())
    assert plane.writes() == []


def test_the_fit_command_applies_the_queue(plane, lab, tmp_path):
    for each in (*NODES, *FLAVORS, *queue(a100=4, h100=2)):
        plane.api.create(each)
    submit(plane.api, Earlier("old", 3, "a100"))
    kubeconfig = lab.kubeconfig(tmp_path / "kubeconfig", [plane])
    (tmp_path / "jobs.json").write_text(json.dumps([job(2, name="fits", nodeSelector={"model": "h100"}), job(4)]))
    ran = schedwatch("fit", tmp_path / "jobs.json", "--kubeconfig", kubeconfig)
    said = " ".join(ran.stdout.split())
    assert ran.returncode == 1, ran.stderr
    assert "1 of 2" in said
    assert "can have 1 now" in said


def test_the_demos_queues_are_as_kueue_would_keep_them(plane, rig):
    k.populate(plane.api)
    rig(plane).poll()
    assert dict(PendingGroup.objects.filter(stage="queued").values_list("name", "cause")) == {
        **dict.fromkeys(("Job/segmenter", "Job/depth-sweep"), "waiting_for_quota"),
        **dict.fromkeys(("Job/foundation", "Job/captioner"), "inadmissible"),
    }


def test_a_cluster_without_kueue_is_asked_nothing_about_it(other_cluster, rig):
    rig(other_cluster).poll()
    assert [each.path for each in other_cluster.requests() if "kueue" in each.path] == []
    assert not Queue.objects.exists()
