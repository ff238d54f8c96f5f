"""Resizes as each release counts them, and the fields of releases that are newer than our model."""

from types import SimpleNamespace

import pytest

from dashboard.demo import manifests as make
from scheduling.kinds.csi import CSIDriver
from scheduling.kinds.pod import PODS
from scheduling.kube.observation import assemble
from scheduling.kube.probe import Discovery, ProbeResult
from scheduling.kube.store import Store
from scheduling.simulator.queries.fit import fit
from tests.admission.real import dry_run, usage_of
from tests.fit.builders import ask, deployment, node, request
from tests.fit.deployed import workload
from tests.fit.test_csi import DRIVER, csi_node
from tests.fit.test_volumes import CLOUD
from tests.rules.builders import NOW, read, stored


def reported(actuated, allocated):
    return {"resources": {"requests": {"cpu": actuated}}, "allocatedResources": {"cpu": allocated}}


def resizing(*containers, init=None, whole=None, infeasible=False):
    """Each part is its cpu as wanted, as actuated and as allocated."""
    spec, status = {}, {"phase": "Running"}
    for key, parts in (("container", containers), ("initContainer", [init] if init else [])):
        named = {f"{key[0]}{index}": each for index, each in enumerate(parts)}
        spec[f"{key}s"] = [make.container(name, {"cpu": each[0]}) for name, each in named.items()]
        status[f"{key}Statuses"] = [{"name": name} | reported(*each[1:]) for name, each in named.items()]
    if whole:
        spec["resources"] = {"requests": {"cpu": whole[0]}} if whole[0] else None
        status |= reported(*whole[1:])
    status["conditions"] = [make.condition("PodResizePending", True, "Infeasible")] * infeasible
    return make.pod("p", node="n", **spec) | {"status": status}


# The cores that 1.36 and 1.37 count.
RESIZES = {
    "none": (resizing("111", "222"), 3, 3),
    "one container grows": (resizing("311", "222"), 5, 5),
    "one grows and one shrinks": (resizing("211", "122"), 4, 3),
    "the same, once it is allocated": (resizing("212", "121"), 4, 3),
    "an infeasible one": (resizing("911", "222", infeasible=True), 3, 3),
    "an init container shrinks": (resizing("111", init="244"), 2, 4),
    "the pod shrinks": (resizing("111", whole="242"), 4, 4),
    "the pod grows": (resizing("111", whole="522"), 5, 5),
    "the pod cannot grow": (resizing("111", whole="922", infeasible=True), 2, 2),
    "the pod's totals stand for its containers'": (resizing("111", whole=(None, "3", "3")), 1, 3),
}


@pytest.mark.parametrize(("manifest", "before", "after"), RESIZES.values(), ids=list(RESIZES))
def test_a_resize_counts_by_the_servers_version_also_after_an_upgrade(manifest, before, after):
    reflectors = {name: SimpleNamespace(store=Store(), problem="", forbidden=False) for name in ("nodes", "pods")}
    reflectors["pods"].store.apply("default/p", read(PODS, stored(manifest)))

    def pods(version):
        return assemble(ProbeResult(NOW, discovery=Discovery(version=version, complete=True)), reflectors).snapshot.pods

    counted = [pods(version)["default/p"].requests["cpu"] for version in ("v1.36.2", "v1.37.0-eks-1", "")]

    assert counted == [1000 * before, 1000 * after, 1000 * before]
    assert pods("v1.37.0") is pods("v1.37.0")


_RULE = {"action": "RestartAllContainers", "exitCodes": {"operator": "In", "values": [42]}}
_MOUNT = {"name": "tmp", "mountPath": "/tmp", "bindMountOptions": ["noexec"]}
FEATURES = {
    "RestartAllContainersOnContainerExits": {
        "containers": [make.container(restartPolicy="Never", restartPolicyRules=[_RULE])]
    },
    "UserNamespacesHostNetworkSupport": {"hostNetwork": True, "hostUsers": False},
    "VolumeBindMountOptions": {
        "containers": [make.container(volumeMounts=[_MOUNT])],
        "volumes": [{"name": "tmp", "emptyDir": {}}],
    },
}
COMPARING = {"tolerations": [{"key": "sla", "operator": "Gt", "value": "900"}]}


@pytest.mark.parametrize("feature", FEATURES)
def test_a_feature_must_be_declared_by_every_node(feature):
    nodes, manifest = [node("new", declared_features=(feature,)), node("old")], deployment(**FEATURES[feature])

    mixed = ask(nodes, manifest, version="v1.37.0")

    assert (ask(nodes[:1], manifest, version="v1.37.0").fits, mixed.fits) == (True, None)
    assert f"{feature}, which is not declared by 1 node" in mixed.reasons[0]


@pytest.mark.parametrize("taints", [(), ("sla=950:NoSchedule",)])
def test_a_comparing_toleration_decides_nothing(taints):
    assert ask([node("n", taints=taints)], deployment(**COMPARING), version="v1.37.0").fits is None


def test_a_job_that_asks_for_a_gang_is_no_yes():
    gang = workload("Job", 1, spec={"scheduling": {"schedulingPolicy": {"gang": {}}}})

    assert ask([node("n")], gang, version="v1.37.0").fits is None


@pytest.mark.parametrize(("required", "installed", "fits"), [(False, "a", True), (True, "a", None), (True, "ab", True)])
def test_a_driver_that_must_be_on_the_node(required, installed, fits):
    objects = [node("a"), node("b"), CLOUD, CSIDriver(name=DRIVER, must_be_installed=required)]

    assert ask([*objects, *map(csi_node, installed)], make.statefulset("db")).fits is fits


def test_a_release_that_we_have_not_read_is_named():
    answer = ask([node("n")], deployment(), version="v1.38.1")

    assert answer.fits is True
    assert any("Kubernetes 1.38 may have rules" in each for each in answer.unknown)


@pytest.mark.real
def test_what_this_server_refuses_is_no_yes(other_cluster):
    other_cluster.api.create(make.node("n"))
    usage = usage_of(other_cluster)

    for spec in (FEATURES["UserNamespacesHostNetworkSupport"], COMPARING):
        manifest = make.pod("p", **spec)
        assert "is invalid" in dry_run(other_cluster, manifest)
        assert fit(usage, request(manifest)).fits is None
