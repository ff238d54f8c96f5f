import json
from functools import partial

import psutil
import pytest

from dashboard.demo import manifests as m
from dashboard.demo import standins, story
from dashboard.demo.api import ApiError
from dashboard.demo.errors import LabError
from dashboard.demo.fleet import DemoFleet
from dashboard.demo.members import POOL, US_EAST, ZONE
from dashboard.demo.scenes import Loop
from tests.support.product import schedwatch
from tests.support.waiting import eventually

pytestmark = pytest.mark.real


def pending_causes(plane):
    pods = plane.api.items("/api/v1/pods?fieldSelector=spec.nodeName=")
    return " ".join(each.get("message", "") for pod in pods for each in pod["status"].get("conditions", []))


def test_fleet_starts_with_its_cast_and_leaves_nothing(tmp_path, caplog):
    before = set(psutil.Process().children())
    with DemoFleet(tmp_path) as fleet:
        planes = fleet.planes
        members = planes["central"].api.items("/apis/cluster.karmada.io/v1alpha1/clusters")
        assert {each["metadata"]["name"]: each["spec"]["apiEndpoint"] for each in members} == {
            name: planes[name].url for name in ("eu-west", "us-east", "gpu-lab")
        }
        assert all(plane.url in fleet.kubeconfig.read_text() for plane in planes.values())
        eventually(lambda: "Insufficient nvidia.com/gpu" in pending_causes(planes["gpu-lab"]))
        eventually(lambda: "cannot allocate all claims" in pending_causes(planes["gpu-lab"]))
        eventually(lambda: "node affinity/selector" in pending_causes(planes["us-east"]))
        eventually(lambda: "untolerated taint" in pending_causes(planes["eu-west"]))
        eventually(lambda: "scheduling gates" in pending_causes(planes["eu-west"]))
        database = m.pod("orders-db-0", namespace="payments")
        eventually(lambda: planes["eu-west"].api.find(database))
        eventually(lambda: planes["eu-west"].api.get(database)["status"]["phase"] == "Running")
        assert planes["eu-west"].api.get(database)["status"]["containerStatuses"][0]["state"]["running"]["startedAt"]
        for name in ("kube-scheduler", "kube-controller-manager"):
            assert planes["eu-west"].api.find(m.lease(name))

        def what_if(context, *question):
            ran = schedwatch("what-if", "--kubeconfig", fleet.kubeconfig, "--context", context, *question, "--json")
            return json.loads(ran.stdout)

        def blockers():
            return [
                each["name"] for each in what_if("eu-west", "--drain", f"{POOL}=general", "--surge", "1")["blocked_by"]
            ]

        eventually(lambda: "checkout" in blockers(), 120)
        # The story takes this cluster's nodes away for a minute of every three.
        eventually(
            lambda: "Deployment/sessions" in str(what_if("us-east", "--lose", f"{ZONE}=us-east-1a")["unplaced"]), 120
        )
        with pytest.raises(LabError, match="Another demo is running"), DemoFleet(tmp_path):
            pass

    assert set(psutil.Process().children()) <= before
    assert {path.name for path in tmp_path.rglob("*") if path.is_file()} <= {"demo.lock"}
    assert "scene failed" not in caplog.text


def test_outage_takes_a_zone_then_every_node_then_ends(cluster):
    for node in US_EAST.nodes():
        cluster.api.create(node)

    def down():
        nodes = cluster.api.items("/api/v1/nodes")
        silent = [node for node in nodes if node["status"]["conditions"][0]["status"] == "Unknown"]
        assert silent == [node for node in nodes if node["spec"].get("taints")]
        return len(silent)

    assert [down() for _ in story.outage(cluster.api, US_EAST)] == [0, 3, 9, 0]


def test_dead_webhook_refuses_pods_until_it_is_deleted(cluster):
    def admitted():
        try:
            return cluster.api.request("POST", "/api/v1/namespaces/default/pods?dryRun=All", m.pod("new"))
        except ApiError as error:
            assert 'failed calling webhook \\"sidecar-injector.example.com' in str(error)

    gateway = cluster.api.create(m.pod("gateway", namespace="serving", labels={"app": "gateway"}))
    for _, admits in zip(story.dead_webhook(cluster.api), (True, False, False, True), strict=True):
        eventually(lambda admits=admits: bool(admitted()) == admits)
    assert not cluster.api.find(gateway)


def test_orphan_stays_broken_until_its_pod_is_deleted(cluster):
    api = cluster.api
    api.create(m.node("n1", labels={POOL: "general"}))
    cluster.start_controllers()
    cluster.start_scheduler()
    scene = story.orphan(api)

    def everything(*kinds):
        return [each for kind in kinds for each in api.items(f"/api/v1/{kind}")]

    def step():
        next(standins.provisioner(api))
        return next(scene)

    eventually(lambda: step() and everything("pods") and not everything("persistentvolumeclaims"))
    [stuck] = everything("pods")
    assert "nodeName" not in stuck["spec"]
    assert everything("persistentvolumes") == []

    api.delete(stuck)
    eventually(lambda: step() > 1)
    eventually(lambda: [pod["spec"].get("nodeName") for pod in everything("pods")] == ["n1"])

    assert list(scene) == []
    assert everything("persistentvolumes") == []


def test_leak_charges_a_pod_that_is_not_bound(cluster):
    def charged_and_bound():
        status = story.LEAKING.ensure(cluster.api)["status"]
        return status["allocated"][m.GPU], sum("nodeName" in pod["spec"] for pod in story.LEAKING.pods(cluster.api))

    assert [charged_and_bound() for _ in story.leak(cluster.api)] == [("2", 2), ("3", 2), ("2", 2)]


def test_a_scene_repeats_and_starts_again_after_an_error(caplog):
    steps = []

    def scene(log):
        log.append("begin")
        yield 10
        log.append("end")
        if len(log) == 4:
            raise OSError("the server is gone")

    loop = Loop(partial(scene, steps))
    for now in (0, 9, 10, 20, 24, 25):
        loop.advance(now)

    assert steps == ["begin", "end", "begin", "end", "begin"]
    assert "the server is gone" in caplog.text
