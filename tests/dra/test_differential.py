"""Device allocation against the real kube-scheduler, pod by pod. For a longer run, set DEVICE_SEEDS to a number."""

import json
import os
import random
from collections import Counter

import pytest

from dashboard.demo import devices as d
from dashboard.demo import manifests as m
from scheduling.integrations.dra.allocations import Allocations
from scheduling.simulator.admission.steps import admit
from scheduling.simulator.cycle import SchedulingCycle
from scheduling.simulator.podset import pod_set_of
from scheduling.simulator.queries.pending import explain_pending
from scheduling.simulator.results import Cause
from scheduling.simulator.state.cluster import ClusterState
from tests.dra.random_devices import NIC, RandomDevices
from tests.fit.oracle import asking_the_scheduler
from tests.fit.test_differential import usage_of
from tests.support.reading import read_request

pytestmark = pytest.mark.real

SEEDS = int(os.environ.get("DEVICE_SEEDS", 1))
PLACED, JUDGED = 40, 110


class Scene(RandomDevices):
    def __init__(self, seed):
        super().__init__(random.Random(seed), "test")
        self.has_plugins = seed % 2 == 0  # We cannot tell for a pod that has claims and may also use a plugin.
        self.shared = {f"shared-{n}": d.resource_claim(f"shared-{n}", self.spec(counts=(1, 2))) for n in range(4)}

    def objects(self):
        yield from (*self.classes(), *self.shared.values())
        for number in range(18):
            name, by_plugin = f"node-{number}", {self.resource: "3"} if self.has_plugins and number % 8 == 0 else {}
            by_plugin = {self.resource: "0"} if number == 5 else by_plugin
            yield m.node(name, cpu="8", allocatable=by_plugin)
            yield from self.slices(name) if number % 16 else ()
        selector = {"driver": self.rng.choice([d.NVIDIA, NIC]), "pool": "node-3"}
        rule = {"deviceSelector": selector, "taint": {"key": "example.com/repair", "effect": "NoSchedule"}}
        yield m.manifest("resource.k8s.io/v1alpha3", "DeviceTaintRule", "repair", spec=rule)

    def pod(self, name):
        """Its own claims, and then the pod. No controller runs that would make them from templates."""
        rng, requests = self.rng, {"cpu": self.rng.choice(["100m", "1", "3"])}
        own = [d.resource_claim(f"{name}-{n}", self.spec()) for n in range(rng.choice([0, 1, 1, 1, 1, 1, 2]))]
        if self.chance(0.02):
            own.append(d.resource_claim(f"{name}-odd", d.claim_spec(d.wanted(of="absent"))))
        shared = rng.sample(list(self.shared), 1) if self.chance(0.15) else []
        if not (own or shared) or (self.chance(0.1) and not self.has_plugins):
            requests[self.resource] = rng.choice(["1", "1", "2", "4"])
        claims = d.claiming(shared=[*(each["metadata"]["name"] for each in own), *shared])
        return [*own, m.pod(name, requests=requests, **claims)]


def devices_in_use(state):
    allocations = state.extension(Allocations)
    allocations.catch_up()
    return {state.nodes[at].name: allocations.used(at) for at in allocations.inventory.slices}


@pytest.mark.parametrize("seed", range(SEEDS))
def test_the_same_nodes_pass_and_the_same_devices_are_taken(plane, tmp_path, seed):
    scene = Scene(seed)
    placed = [scene.pod(f"placed-{number}") for number in range(PLACED)]
    claims = [claim for objects in placed for claim in objects[:-1]]
    for item in (*scene.objects(), *claims):
        plane.api.create(item)

    # One after another, each on a node that passes. We are told only the node, and must find the same devices.
    state = ClusterState(usage_of(plane, tmp_path))
    with asking_the_scheduler(plane, tmp_path, pick=lambda nodes: scene.rng.sample(nodes, 1)) as oracle:
        for *_, manifest in placed:
            name, [pod_set] = manifest["metadata"]["name"], read_request(json.dumps(manifest).encode()).pod_sets
            cycle = SchedulingCycle(state, admit(state, pod_set).pod_set)
            stored = plane.api.create(manifest)
            passing, message = oracle.verdict(stored)
            assert list(state.nodes.names(cycle.passing)) == passing, f"{message}\n{json.dumps(manifest)}"
            assert [each for each in cycle.caveats() if each.voids_yes or each.voids_no] == []
            if passing:
                cycle.reserve(state.nodes.positions[oracle.picked[name][0]])
                cycle.bind()
            else:
                plane.api.delete(stored)
    assert len(oracle.picked) >= PLACED // 3
    assert devices_in_use(state) == devices_in_use(ClusterState(usage_of(plane, tmp_path)))

    # Then many pods, all against what that has left.
    judged = {f"pod-{number}": scene.pod(f"pod-{number}") for number in range(JUDGED)}
    for item in (item for objects in judged.values() for item in objects):
        plane.api.create(item)
    with asking_the_scheduler(plane, tmp_path) as oracle:
        verdicts = oracle.verdicts(judged)
    cluster_usage = usage_of(plane, tmp_path)
    state, outcomes = ClusterState(cluster_usage), Counter()
    causes = {key.partition("/")[2]: each.cause for each in explain_pending(cluster_usage) for key in each.all_pods}
    for pod in cluster_usage.unbound:
        passing, message = verdicts[pod.name]
        cycle, about = SchedulingCycle(state, pod_set_of(pod)), f"{message}\n{json.dumps(judged[pod.name])}"
        assert list(state.nodes.names(cycle.passing)) == passing, about
        assert [each for each in cycle.caveats() if each.voids_yes or each.voids_no] == [], about
        # The oracle refuses every pod. Only where it was the one to do so may we fail to find a cause.
        assert (causes[pod.name] is Cause.UNKNOWN) == bool(passing), about
        outcomes[causes[pod.name]] += 1
    assert outcomes.total() == JUDGED
    if seed == 0:
        assert min(outcomes[Cause.DEVICES], outcomes[Cause.UNKNOWN]) >= 10, "agreement proves little if all fare alike"
