"""Runs cases of the fit test on a control plane, and keeps them so that they can be asked again without one."""

import gzip
import re
from collections import defaultdict
from dataclasses import dataclass

import msgspec
import yaml

from scheduling.installed import WATCHED_KINDS
from scheduling.kinds.common.snapshot import Snapshot
from scheduling.kube.config.kubeconfig import Catalog
from scheduling.manifests.workloads import read_request
from scheduling.one_off_poll import poll_fleet
from scheduling.rules.usage import compute_usage
from scheduling.simulator.queries.fit import fit
from tests.differential.clusters import RandomCluster, build
from tests.differential.injector import Injector
from tests.differential.manifests import random_manifest
from tests.differential.outcomes import apply_and_count
from tests.differential.plane import TIMEOUT, working_plane

_OWNER = re.compile(r"c(\d+)-")
_NOT_RECORDED = {"events", "secrets", "configmaps", "componentstatuses", "leases"}
_GROUPS = (
    "apps",
    "batch",
    "policy",
    *(f"{n}.k8s.io" for n in ("storage", "scheduling", "node", "admissionregistration")),
)


class Case(msgspec.Struct):
    seed: int
    version: str
    manifest: str
    real: dict
    objects: dict[str, list[msgspec.Raw]]  # By plural, as the API server listed them when the question was asked.

    def save(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{self.seed}.json.gz").write_bytes(gzip.compress(msgspec.json.encode(self), 3))

    @classmethod
    def load(cls, path):
        return msgspec.json.decode(gzip.decompress(path.read_bytes()), type=cls)

    def replay(self):
        decoded = {}
        for kind in WATCHED_KINDS:
            pairs = map(kind.read, self.objects.get(kind.plural, ()) if kind.group in ("", *_GROUPS) else ())
            decoded[kind.name] = {identity.key: item for identity, item in pairs if item is not None}
        return Result(self, _ask(compute_usage(Snapshot(version=self.version, **decoded)), self.manifest))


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


def run(seeds, folder):
    """All the seeds on one new control plane, which works in `folder`."""
    clusters = list(map(RandomCluster, seeds))
    manifests = list(map(random_manifest, clusters))
    texts = [yaml.dump_all(msgspec.json.decode(msgspec.json.encode(each)), sort_keys=False) for each in manifests]
    with working_plane(folder) as plane, Injector(plane):
        build(plane, clusters, default_priority=seeds[0] // len(seeds) % 4 == 3)
        (view,) = poll_fleet(Catalog([str(plane.kubeconfig())]).read().contexts.values(), TIMEOUT)
        assert view.accepting_work, view.reasons
        assert not view.unread
        answers = [_ask(view.cluster_usage, text) for text in texts]
        objects = _objects_by_seed(plane.api, seeds)
        outcomes = apply_and_count(plane, manifests)
    version = view.cluster_usage.snapshot.version
    return [
        Result(Case(seed, version, text, real, objects[seed]), answer)
        for seed, text, real, answer in zip(seeds, texts, outcomes, answers, strict=True)
    ]


def _ask(cluster_usage, manifest):
    return fit(cluster_usage, read_request(manifest.encode()))


def _objects_by_seed(api, seeds):
    """Also of kinds that the product does not read today."""
    objects = {seed: defaultdict(list) for seed in seeds}
    for root in ("/api/v1", *(f"/apis/{group}/v1" for group in _GROUPS)):
        for plural in {each["name"] for each in api.get(root)["resources"] if "list" in each["verbs"]} - _NOT_RECORDED:
            for item in api.items(f"{root}/{plural}"):
                item["metadata"].pop("managedFields", None)
                owner = _OWNER.match(item["metadata"].get("namespace") or item["metadata"]["name"])
                for seed in [int(owner[1])] if owner else seeds:
                    objects[seed][plural].append(msgspec.Raw(msgspec.json.encode(item)))
    return objects
