"""Claims that get no volume, although the scheduler would give their pod a node."""

import pytest
from msgspec.structs import replace

from dashboard.demo import manifests as make
from scheduling.kinds.csi import CSINode, NodeDriver
from scheduling.manifests.documents import ManifestError
from tests.fit.builders import ZONE, ask, deployment, node
from tests.fit.test_volumes import BOUND, CLOUD, LOCAL, claim, disk

EBS = "ebs.csi.aws.com"
WEB = deployment(claims=["data"])
MANY = {"accessModes": ["ReadWriteMany"]}


def cluster(provisioner=EBS, driver=None):
    drivers = {(name := driver or provisioner): NodeDriver(name, (ZONE,))}
    return [node("a", zone="1"), CSINode(name="a", drivers=drivers), replace(CLOUD, provisioner=provisioner)]


def nfs(**spec):
    spec |= {"capacity": {"storage": "10Gi"}, "accessModes": ["ReadWriteOnce"], "nfs": {"server": "nfs", "path": "/"}}
    return make.manifest("v1", "PersistentVolume", "v", spec=spec)


def named(name, namespace="default"):
    return make.claim(name, namespace=namespace, storageClassName="", volumeName="v")


def annotated(manifest, key, value):
    return manifest | {"metadata": manifest["metadata"] | {"annotations": {key: value}}}


def clone_of(name, field="dataSource"):
    return make.claim("data", **{field: {"kind": "PersistentVolumeClaim", "name": name}})


CASES = {
    "an ordinary claim": (cluster(), [make.claim("data")], ""),
    "ReadWriteMany of a disk": (cluster(), [make.claim("data", **MANY)], "asks for ReadWriteMany"),
    "of an old plugin": (cluster("kubernetes.io/aws-ebs", EBS), [make.claim("data", **MANY)], EBS),
    "of a driver with a prefix": (cluster("rook-ceph.rbd.csi.ceph.com"), [make.claim("data", **MANY)], "likely"),
    "of a claim that waits already": (
        [*cluster(), claim(storage_class="cloud", access_modes=("ReadWriteMany",))],
        [],
        "asks for ReadWriteMany",
    ),
    "ReadOnlyMany": (cluster(), [make.claim("data", accessModes=["ReadOnlyMany"])], "asks for ReadOnlyMany"),
    "of a raw disk": (cluster(), [make.claim("data", volumeMode="Block", **MANY)], ""),
    "of a file server": (cluster("efs.csi.aws.com"), [make.claim("data", **MANY)], ""),
    "a selector": (cluster(), [make.claim("data", selector={"matchLabels": {"x": "y"}})], "matches the selector"),
    "that a volume matches": (
        [*cluster(), disk("v", "a", storage_class="cloud", labels={"x": "y"})],
        [make.claim("data", selector={"matchLabels": {"x": "y"}})],
        "",
    ),
    "a clone of nothing": (cluster(), [clone_of("old")], "is a clone of old"),
    "by reference": (cluster(), [clone_of("old", "dataSourceRef")], "is a clone of old"),
    "of a bound claim": ([*cluster(), replace(BOUND, name="old")], [clone_of("old")], ""),
    "of a larger one": ([*cluster(), replace(BOUND, name="old", size=2**40)], [clone_of("old")], "is larger"),
    "of one that is going": ([*cluster(), replace(BOUND, name="old", deleting=True)], [clone_of("old")], "not a bound"),
    "of one that waits": ([*cluster(), claim("old")], [clone_of("old")], "not a bound claim"),
    "of a new one": (cluster(), [make.claim("old"), clone_of("old")], "not a bound claim"),
    "that was made long ago": ([*cluster(), BOUND, disk("v", "a")], [clone_of("old")], ""),
    "a volume that one claim names": (cluster(), [nfs(), named("data")], ""),
    "that two name": (cluster(), [nfs(), named("logs", "other"), named("data")], "Several claims name the volume v"),
}


@pytest.mark.parametrize(("objects", "brought", "doubt"), CASES.values(), ids=list(CASES))
def test_a_claim_that_may_get_no_volume_is_no_yes(objects, brought, doubt):
    answer = ask(objects, *brought, WEB)
    assert answer.fits is (None if doubt else True)
    assert doubt in " ".join(answer.reasons)


def test_the_old_annotation_for_a_class_comes_first():
    files = replace(CLOUD, name="files", provisioner="nfs.example", default=False)
    old = annotated(make.claim("data", **MANY), "volume.beta.kubernetes.io/storage-class", "files")
    assert [ask([*cluster(driver="nfs.example"), *classes], old, WEB).fits for classes in ([files], [])] == [
        True,
        False,
    ]


@pytest.mark.parametrize(("selected", "fits"), [("a", True), ("of-another-cluster", False)])
def test_a_new_claim_that_has_selected_a_node_is_provisioned_only_there(selected, fits):
    chosen = annotated(make.claim("data"), "volume.kubernetes.io/selected-node", selected)
    assert ask(cluster(), chosen, WEB).fits is fits


def test_a_snapshot_is_named_as_not_checked():
    source = {"apiGroup": "snapshot.storage.k8s.io", "kind": "VolumeSnapshot", "name": "monday"}
    answer = ask(cluster(), make.claim("data", dataSource=source), WEB)
    assert answer.fits is True
    assert "We do not check that claim data can be filled from VolumeSnapshot/monday." in answer.unknown


@pytest.mark.parametrize(
    ("objects", "fits"),
    [
        ([claim(storage_class="cloud")], None),
        ([LOCAL, claim(), disk("v", "a")], None),
        ([LOCAL, claim(), disk("v", "a", claim=("default", "data"))], True),
        ([claim(storage_class="cloud", selected_node="a")], True),
        ([BOUND, disk("v", "a")], True),
    ],
)
def test_a_pod_that_names_its_node_needs_a_claim_that_does_not_wait_for_the_scheduler(objects, fits):
    assert ask([*cluster(), *objects], deployment(claims=["data"], nodeName="a")).fits is fits


@pytest.mark.parametrize(
    ("spec", "error"),
    [
        ({"storageClass": "fast"}, "Did you mean storageClassName"),
        ({"accessModes": ["ReadWriteonce"]}, "is not one of ReadWriteOnce"),
        ({"accessModes": []}, "accessModes: this field is required"),
        ({"accessModes": ["ReadWriteOnce", "ReadWriteOncePod"]}, "beside another mode"),
        ({"resources": {}}, "storage: this field is required"),
    ],
)
def test_a_claim_that_the_api_server_would_refuse_is_an_error_if_a_pod_needs_it(spec, error):
    with pytest.raises(ManifestError, match=error):
        ask(cluster(), make.claim("data", **spec), WEB)
    assert ask(cluster(), make.claim("data", **spec), deployment()).fits is True
