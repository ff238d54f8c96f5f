"""Pods that the scheduler binds, and that a kubelet may then reject."""

import pytest

from tests.fit.builders import ask, daemon_set, deployment, node
from tests.fit.deployed import apply_over, deployed, workload

OS = "kubernetes.io/os"
LINUX, WINDOWS = node("a", labels={OS: "linux"}), node("w", labels={OS: "windows"})


def sysctl(name):
    return {"securityContext": {"sysctls": [{"name": name, "value": "1"}]}}


@pytest.mark.parametrize(
    ("name", "fits"),
    [("net.core.somaxconn", None), ("vm.max_map_count", None), ("net/ipv4/tcp_syncookies", True)],
)
def test_an_unsafe_sysctl_is_no_yes(name, fits):
    answer = ask([LINUX], deployment(**sysctl(name)))
    assert answer.fits is fits
    assert fits or name in answer.reasons[0]


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "DaemonSet"])
@pytest.mark.parametrize(("before", "fits"), [("net.core.somaxconn", True), ("net.ipv4.tcp_tw_reuse", None)])
def test_unless_the_workload_runs_with_it_already(kind, before, fits):
    running = deployed(workload(kind, 1, **sysctl(before)), ["a"])
    update = workload(kind, 1, image="app:2", **sysctl("net.core.somaxconn"))
    assert apply_over([LINUX], running, update).fits is fits


@pytest.mark.parametrize(("pool", "fits"), [("tuned", True), ("plain", None)])
def test_and_on_the_nodes_that_it_asks_for(pool, fits):
    nodes = [node(name, labels={"pool": name}) for name in ("tuned", "plain")]
    running = deployed(workload("Deployment", 1, nodeSelector={"pool": "tuned"}, **sysctl("kernel.sem")), ["tuned"])
    update = workload("Deployment", 1, image="app:2", nodeSelector={"pool": pool}, **sysctl("kernel.sem"))
    assert apply_over(nodes, running, update).fits is fits


@pytest.mark.parametrize(
    ("shared", "name", "fits"),
    [
        ("hostNetwork", "net.ipv4.ip_unprivileged_port_start", None),
        ("hostIPC", "kernel.shm_rmid_forced", None),
        ("hostNetwork", "kernel.shm_rmid_forced", True),
        ("hostIPC", "net.ipv4.ip_unprivileged_port_start", True),
    ],
)
def test_no_sysctl_may_change_a_namespace_of_the_host(shared, name, fits):
    assert ask([LINUX], deployment(**{shared: True}, **sysctl(name))).fits is fits


@pytest.mark.parametrize("make", [deployment, daemon_set])
@pytest.mark.parametrize(
    ("nodes", "spec", "fits"),
    [
        ([LINUX], {"os": {"name": "windows"}}, None),
        ([LINUX, WINDOWS], {"os": {"name": "linux"}}, None),
        ([LINUX, WINDOWS], {"os": {"name": "linux"}, "nodeSelector": {OS: "linux"}}, True),
        ([LINUX, node("w", labels={OS: "windows"}, taints=["os:NoSchedule"])], {"os": {"name": "linux"}}, True),
        ([LINUX], {"os": {"name": "linux"}}, True),
    ],
)
def test_the_scheduler_does_not_keep_a_pod_off_nodes_of_another_os(make, nodes, spec, fits):
    assert ask(nodes, make(**spec)).fits is fits
