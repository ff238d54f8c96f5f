"""The long runs of fit's and what-if's tests, on clusters whose pods claim devices.

Give `fit` or `what-if`, and then the arguments of that test. It exits with 1 on a wrong verdict or count.
"""

import random
import sys
from collections import Counter
from functools import partial
from types import SimpleNamespace

from dashboard.demo import devices as d
from tests.differential import cases, command
from tests.differential.clusters import RandomCluster
from tests.differential.manifests import random_manifest
from tests.differential.outcomes import WORKLOADS
from tests.differential.plane import CONTROLLERS
from tests.differential.what_if import cases as what_if_cases
from tests.differential.what_if.clusters import DisruptedCluster
from tests.differential.workloads import template_of
from tests.dra.random_devices import FEATURE_GATES, RandomDevices


class DevicePlane(what_if_cases.AuditedFullPlane):
    controllers = (*CONTROLLERS, "resourceclaim-controller")

    def extra_apiserver_flags(self):
        # With device taints on, the scheduler does not start until it can list their rules.
        return [*super().extra_apiserver_flags(), FEATURE_GATES, "--runtime-config=resource.k8s.io/v1alpha3=true"]

    def _start_component(self, name, health_path, *flags):
        super()._start_component(name, health_path, FEATURE_GATES, *flags)


class DeviceLab(what_if_cases.AuditedLab):
    plane_class = DevicePlane


class WithDevices:
    """Adds devices to a random cluster. It has dice of its own, so all else is as that seed always makes it."""

    def __init__(self, seed):
        super().__init__(seed)
        self.devices = devices = RandomDevices(random.Random(f"devices {seed}"), self.name)
        nodes = [each["metadata"]["name"] for each in self.fixtures if each["kind"] == "Node"]
        self.fixtures += devices.classes()
        self.fixtures += [each for node in nodes if devices.chance(0.9) for each in devices.slices(node, (2, 4, 4, 8))]
        for workload in (each for each in self.running if each["kind"] in WORKLOADS):
            self.fixtures += self.claim_for(workload, "running") if devices.chance(0.65) else ()

    def _add_nodes(self):
        # With the feature gate, the scheduler of 1.34 lets a pod that requests a plugin's GPU onto any node without.
        for pool in self.pools:
            pool.gpus = 0
        super()._add_nodes()

    def claim_for(self, workload, prefix):
        """Has the workload ask for devices, and gives the objects that this takes."""
        devices, spec, metadata = self.devices, template_of(workload)["spec"], workload["metadata"]
        name, asked = f"{prefix}-{metadata['name']}", devices.spec(counts=(1, 1, 1, 1, 2), plain=0.55)
        if devices.chance(0.15):
            container = spec["containers"][0]
            sections = {each: container["resources"].get(each, {}) for each in ("requests", "limits")}
            container["resources"] = {key: each | {devices.resource: "1"} for key, each in sections.items()}
            return []
        if devices.chance(0.15):
            spec |= d.claiming(shared=[name])
            return [d.resource_claim(name, asked, metadata["namespace"])]
        spec |= d.claiming(name)
        return [d.claim_template(name, asked, metadata["namespace"])]


class DeviceCluster(WithDevices, RandomCluster):
    pass


class DisruptedDeviceCluster(WithDevices, DisruptedCluster):
    pass


def device_manifest(cluster):
    """Most new workloads claim devices. One that runs already keeps its claims."""
    objects, running = [], {each["metadata"]["name"] for each in cluster.team.workloads}
    for item in random_manifest(cluster):
        if item["kind"] in WORKLOADS and item["metadata"]["name"] not in running and cluster.devices.chance(0.85):
            objects += cluster.claim_for(item, "new")
        objects.append(item)
    return objects


run_fit = partial(cases.run, make_cluster=DeviceCluster, make_manifest=device_manifest, lab_class=DeviceLab)


def run_what_if(seeds, folder):
    return what_if_cases.run_clusters(list(map(DisruptedDeviceCluster, seeds)), folder, DeviceLab)


_TESTS = {"fit": (run_fit, cases.Case), "what-if": (run_what_if, what_if_cases.Case)}


def main():
    if sys.argv[1:2] not in (["fit"], ["what-if"]):
        return __doc__
    run, case = _TESTS[sys.argv.pop(1)]
    test = SimpleNamespace(run=run, Case=case, __package__=f"{__package__}.devices")
    grades = Counter(each.grade for each in command.results(test, __doc__, count=200, batch=50))
    command.show_grades(grades, sorted(grades))
    return grades.total() > grades["equal"] + grades["null"]


if __name__ == "__main__":
    sys.exit(main())
