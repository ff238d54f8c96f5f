"""Volume limits, storage capacity, and the volumes that the scheduler binds a pod to although it cannot start."""

import json

import pytest
from msgspec.structs import replace

from dashboard.demo import manifests as make
from scheduling.kinds.common.podspec import LabelSelector, PodVolume, Present
from scheduling.kinds.csi import Allocatable, CSIDriver, CSINode, NodeDriver, StorageCapacity
from scheduling.kinds.node import NODES
from scheduling.kinds.persistent_volume import VOLUMES, Volume
from scheduling.simulator.queries.pending import explain_pending
from scheduling.simulator.results import Cause
from scheduling.simulator.scheduler import Scheduler
from scheduling.simulator.state.cluster import ClusterState
from tests.fit.builders import HOST, ZONE, ask, cluster_usage, cpu, deployment, node, pod, term, together, workloads
from tests.fit.test_preemption import low, outcome
from tests.fit.test_volumes import CLOUD, GI, ONCE, claim

DRIVER = CLOUD.provisioner
A, B = node("a", zone="1"), node("b", zone="2")
MANY = ("ReadWriteMany",)


def csi_node(name, limit=None, keys=None, driver=DRIVER):
    return CSINode(name=name, drivers={driver: NodeDriver(driver, keys, Allocatable(limit))})


def bound(name, driver=DRIVER, modes=ONCE):
    made = claim(name, "cloud", volume=name, bind_completed=True, access_modes=modes)
    return [made, Volume(name=name, driver=driver, access_modes=modes)]


def ephemeral(name="scratch"):
    return {"name": name, "ephemeral": {"volumeClaimTemplate": {"spec": make.claim("x")["spec"]}}}


LIMITS = {
    "an empty node": ([A], 2),
    "a running pod's volume counts": ([A, *bound("x"), pod("p", "a", claims=["x"])], 1),
    "once, if two pods share it": ([A, *bound("x"), pod("p", "a", claims=["x"]), pod("q", "a", claims=["x"])], 1),
    "also if it is ephemeral": (
        [A, *bound("p-scratch"), pod("p", "a", fields={"volumes": (PodVolume("scratch", ephemeral=Present()),)})],
        1,
    ),
    "or not made yet": ([A, claim("x", "cloud"), pod("p", "a", claims=["x"])], 1),
    "but not another driver's": ([A, *bound("x", "other.example"), pod("p", "a", claims=["x"])], 2),
    "a volume that outlasts its pod counts": ([replace(A, attached_volumes={DRIVER: 1})], 1),
    "an attached one is not counted twice": (
        [replace(A, attached_volumes={DRIVER: 1}), *bound("x"), pod("p", "a", claims=["x"])],
        1,
    ),
}


@pytest.mark.parametrize(("objects", "expected"), LIMITS.values(), ids=list(LIMITS))
def test_a_node_attaches_no_more_than_its_limit(objects, expected):
    answer = ask([*objects, CLOUD, csi_node("a", 2)], make.statefulset("db", replicas=4))

    assert (answer.fits, answer.replicas) == (False, expected)
    assert answer.workloads[0].stopped_by.nearest[0].obstacles == (
        f"can attach no more volumes of {DRIVER} (its limit is 2)",
    )


def test_each_ephemeral_volume_counts_and_a_shared_claim_only_once():
    objects = [A, CLOUD, csi_node("a", 6), *bound("x", modes=MANY)]
    volumes = [ephemeral("one"), ephemeral("two"), {"name": "x", "persistentVolumeClaim": {"claimName": "x"}}]

    assert ask(objects, deployment(replicas=9, volumes=volumes)).replicas == 2
    assert ask([A, csi_node("a", 1), *bound("x", modes=MANY)], deployment(replicas=9, claims=["x"])).fits


def test_a_later_workload_sees_the_volumes_of_an_earlier_one():
    sets = [make.statefulset(name, replicas=2) for name in ("db", "queue")]

    assert ask([A, CLOUD, csi_node("a", 3)], *sets).replicas == 3


def test_an_inline_csi_volume_does_not_count_and_an_inline_disk_does():
    objects = [A, csi_node("a", 0, driver="ebs.csi.aws.com")]
    disk = deployment(volumes=[{"name": "v", "awsElasticBlockStore": {"volumeID": "vol-1"}}])

    assert ask(objects, deployment(volumes=[{"name": "v", "csi": {"driver": "ebs.csi.aws.com"}}])).fits
    assert (ask(objects, disk).fits, ask([A], disk).fits) == (False, None)


def test_an_old_plugins_class_and_volume_count_for_its_csi_driver():
    objects = [A, replace(CLOUD, provisioner="kubernetes.io/aws-ebs"), csi_node("a", 1, driver="ebs.csi.aws.com")]
    volume = make.volume("v", csi=None, awsElasticBlockStore={"volumeID": "vol-1"})

    assert ask(objects, make.statefulset("db", replicas=2)).replicas == 1
    assert VOLUMES.read(json.dumps(volume).encode())[1].driver == "ebs.csi.aws.com"


def test_a_node_counts_its_attached_volumes_by_driver():
    manifest, names = make.node("a"), [f"kubernetes.io/csi/{DRIVER}^{n}" for n in "12"] + ["kubernetes.io/iscsi/x"]
    manifest["status"]["volumesAttached"] = [{"name": name, "devicePath": ""} for name in names]

    assert NODES.read(json.dumps(manifest).encode())[1].attached_volumes == {DRIVER: 2}


def test_limits_that_cannot_be_read_leave_a_yes_only_to_an_old_role():
    db = make.statefulset("db")
    forbidden = ask([A, CLOUD], db, csi_nodes=None, forbidden=frozenset({"csi_nodes"}))

    assert (forbidden.fits, ask([A, CLOUD], db, csi_nodes=None).fits) == (True, None)
    assert any("csinodes" in sentence for sentence in forbidden.unknown)
    assert ask([A], deployment(), csi_nodes=None).fits


@pytest.mark.parametrize(("attached", "expected"), [({}, ("a", ["p"])), ({DRIVER: 1}, ("", []))])
def test_preemption_frees_a_volume_unless_the_scheduler_still_sees_it_attached(attached, expected):
    objects = [replace(A, attached_volumes=attached), csi_node("a", 1), *bound("x"), *bound("y")]

    assert outcome([*objects, low("p", "a", claims=["x"]), low("q", "a")], claims=["y"]) == expected


def test_pending_explains_the_limit():
    pods = [pod("p", "a", claims=["x"]), pod("waits", claims=["y"])]
    (group,) = explain_pending(cluster_usage(A, csi_node("a", 1), *bound("x"), *bound("y"), *pods))

    assert group.cause is Cause.VOLUMES
    assert group.sentence == f"The only node, a, would exceed its limit on volumes of {DRIVER}."


HOLDER = pod("p", "a", app="db", claims=["x"])
SHARING = {
    "one replica": ([A, B, *bound("x")], {}, True),
    "two that may part": ([A, B, *bound("x")], {"replicas": 2}, None),
    "two with one node": ([A, *bound("x")], {"replicas": 2}, True),
    "two that stay together": ([A, B, *bound("x")], {"replicas": 2} | together(term()), True),
    "one that the scores send away from a running pod": ([A, B, *bound("x"), HOLDER], {}, False),
    "which it follows": ([A, B, *bound("x"), HOLDER], together(term(app="db")), True),
    "a volume for many nodes": ([A, B, *bound("x", modes=MANY)], {"replicas": 2}, True),
    "a driver that attaches nothing": (
        [A, B, *bound("x"), CSIDriver(name=DRIVER, attaches=False)],
        {"replicas": 2},
        True,
    ),
    "NFS": ([A, B, *bound("x", driver="")], {"replicas": 2}, True),
    "a volume that is yet to be made": ([A, B, CLOUD, claim("x", "cloud")], {"replicas": 2}, None),
}


@pytest.mark.parametrize(("objects", "spec", "fits"), SHARING.values(), ids=list(SHARING))
def test_a_read_write_once_volume_serves_one_node(objects, spec, fits):
    answer = ask(objects, deployment(claims=["x"], **spec))

    assert answer.fits is fits
    assert any("ReadWriteOnce" in reason for reason in answer.reasons) == (not fits)


def test_a_new_shared_volume_keeps_the_replicas_in_its_zone():
    zonal = [csi_node(name, keys=(ZONE,)) for name in "ab"]
    objects = [A, B, *zonal, CLOUD, claim("x", "cloud", access_modes=MANY)]

    assert ask(objects, deployment(replicas=2, claims=["x"], **cpu("3"))).replicas == 1


@pytest.mark.parametrize(("other", "fits"), [(csi_node("b"), True), (CSINode(name="b"), None)])
def test_a_node_without_the_driver_would_not_start_the_pod(other, fits):
    objects = [A, B, CLOUD, csi_node("a"), other]

    assert ask(objects, make.statefulset("db")).fits is fits
    assert ask(objects, make.statefulset("db", pod_spec={"nodeSelector": {HOST: "a"}})).fits
    assert ask([A, B, other, replace(CLOUD, provisioner="rancher.io/local-path")], make.statefulset("db")).fits


@pytest.mark.parametrize(("keys", "size", "fits"), [((ZONE,), "1", True), ((ZONE,), "3", None), (None, "3", True)])
def test_a_claim_that_is_bound_at_once_may_get_a_zone_with_no_room(keys, size, fits):
    objects = [A, B, pod("p", "b", **cpu("2")), replace(CLOUD, waits_for_consumer=False)]
    objects += [csi_node(name, keys=keys) for name in "ab"]

    assert ask(objects, make.statefulset("db", requests={"cpu": size})).fits is fits


def pool(on, size):
    nodes = LabelSelector({HOST: on})
    return StorageCapacity(
        namespace="csi", name=on, storage_class="cloud", nodes=nodes, left=size * GI, largest=size * GI
    )


CAPACITIES = {
    "none is published": ([], 1, False),
    "too little": ([pool("a", 9)], 1, False),
    "just enough": ([pool("a", 10), pool("b", 20)], 3, True),
    "enough for each but not for all": ([pool("a", 10), pool("b", 20)], 4, None),
}


@pytest.mark.parametrize(("pools", "replicas", "fits"), CAPACITIES.values(), ids=list(CAPACITIES))
def test_storage_capacity(pools, replicas, fits):
    db = make.statefulset("db", replicas=replicas)

    assert ask([A, B, CLOUD, CSIDriver(name=DRIVER, publishes_capacity=True), *pools], db).fits is fits
    assert ask([A, B, CLOUD, CSIDriver(name=DRIVER), *pools], db).fits


def test_the_manifests_own_class_and_volumes_are_followed():
    fields = {"provisioner": "kubernetes.io/no-provisioner", "volumeBindingMode": "WaitForFirstConsumer"}
    local = make.manifest("storage.k8s.io/v1", "StorageClass", "local", **fields)
    on_b = {
        "required": {"nodeSelectorTerms": [{"matchExpressions": [{"key": HOST, "operator": "In", "values": ["b"]}]}]}
    }
    volume = make.volume("v", storageClassName="local", nodeAffinity=on_b)
    web, data = deployment(claims=["data"]), make.claim("data", storageClassName="local")
    named = make.claim("data", storageClassName="local", volumeName="v")

    assert [ask([A, B], web, local, each, volume).nodes for each in (data, named)] == [("b",), ("b",)]
    assert [ask([A, B], web, local, each).fits for each in (data, named)] == [False, False]
    assert ask([A, B], web, make.claim("data", storageClassName="other", volumeName="v"), volume).fits is False


def test_a_copy_of_a_node_has_its_limit_and_none_of_its_volumes():
    full = replace(A, attached_volumes={DRIVER: 2})
    state = ClusterState(cluster_usage(full, CLOUD, csi_node("a", 2)))
    state.add_nodes([replace(full, name="copy")], like="a")

    assert Scheduler(state).schedule(workloads(make.statefulset("db"))[0], 3).positions == [1, 1]
