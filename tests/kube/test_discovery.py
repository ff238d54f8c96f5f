"""Which version of a kind is read, and the server's own version."""

import json
from contextlib import closing
from dataclasses import replace

import pytest

from dashboard.demo import crds
from dashboard.demo import manifests as m
from dashboard.demo.lab import Context
from scheduling.integrations.koordinator.reservation import RESERVATIONS
from scheduling.kinds import CORE_KINDS
from scheduling.kube import probe
from scheduling.kube.cache import ClusterCache
from scheduling.kube.config.kubeconfig import Catalog
from tests.support.product import schedwatch
from tests.support.reading import read_once
from tests.support.waiting import eventually

pytestmark = pytest.mark.real


def context_of(kubeconfig):
    [context] = Catalog([str(kubeconfig)]).read().contexts.values()
    return context


def test_a_kind_is_read_in_the_first_of_its_versions_that_is_served(lab, other_cluster, tmp_path, monkeypatch):
    preferring = replace(RESERVATIONS, versions=("v2", "v1", "v1alpha1"))
    monkeypatch.setattr(probe, "WATCHED_KINDS", (*CORE_KINDS, preferring))
    other_cluster.install_crds(crds.RESERVATIONS)
    other_cluster.api.create(m.reservation("batch"))

    def listed_in():
        lists = [each.path for each in other_cluster.requests() if each.verb == "list" and "reservations" in each.path]
        return {path.split("/")[3] for path in lists}

    with closing(ClusterCache(context_of(lab.kubeconfig(tmp_path / "config", [other_cluster])), 1)) as cache:
        eventually(lambda: cache.observe().of(RESERVATIONS) and listed_in() == {"v1alpha1"})

        [old] = crds.RESERVATIONS["spec"]["versions"]
        other_cluster.api.patch(
            crds.RESERVATIONS, {"spec": {"versions": [old, old | {"name": "v1", "storage": False}]}}
        )
        eventually(lambda: listed_in() == {"v1alpha1", "v1"})
        eventually(lambda: list(cache.observe().of(RESERVATIONS) or ()) == ["batch"])


def test_the_servers_version_reaches_the_snapshot_the_access_review_and_check(lab, cluster, tmp_path):
    version = cluster.api.get("/version")["gitVersion"]
    assert version.startswith(f"v{lab.kubernetes}.")
    kubeconfig = lab.kubeconfig(tmp_path / "config", [cluster])
    assert read_once(context_of(kubeconfig)).snapshot.version == version
    with closing(ClusterCache(context_of(kubeconfig), 15)) as cache:
        assert eventually(lambda: cache.access).version == version
    assert f"  Version   {version}\n" in schedwatch("check", "--kubeconfig", kubeconfig).stdout


@pytest.mark.parametrize(("status", "body"), [(403, {}), (200, {"gitVersion": "v1.34\0"})], ids=["refused", "junk"])
def test_a_cluster_works_without_its_version(lab, cluster, make_proxy, tmp_path, status, body):
    proxy = make_proxy(cluster)
    proxy.answer("GET", "/version", status=status, body=body)
    kubeconfig = lab.kubeconfig(tmp_path / "config", [Context(cluster, server=proxy.url)])
    observation = read_once(context_of(kubeconfig))
    assert (observation.problem, observation.unread, observation.snapshot.version) == ("", {}, "")
    [found] = json.loads(schedwatch("check", "--json", "--kubeconfig", kubeconfig).stdout)["clusters"]
    assert (found["usable"], found["version"]) == (True, "")
