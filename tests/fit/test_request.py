import msgspec
import pytest

from dashboard.demo import manifests as make
from scheduling.kinds.namespace import NAMESPACES, Namespace
from scheduling.simulator.podset import UpdateStrategy
from scheduling.simulator.request import FitRequest
from tests.fit.builders import cluster_usage, daemon_set, deployment, request, workloads


def sent(*manifests):
    return msgspec.json.decode(msgspec.json.encode(request(*manifests)), type=FitRequest)


def test_a_namespace_in_the_manifest_adds_its_labels_to_those_in_the_cluster():
    cluster = cluster_usage(Namespace(name="shop", labels={"team": "a", "tier": "old"}))

    applied = sent(make.namespace("shop", {"tier": "new"}), deployment(namespace="shop")).applied_to(cluster)

    labels = applied.snapshot.of(NAMESPACES)["shop"].labels
    assert labels == {"team": "a", "tier": "new", "kubernetes.io/metadata.name": "shop"}
    assert cluster.snapshot.of(NAMESPACES)["shop"].labels["tier"] == "old"


def test_a_kind_that_cannot_be_read_stays_so():
    applied = sent(make.namespace("shop"), deployment()).applied_to(cluster_usage(namespaces=None))

    assert applied.snapshot.of(NAMESPACES) is None


def with_spec(manifest, **spec):
    return manifest | {"spec": manifest["spec"] | spec}


STRATEGIES = {
    "a Deployment's default": (deployment(), UpdateStrategy(max_surge="25%", max_unavailable="25%")),
    "one of its numbers": (
        with_spec(deployment(), strategy={"rollingUpdate": {"maxSurge": 0}}),
        UpdateStrategy(max_surge=0, max_unavailable="25%"),
    ),
    "a DaemonSet's default": (daemon_set(), UpdateStrategy()),
    "a partition": (
        with_spec(deployment(kind="StatefulSet"), updateStrategy={"rollingUpdate": {"partition": 2}}),
        UpdateStrategy(partition=2),
    ),
    "a ReplicaSet has none": (deployment(kind="ReplicaSet"), None),
}


@pytest.mark.parametrize(("manifest", "expected"), STRATEGIES.values(), ids=list(STRATEGIES))
def test_update_strategy(manifest, expected):
    assert workloads(manifest)[0].strategy == expected
