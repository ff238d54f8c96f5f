"""Runs cases of the what-if test on a control plane: ask with the read-only role, then do it, and compare."""

from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import yaml

from dashboard.demo.plane import Context, write_kubeconfig
from scheduling.kube.config.kubeconfig import Catalog
from scheduling.one_off_poll import poll_fleet
from scheduling.simulator.queries.what_if import what_if
from scheduling.simulator.what_if.question import Question
from tests.differential.clusters import build
from tests.differential.injector import Injector
from tests.differential.plane import TIMEOUT, FullPlane, Lab, working_plane
from tests.differential.recording import Recording, objects_by_seed
from tests.differential.what_if.clusters import DisruptedCluster
from tests.differential.what_if.operations import Operation, carry_out
from tests.differential.what_if.outcomes import outcome
from tests.support.lab import AuditedPlane

READ_ONLY_ROLE = Path(__file__).parents[3] / "deploy" / "rbac" / "read-only.yaml"
READER = "system:serviceaccount:schedwatch:schedwatch"


class AuditedFullPlane(FullPlane, AuditedPlane):
    def add_reader(self):
        """Apply the read-only role as users do, and return a kubeconfig for its ServiceAccount."""
        self.apply(list(yaml.safe_load_all(READ_ONLY_ROLE.read_text())))
        token = self.api.request("POST", "/api/v1/namespaces/schedwatch/serviceaccounts/schedwatch/token", {"spec": {}})
        self.tokens[READER] = token["status"]["token"]
        return write_kubeconfig(self.folder / "reader.kubeconfig", [Context(self, user=READER)])


class AuditedLab(Lab):
    plane_class = AuditedFullPlane


class Case(Recording, kw_only=True):
    asked: Question

    def replay(self):
        return Result(self, what_if(self.cluster_usage(), self.asked))


@dataclass
class Result:
    case: Case
    answer: object

    @property
    def action(self):
        return "loss" if self.case.asked.lose else "drain" if self.case.asked.surge is None else "upgrade"

    @property
    def grade(self):
        ours, real = self.answer, self.case.real
        if ours.survives is None:
            return "null"
        if ours.survives != real["verdict"]:
            return "false yes" if ours.survives else "false no"
        if _keys(ours.blocked_by) != sorted(real["blocked_by"]):
            return "other budgets"
        same = (ours.displaced, _keys(ours.not_recreated)) == (real["displaced"], real["not_recreated"])
        return "equal" if same else "other pods"

    def __str__(self):
        real = self.case.real
        really = f"{real['verdict']}, missing {real['missing']}, blocked by {sorted(real['blocked_by'])}"
        ours = " ".join((self.answer.summary, *self.answer.reasons))
        return f"{self.case.seed}: {self.grade} ({self.action}). Really {really}. We say: {ours}"


@contextmanager
def built(clusters, folder, lab_class=AuditedLab):
    """A settled plane with these clusters, and the product's kubeconfig for it."""
    with working_plane(folder, lab_class) as plane, Injector(plane):
        kubeconfig = plane.add_reader()
        build(plane, clusters, default_priority=False)
        for cluster in clusters:
            cluster.spoil(plane)
        plane.run_until_quiet()
        yield plane, kubeconfig


def read(kubeconfig):
    (view,) = poll_fleet(Catalog([str(kubeconfig)]).read().contexts.values(), TIMEOUT)
    assert view.accepting_work, view.reasons
    assert not view.unread
    return view.cluster_usage


def run(seeds, folder):
    return run_clusters(list(map(DisruptedCluster, seeds)), folder)


def run_clusters(clusters, folder, lab_class=AuditedLab):
    """All on one new control plane, which works in `folder`."""
    seeds = [each.seed for each in clusters]
    with built(clusters, folder, lab_class) as (plane, kubeconfig):
        usage = read(kubeconfig)
        answers = [what_if(usage, cluster.question) for cluster in clusters]
        assert plane.requests(READER)
        assert plane.writes(None) == []
        objects, before = objects_by_seed(plane.api, seeds), plane.api.items("/api/v1/pods")
        operations = [Operation(plane, cluster.question) for cluster in clusters]
        carry_out(plane, operations)
        after = plane.api.items("/api/v1/pods")
    results = []
    for seed, operation, answer in zip(seeds, operations, answers, strict=True):
        real = outcome(operation, before, after)
        case = Case(
            seed=seed, version=usage.snapshot.version, asked=operation.question, real=real, objects=objects[seed]
        )
        results.append(Result(case, answer))
    return results


def _keys(rows):
    return sorted(f"{each.namespace}/{each.name}" for each in rows)
