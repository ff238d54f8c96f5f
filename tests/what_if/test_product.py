"""What-if and headroom in a real `schedwatch up`, on real API servers."""

from dashboard.demo import manifests as m
from tests.support.product import LONG_LEASE
from tests.support.waiting import eventually


def test_a_running_server_works_out_headroom(product, cluster):
    cluster.api.create(m.node("n", labels={"node.kubernetes.io/pool": "web"}))
    cluster.api.create(m.pod("one", node="n", requests={"cpu": "6"}))
    running = product(cluster, policy=LONG_LEASE)
    (pool,) = eventually(lambda: running.list("pools"), 60)
    assert (pool["name"], pool["headroom_percent"], pool["days_until_full"]) == ("web", 25, None)
