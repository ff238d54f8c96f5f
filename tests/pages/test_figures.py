"""A figure means the same wherever it is shown."""

import re

import pytest

from dashboard.demo import manifests as m
from dashboard.services.fleet import fleet_totals
from scheduling.installed import RESERVATIONS
from scheduling.integrations.koordinator.reservation import RESERVATIONS as KIND
from scheduling.models import Reservation
from tests.pages import seed
from tests.pages.reading import csv_rows, words
from tests.rules.builders import read, stored

pytestmark = pytest.mark.django_db


def test_a_cordoned_node_has_nothing_free_and_its_pods_sort(viewer):
    pods = [
        {"namespace": "a", "name": "small", "requests": {"cpu": 1, "memory": 2}},
        {"namespace": "b", "name": "large", "requests": {"cpu": 2, "memory": 1}},
    ]
    node = seed.node(seed.cluster("east"), 0)
    node.cordoned, node.pods = True, pods
    node.save()

    def shown(query):
        return re.findall(r"/</span>(\w+)", viewer.get(f"/nodes/{node.pk}/{query}").text)

    assert "Free, as it is cordoned 0 0" in words(viewer.get(f"/nodes/{node.pk}/"))
    assert [shown(query)[0] for query in ("", "?sort=memory", "?sort=name")] == ["large", "small", "small"]


def test_the_nodes_of_a_cluster_that_we_cannot_see_are_not_ready():
    for name, state in (("east", "ready"), ("dead", "unknown")):
        seed.cluster(name, state, node_count=7, ready_node_count=7)
    totals = fleet_totals()
    assert (totals.nodes, totals.ready_nodes, totals.unseen_nodes) == (14, 7, 7)


def test_reservations_filter_and_sort_by_any_resource(viewer):
    east, size = seed.cluster("east"), {"cpu": "4", "memory": "8Gi"}
    for manifest in (
        m.reservation("cpu", node="n", requests=size, allocated={"cpu": "1"}),
        m.reservation("memory", node="n", requests=size, allocated={"memory": "4Gi"}),
        m.reservation("honest", node="n", requests=size),
        m.reservation("pending", requests={"cpu": "64"}),
        m.reservation("junk", template={"spec": {"containers": "none"}}),
    ):
        Reservation.objects.create(cluster=east, **RESERVATIONS.to_row(read(KIND, stored(manifest)).balance([])))

    def names(query):
        return [row["name"] for row in csv_rows(viewer.get(f"/reservations/?format=csv&{query}"))]

    assert names("leaked=true&sort=-leaked_percent") == ["memory", "cpu"]
    assert names("idle=false") == ["junk", "pending"]
    assert "It asks for 64 cpu" in words(viewer.get("/reservations/?phase=Pending"))
