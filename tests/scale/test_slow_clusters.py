"""Clusters that are slow, silent or failing must cost the others nothing."""

import threading
import time
from itertools import pairwise

import pytest

from scheduling.kube.errors import Unreachable
from scheduling.kube.pacing import Intervals
from scheduling.tasks.app import THREADS
from tests.scale.stack import PATIENCE, POD_LIST
from tests.support.rig import make_orphan
from tests.support.waiting import eventually

MANY = THREADS + 2
CHECKS_NEVER_TIME_OUT = """
from scheduling.kube.client import Client
from scheduling.kube.transport import Session
request = Client.request
Client.request = lambda self, method, path, **options: request(self, method, path, **options | {"timeout": 3600})
Session.timed_out = lambda self, since: None  # On a busy machine, a late probe would end the checks on its connection.
"""
NO_LIST_OUTSTAYS_ITS_SLOT = """
from scheduling.kube import reflector
reflector._POD_LISTS._patience = 3600
"""


@pytest.mark.real
@pytest.mark.parametrize("mode", ["up", "many machines"])
def test_more_slow_and_silent_clusters_than_threads_delay_nobody(mode, request, cluster, make_fleet, patch_product):
    patch_product(CHECKS_NEVER_TIME_OUT)
    slow, slow_contexts = make_fleet(MANY, "slow")
    silent, silent_contexts = make_fleet(MANY, "silent")
    for proxy in silent.values():
        proxy.stall("*", "")
    checks = [proxy.stall("GET", "/statefulsets/") for proxy in slow.values()]
    pod = make_orphan(cluster)
    contexts, policy = [*silent_contexts, *slow_contexts, cluster], {"poll_seconds": 2}
    if mode == "up":
        api = request.getfixturevalue("product")(*contexts, policy=policy)
    else:
        api = request.getfixturevalue("make_stack")(*contexts, **policy)
        api.start("worker")
    eventually(lambda: len(api.list("findings")) == MANY + 1, PATIENCE, interval=0.5)
    api.set_modes("cluster", cleanup_mode="manual")

    api.set_policy(cleanup_after_seconds=0)  # Even to say what it would do, the gate checks live.
    eventually(lambda: all(check.hits for check in checks), PATIENCE)
    who = {"namespace": "default", "name": pod["metadata"]["name"]}
    api.send("POST", "actions/", {"cluster": "cluster", "kind": "delete_pod", "reason": "a test", **who})
    eventually(lambda: cluster.api.find(pod) is None, PATIENCE)
    api.await_polls("cluster", 1)

    # No slow cluster's first check has ended, so none of this waited for a thread that one gave up.
    assert api.list("actions", outcome="failed") == []
    assert api.cluster("cluster")["state"] == "ready"


@pytest.mark.real
def test_a_start_does_not_list_the_whole_fleet_at_once(product, make_fleet, patch_product):
    patch_product(NO_LIST_OUTSTAYS_ITS_SLOT)
    proxies, contexts = make_fleet(16)
    listing, most, lock = [], [], threading.Lock()

    def begin():
        with lock:
            listing.append(True)
            most.append(len(listing))

    for proxy in proxies.values():
        proxy.before("GET", POD_LIST, begin)
        proxy.stall("GET", POD_LIST, seconds=0.5)
        proxy.after("GET", POD_LIST, listing.pop)
    api = product(*contexts, policy=None)
    eventually(lambda: [each["state"] for each in api.list("clusters")] == ["ready"] * 16, PATIENCE, interval=0.3)
    assert len(most) == 16
    assert max(most) <= 4


@pytest.mark.real
def test_failing_clusters_are_asked_less_and_less_and_never_before_retry_after(product, cluster, make_fleet):
    proxies, contexts = make_fleet(4)
    make_orphan(cluster)
    refusals = {
        "c0": ("GET", "/readyz", 500, None),
        "c1": ("GET", "/readyz", 429, 5),
        "c2": ("GET", POD_LIST, 429, 5),
        "c3": ("GET", "/statefulsets/", 429, 5),
    }
    asked = {name: [] for name in refusals}
    for name, (method, pattern, status, retry_after) in refusals.items():
        proxies[name].before(method, pattern, lambda name=name: asked[name].append(time.monotonic()))
        proxies[name].answer(method, pattern, status=status, retry_after=retry_after)
    product(*contexts)
    eventually(lambda: len(asked["c0"]) >= 4 and all(len(times) >= 2 for times in asked.values()), PATIENCE)

    # Least waits only: a busy machine can lengthen them, never shorten them.
    waits = {name: [later - earlier for earlier, later in pairwise(times)] for name, times in asked.items()}
    assert all(wait >= least for wait, least in zip(waits.pop("c0"), (0.5, 1, 2), strict=False))
    assert {name: min(each) >= 5 for name, each in waits.items()} == {"c1": True, "c2": True, "c3": True}


@pytest.mark.parametrize(("failures", "longest"), [(1, 1), (2, 2), (4, 8), (7, 60), (10_000, 60)])
def test_backoff_doubles_up_to_a_limit_with_jitter(failures, longest):
    waits = {Intervals(15).retry_seconds(failures, Unreachable()) for _ in range(200)}
    assert longest / 2 <= min(waits) < 0.6 * longest < 0.9 * longest < max(waits) <= longest
