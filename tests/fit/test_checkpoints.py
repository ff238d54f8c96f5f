"""Reading and placing can be stopped part of the way, and a short manifest cannot stand for a huge one."""

import json
from itertools import count

import pytest

from scheduling.manifests.documents import ManifestError
from scheduling.manifests.workloads import simple_manifest
from scheduling.rules.checkpoints import at_checkpoints
from scheduling.simulator.queries.fit import fit
from tests.fit.builders import HOST, apart, ask, cluster_usage, deployment, node, pod, request
from tests.support.reading import read_request


def avoiding_all_but(*apps):
    selector = {"matchExpressions": [{"key": "app", "operator": "NotIn", "values": apps}]}
    return deployment(**apart({"topologyKey": HOST, "labelSelector": selector}))


def stop_at(limit):
    calls = count(1)

    def callback():
        if next(calls) == limit:
            raise TimeoutError

    return at_checkpoints(callback)


def test_placing_stops_between_two_replicas_and_leaves_the_cluster_as_it_was():
    cluster, wanted = cluster_usage(node("n", pods=500)), request(deployment(replicas=500))
    with pytest.raises(TimeoutError), stop_at(400):
        fit(cluster, wanted)
    assert fit(cluster, wanted).replicas == 500


def test_a_search_through_the_running_pods_stops_between_two_of_them():
    cluster = cluster_usage(node("n"), *(pod(f"p{n}", on="n", app=f"app-{n}") for n in range(500)))
    wanted = request(avoiding_all_but("x"))
    with pytest.raises(TimeoutError), stop_at(400):
        fit(cluster, wanted)


def test_reading_stops_also_inside_an_object_that_is_skipped():
    with pytest.raises(TimeoutError), stop_at(5):
        read_request(json.dumps({"kind": "ConfigMap", "data": [1] * 50_000}).encode())


def test_aliases_cannot_multiply_a_long_text():
    manifest = f"kind: Pod\ntext: &long {'x' * 500_000}\ncopies: [{'*long,' * 900}]\n---\n".encode()
    with pytest.raises(ManifestError, match="with aliases written out"):
        read_request(manifest + simple_manifest(cpu="1"))


def test_an_answer_does_not_repeat_a_long_selector_in_full():
    answer = ask([node("n"), pod("p", on="n", app="db")], avoiding_all_but(*(f"{n:x>60}" for n in range(1_000))))
    assert answer.fits is False
    assert max(map(len, answer.reasons)) < 500
