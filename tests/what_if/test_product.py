"""The command, the page and the manual's CI steps, on real API servers and a real `schedwatch up`."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import expect

from dashboard.demo import manifests as m
from dashboard.demo import standins
from dashboard.demo.members import POOL, ZONE, Deployment
from dashboard.demo.plane import Context
from tests.support.product import LONG_LEASE, SCHEDWATCH, schedwatch
from tests.support.waiting import eventually

pytestmark = pytest.mark.real

_, COMMAND_STEP, SERVER_STEP, _ = re.findall(
    r"```sh\n(.*?)```", (Path(__file__).parents[2] / "docs/what-if.md").read_text(), re.S
)


@pytest.fixture
def shop(cluster, other_cluster):
    """Each pool has two nodes in two zones, and two pods. A budget pins `bank`, and `web` needs both of its nodes."""
    api = cluster.api
    for pool, cpu in (("web", "6"), ("bank", "1")):
        for zone in "ab":
            api.create(m.node(f"{pool}-{zone}", labels={POOL: pool, ZONE: zone}))
            other_cluster.api.create(m.node(f"{pool}-{zone}", labels={POOL: pool}))
        api.create(Deployment("default", pool, 2, cpu, "1Gi", pool=pool).manifest())
    spec = {"maxUnavailable": 0, "selector": {"matchLabels": {"app": "bank"}}}
    budget = api.create(
        m.manifest("policy/v1", "PodDisruptionBudget", "bank", metadata={"namespace": "default"}, spec=spec)
    )
    cluster.start_controllers("deployment", "replicaset", "disruption")
    cluster.start_scheduler()

    def running():
        next(standins.kubelet(api))
        phases = [pod["status"]["phase"] for pod in api.items("/api/v1/pods")]
        return phases == ["Running"] * 4 and api.get(budget)["status"]["currentHealthy"] == 2

    eventually(running, 60)
    return cluster, other_cluster


def passes(step, pool, **variables):
    env = {
        **os.environ,
        "PATH": f"{SCHEDWATCH.parent}{os.pathsep}{os.environ['PATH']}",
        "CLUSTER": "cluster",
        "POOL": pool,
    }
    return subprocess.run(["sh", "-c", step], env=env | variables, capture_output=True, timeout=120).returncode == 0


def test_the_command(shop, lab, tmp_path):
    kubeconfig = lab.kubeconfig(tmp_path / "kubeconfig", list(shop))

    def ask(*arguments):
        return schedwatch("what-if", "--kubeconfig", kubeconfig, "--context", "cluster", *arguments)

    blocked = ask("--drain", f"{POOL}=bank", "--surge", "1")
    assert blocked.returncode == 1, blocked.stderr
    assert "Budgets that would hang the drain:\n  default/bank: " in blocked.stdout
    lost = ask("--lose", f"{ZONE}=a", "--json")
    assert (lost.returncode, [each["workload"] for each in json.loads(lost.stdout)["unplaced"]]) == (
        1,
        ["Deployment/web"],
    )
    moved = ask("--move-to", "*")
    assert moved.returncode == 0, moved.stdout + moved.stderr
    assert "Deployment/web in default: 2 pods to other" in moved.stdout
    for arguments, cause in (
        (("--drain", "zone in (a"), "does not parse"),
        (("--drain", ""), "it is empty"),
        (("--drain", "pool=none"), "pool=none"),
        (("--lose", "a=b", "--lose", "a=c"), "Give one selector"),
        (("--lose", "a=b", "--surge", "1"), "only to a drain"),
        (("--drain", "a=b", "--context", "other"), "Name one cluster"),
        (("--move-to", "cluster"), "no cluster that could take work"),
        (("--move-to", "other", "--move-to", "nowhere"), "Each --move-to must match"),
    ):
        refused = ask(*arguments)
        assert (refused.returncode, refused.stdout) == (2, "")
        assert cause in refused.stderr
    assert [passes(COMMAND_STEP, pool, KUBECONFIG=str(kubeconfig)) for pool in ("web", "bank")] == [True, False]
    assert [plane.writes() for plane in shop] == [[], []]


def test_the_command_cannot_tell_about_a_cluster_that_it_cannot_see(cluster, lab, make_proxy, tmp_path):
    proxy = make_proxy(cluster)
    kubeconfig = lab.kubeconfig(tmp_path / "kubeconfig", [Context(cluster, server=proxy.url)])
    proxy.answer("GET", "/pods", status=403)
    unseen = schedwatch("what-if", "--kubeconfig", kubeconfig, "--drain", "a=b", "--json", "--timeout", "5")
    assert (unseen.returncode, json.loads(unseen.stdout)["survives"]) == (3, None)


def test_the_server(shop, product, page):
    running = product(*shop, policy=LONG_LEASE)
    running.await_cluster("cluster", 120, survives_node_loss=False, survives_zone_loss=False)
    pools = {each["name"]: each["headroom_percent"] for each in running.list("pools", cluster="cluster")}
    assert pools == {"bank": 87.5, "web": 25}

    arguments = ("--kubeconfig", running.kubeconfig, "--context", "cluster", "--lose", f"{ZONE}=a", "--json")
    asked = running.send("POST", "what-if/", {"cluster": "cluster", "lose": f"{ZONE}=a"}, role="viewer")
    assert asked == json.loads(schedwatch("what-if", *arguments).stdout)
    server = {"SCHEDWATCH_URL": running.url, "SCHEDWATCH_TOKEN": running.tokens["viewer"]}
    assert [passes(SERVER_STEP, pool, **server) for pool in ("web", "bank", "none")] == [True, False, False]

    page.goto(running.signin_link("viewer"))
    page.get_by_role("link", name="zone no").click()
    expect(page.locator("#unplaced")).to_contain_text("Deployment/web")
    expect(page.get_by_label("Surge")).to_be_hidden()
    page.get_by_label("What happens").select_option("upgrade")
    page.get_by_label("Which nodes").fill(f"{POOL}=bank")
    page.get_by_label("Surge").fill("2")
    page.get_by_role("button", name="Simulate").click()
    page.wait_for_url("**surge=2**")
    page.reload()
    expect(page.locator("#blocked")).to_contain_text("default/bank")
    assert [plane.writes() for plane in shop] == [[], []]
