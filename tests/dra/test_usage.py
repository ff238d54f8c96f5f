import random

import pytest
from msgspec.structs import replace

from dashboard.demo import devices as d
from dashboard.demo.manifests import GPU
from scheduling.kinds.common.quantities import gpus
from scheduling.polling.persist import Derived
from scheduling.rules.usage import capacity
from scheduling.simulator.queries.fragmentation import stranded
from scheduling.simulator.queries.gpu_models import count_gpus, gpu_models
from tests.dra.builders import ask, cluster_usage, held, machine
from tests.fit.builders import deployment, node, pod

H100, PRODUCT = "NVIDIA-H100-80GB-HBM3", "nvidia.com/gpu.product"
ONE = {"requests": {GPU: "1"}}


def plugin_node(labels, **amounts):
    made = node("a", labels=labels)
    return replace(made, allocatable=made.allocatable | amounts)


def mig(name, **fields):
    return d.device(name, type="mig", productName="NVIDIA H100 80GB HBM3", profile="1g.10gb") | fields


ON_DEMAND = {"consumesCounters": [{"counterSet": "gpu-0"}]}
# Each with its models as "MODEL FORM USED/ALLOCATABLE", and then the used and allocatable GPUs of the cluster.
CASES = {
    "a device plugin": ([plugin_node({PRODUCT: H100}, **{GPU: 8}), pod("x", "a", **ONE)], [f"{H100} whole 1/8"], 1, 8),
    "no label": ([node("a", gpus=2)], ["unknown whole 0/2"], 0, 2),
    "DRA": ([*machine("a"), pod("x", "a"), held("x", "a", 1)], [f"{H100} whole 1/2"], 1, 2),
    "one model from both": (
        [plugin_node({PRODUCT: H100}, **{GPU: 8}), *machine("b")],
        [f"{H100} whole 0/10"],
        0,
        10,
    ),
    "both on one node": (
        [
            plugin_node({PRODUCT: H100}, **{GPU: 2}),
            d.resource_slice("a", d.gpus(2)),
            *(pod("x", "a"), held("x", "a", 1), pod("y", "a", **ONE)),
        ],
        [f"{H100} whole 2/2"],
        2,
        2,
    ),
    "an extended resource that DRA serves": (
        [*machine("a"), pod("x", "a", **ONE), held("x", "a", 0)],
        [f"{H100} whole 1/2"],
        1,
        2,
    ),
    "a shared claim": (
        [*machine("a"), pod("x", "a"), pod("y", "a"), held("s", "a", 0, by="xy")],
        [f"{H100} whole 1/2"],
        1,
        2,
    ),
    "a claim whose pod is gone": ([*machine("a"), held("x", "a", 0)], [f"{H100} whole 1/2"], 1, 2),
    "time slices": (
        [plugin_node({PRODUCT: f"{H100}-SHARED", "nvidia.com/gpu.replicas": "4"}, **{GPU: 8})],
        [f"{H100} shared 0/8"],
        0,
        8,
    ),
    "renamed time slices": ([plugin_node({PRODUCT: H100}, **{f"{GPU}.shared": 8})], [f"{H100} shared 0/8"], 0, 0),
    "MIG slices from both": (
        [
            plugin_node({PRODUCT: H100}, **{"nvidia.com/mig-1g.10gb": 7}),
            *(node("b"), d.resource_slice("b", [*d.gpus(1), mig("mig-0")]), pod("x", "b"), held("x", "b", "mig-0")),
        ],
        [f"{H100}-MIG-1g.10gb partition 1/8", f"{H100} whole 0/1"],
        0,
        1,
    ),
    "partitions that are made on demand": (
        [
            node("a"),
            d.resource_slice("a", [d.gpus(1)[0] | ON_DEMAND, mig("m0", **ON_DEMAND), mig("m1", **ON_DEMAND)]),
            *(held("x", "a", "m0"), held("y", "a", "m1")),
        ],
        [f"{H100} whole 1/1"],
        1,
        1,
    ),
    "other devices": ([node("a"), d.resource_slice("a", d.gpus(2), "nic.example.com")], [], 0, 0),
}


@pytest.mark.parametrize(("objects", "models", "used", "allocatable"), CASES.values(), ids=list(CASES))
def test_each_gpu_is_counted_once(objects, models, used, allocatable):
    counted = count_gpus(cluster_usage(*objects))
    totals = capacity(counted.cluster_usage)
    assert [f"{each.model} {each.form} {each.used}/{each.allocatable}" for each in gpu_models(counted)] == models
    assert (gpus(totals.used), gpus(totals.allocatable), gpus(totals.free)) == (used, allocatable, allocatable - used)


def test_stranded_gpus_and_their_holders():
    busy = [*machine("a", 4), pod("x", "a", requests={"cpu": "8"}), held("x", "a", 0, 1, 2)]
    counted = count_gpus(cluster_usage(*busy, *machine("b"), held("left", "b", 0)))
    [model], found = gpu_models(counted), stranded(counted.cluster_usage)
    assert (model.usable, model.stranded) == (found.usable_gpus, found.stranded_gpus) == (1, 1)
    assert [(each.workload, each.gpus) for each in model.holders] == [("Pod/x", 3), ("", 1)]


def test_a_failed_read_changes_no_figure():
    objects = [*machine("a"), pod("x", "a"), held("x", "a", 0)]
    before = count_gpus(cluster_usage(*objects))
    assert gpu_models(count_gpus(cluster_usage(*objects, resource_claims=None), before)) == gpu_models(before)


def test_no_pod_can_request_gpus_by_the_name_that_they_are_shown_under():
    assert ask(machine("a"), deployment(requests={f"{d.NVIDIA}/gpu": "1"})).fits is False


def test_polls_that_keep_unchanged_nodes_do_not_drift():
    rng, derived = random.Random(1), None
    machines = [each for name in "ab" for each in machine(name, 3)]
    held_gpus = [(name, number) for name in "ab" for number in range(3)]
    others = [each for at, n in held_gpus for each in (pod(f"{at}{n}", at), held(f"{at}{n}", at, n))]
    for _ in range(30):
        usage = cluster_usage(*(each for each in (*machines, *others) if rng.random() < 0.7))
        derived, fresh = Derived.from_usage(usage, derived), Derived.from_usage(usage, None)
        assert derived.totals == fresh.totals
        assert gpus(derived.namespaces.get("default", {})) == gpus(fresh.namespaces.get("default", {}))
