"""Devices on their way from a real API server to the pages, the API and the metrics."""

import json
from contextlib import ExitStack

import msgspec
import pytest

from dashboard.accounts.models import User
from dashboard.demo import devices as d
from dashboard.demo import manifests as m
from dashboard.services.fleet import stranded_of
from scheduling.integrations.dra import DRA
from scheduling.integrations.dra.kinds.resource_claim import CLAIM_TEMPLATES
from scheduling.integrations.dra.kinds.resource_slice import RESOURCE_SLICES
from scheduling.kinds.common.quantities import gpus
from scheduling.models import Finding, PendingGroup
from scheduling.rules.findings import unreadable
from scheduling.rules.findings.base import FindingInputs
from scheduling.simulator.queries.fit import fit
from tests.api.client import token_for
from tests.dra.builders import ONE_GPU, cluster_usage, machine
from tests.dra.test_differential import Scene
from tests.fit.builders import THEN, deployment, request
from tests.fit.test_differential import usage_of
from tests.support.product import schedwatch
from tests.support.rig import status
from tests.support.waiting import eventually

real = pytest.mark.real


def watched(worker):
    return {kind.plural for kind in DRA.kinds if kind.name in worker.watch("devices").cache._reflectors}


@real
def test_the_other_kinds_are_read_only_while_there_are_devices_or_claims(plane, rig):
    plane.api.create(m.node("a"))
    worker = rig(plane)
    worker.poll()
    assert watched(worker) == {"resourceslices"}
    assert status("devices").detected == []
    for needing in (d.resource_slice("a", d.gpus(1)), m.pod("claiming", **d.claiming("gpu"))):
        stored = plane.api.create(needing)
        eventually(lambda: len(watched(worker)) == len(DRA.kinds))
        plane.api.delete(stored)
        eventually(lambda: watched(worker) == {"resourceslices"})


@real
def test_a_server_with_no_feature_gates_gets_an_answer(other_cluster, tmp_path):
    """It serves no DeviceTaintRules, which is not the same as our failing to read them."""
    with ExitStack() as stack:
        for item in (m.node("a"), d.resource_slice("a", d.gpus(2)), d.device_class(), ONE_GPU):
            stack.callback(other_cluster.api.delete, other_cluster.api.create(item))
        usage = usage_of(other_cluster, tmp_path)
    answers = (fit(usage, request(deployment(replicas=count, **d.claiming("gpu")))) for count in (2, 3))
    assert [each.fits for each in answers] == [True, False]


@real
def test_every_version_decodes_alike(plane):
    scene = Scene(1)
    templates = [d.claim_template(f"t{number}", scene.spec(plain=0)) for number in range(12)]
    for item in (*scene.slices("a"), *templates):
        plane.api.create(item)

    def read(kind, version):
        items = plane.api.get(kind.at_version(version).path())["items"]
        return [kind.read(msgspec.Raw(json.dumps(each)))[1] for each in items]

    def specs(version):
        return [msgspec.structs.replace(each.spec, flat=False) for each in read(CLAIM_TEMPLATES, version)]

    assert read(RESOURCE_SLICES, "v1")[0].columns
    assert [each.unmodelled for each in specs("v1")] == [()] * len(templates)
    for version in RESOURCE_SLICES.versions[1:]:
        assert read(RESOURCE_SLICES, version) == read(RESOURCE_SLICES, "v1")
        assert specs(version) == specs("v1")


@real
def test_gpus_that_the_scheduler_hands_out_are_shown(plane, rig, client, lab, tmp_path):
    objects = [m.node("a"), d.resource_slice("a", d.gpus(4)), d.device_class(extendedResourceName=m.GPU)]
    objects += [d.claim_template(name, d.claim_spec(d.wanted(count))) for name, count in (("two", 2), ("five", 5))]
    objects += [m.pod(name, **d.claiming(name)) for name in ("two", "five", "absent")]
    for item in (*objects, m.pod("extended", requests={m.GPU: "1"})):
        plane.api.create(item)
    plane.start_controllers("resourceclaim-controller")
    plane.start_scheduler()
    worker = rig(plane)

    def settled():
        assert sorted(PendingGroup.objects.filter(stage="not_scheduled").values_list("name", "cause")) == [
            (f"Pod/{name}", "devices") for name in ("absent", "five")
        ]
        [model] = stranded_of(cluster := status("devices")).gpu_models
        assert [(each.workload, each.gpus) for each in model.holders] == [("Pod/two", 2), ("Pod/extended", 1)]
        return cluster

    worker.poll_until(lambda: stranded_of(status("devices")).gpu_models)
    cluster = worker.poll_until(settled)
    assert (gpus(cluster.used), gpus(cluster.allocatable), cluster.missing_gpus) == (3, 4, 0)
    assert (cluster.namespaces.get().gpus, cluster.nodes.get().gpus_percent) == (3, 75)
    assert not Finding.objects.filter(kind="devices_missing")

    headers = {"Authorization": f"Bearer {token_for('viewer')}"}
    [model] = client.get("/api/v1/fleet/", headers=headers).json()["stranded"]["gpu_models"]
    assert (model["model"], model["usable"], model["clusters"]) == ("NVIDIA-H100-80GB-HBM3", 1, ["devices"])
    series = 'gpus_by_model{cluster="devices",form="whole",model="NVIDIA-H100-80GB-HBM3",part="used"} 3.0'
    assert series in client.get("/metrics", headers=headers).text
    client.force_login(User.objects.create_user("reader"), "django.contrib.auth.backends.ModelBackend")
    for path in ("/capacity/", f"/clusters/{cluster.pk}/"):
        assert "default/Pod/two:&nbsp;2" in client.get(path).text
    ran = schedwatch("report", "--kubeconfig", lab.kubeconfig(tmp_path / "kubeconfig", [plane]), "--json")
    assert gpus(json.loads(ran.stdout)["nodes"][0]["used"]) == 3


def test_an_object_that_cannot_be_decoded_is_a_finding_and_hides_no_other():
    odd = d.resource_slice("b", [d.device("gpu-0", "plenty")])
    usage = cluster_usage(*machine("a"), odd)
    [finding] = unreadable.RULE.find(FindingInputs(usage), THEN)
    assert (finding.subject, finding.name) == ("resourceslice", odd["metadata"]["name"])
    assert [each.node for each in usage.snapshot.of(RESOURCE_SLICES).values()] == ["a"]
