"""Runs cases of the fit test on a control plane."""

from dataclasses import dataclass

import msgspec
import yaml

from scheduling.kube.config.kubeconfig import Catalog
from scheduling.one_off_poll import poll_fleet
from scheduling.simulator.queries.fit import fit
from tests.differential.clusters import RandomCluster, build
from tests.differential.injector import Injector
from tests.differential.manifests import random_manifest
from tests.differential.outcomes import apply_and_count
from tests.differential.plane import TIMEOUT, Lab, working_plane
from tests.differential.recording import Recording, objects_by_seed
from tests.support.reading import read_request


class Case(Recording, kw_only=True):
    manifest: str

    @property
    def asked(self):
        return self.manifest

    def replay(self):
        return Result(self, _ask(self.cluster_usage(), self.manifest))


@dataclass
class Result:
    case: Case
    answer: object

    @property
    def grade(self):
        ours, real = self.answer.fits, self.case.real
        if ours is None:
            return "null"
        if ours != real["verdict"]:
            return "false yes" if ours else "false no"
        return "equal" if self.answer.replicas == real["replicas"] else "wrong count"

    def __str__(self):
        real = ", ".join(f"{r['workload']} {r['replicas']}/{r['wanted']}" for r in self.case.real["workloads"])
        ours = ", ".join(f"{each.replicas}/{each.wanted}" for each in self.answer.workloads)
        return f"{self.case.seed}: {self.grade}. Really {real}. We say {ours}."


def run(seeds, folder, make_cluster=RandomCluster, make_manifest=random_manifest, lab_class=Lab):
    """All the seeds on one new control plane, which works in `folder`."""
    clusters = list(map(make_cluster, seeds))
    manifests = list(map(make_manifest, clusters))
    texts = [yaml.dump_all(msgspec.json.decode(msgspec.json.encode(each)), sort_keys=False) for each in manifests]
    with working_plane(folder, lab_class) as plane, Injector(plane):
        build(plane, clusters, default_priority=seeds[0] // len(seeds) % 4 == 3)
        (view,) = poll_fleet(Catalog([str(plane.kubeconfig())]).read().contexts.values(), TIMEOUT)
        assert view.accepting_work, view.reasons
        assert not view.unread
        answers = [_ask(view.cluster_usage, text) for text in texts]
        objects = objects_by_seed(plane.api, seeds)
        outcomes = apply_and_count(plane, manifests)
    version = view.cluster_usage.snapshot.version
    return [
        Result(Case(seed=seed, version=version, manifest=text, real=real, objects=objects[seed]), answer)
        for seed, text, real, answer in zip(seeds, texts, outcomes, answers, strict=True)
    ]


def _ask(cluster_usage, manifest):
    return fit(cluster_usage, read_request(manifest.encode()))
