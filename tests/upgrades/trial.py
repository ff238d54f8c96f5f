"""Upgrades a running 0.1.0 that has only its own roles. It takes minutes, so `make test` leaves it out.

SCHEDWATCH_TEST_RELEASE names a checkout of 0.1.0 in which `make install` has run.
"""

import os
import re
import signal
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
import requests
import yaml

from dashboard.demo import manifests as m
from dashboard.demo.plane import LIMITED, Context
from dashboard.demo.processes import Child, free_port
from scheduling.kinds.member import TAINT_KEY
from tests.alerts.receivers import Webhook, receiver
from tests.fit.builders import deployment
from tests.support.product import SCHEDWATCH, Api, environment
from tests.support.rig import make_orphan
from tests.support.waiting import eventually

pytestmark = pytest.mark.real

RELEASE = Path(os.environ["SCHEDWATCH_TEST_RELEASE"]).resolve()
OLD = RELEASE / ".venv/bin/schedwatch"
KEPT = ("clusters", "actions", "history", "overrides", "members", "alerts", "users", "findings", "pending")
PAGES = ("", "capacity/", "nodes/", "findings/", "pending/", "history/", "overrides/", "alerts/", "clusters/1/")
ZONES = {"n1": "a", "n2": "a", "n3": "b", "n4": "b", "n5": "c"}
LONGER_THAN_A_PAGE_TAKES = 200  # In seconds. `not_ready` pages after 180.


class Installation(Api):
    def __init__(self, program, roles, folder, env, tokens):
        port = free_port()
        super().__init__(f"http://127.0.0.1:{port}", tokens)
        self.children = []
        for role in roles:
            options = ["--port", str(port)] if role in ("up", "web") else []
            self.children.append(Child([program, role, *options], log=folder / f"{role}-{port}.log", env=env))
        eventually(lambda: requests.get(f"{self.url}/readyz", timeout=5).ok if self._listens() else False, 90)
        link = run(program, "signin-link", "admin", env=env).split()[0]
        self.browser, path = requests.Session(), re.sub("^https?://[^/]+", "", link)
        form = self.browser.get(self.url + path, timeout=30)
        if token := re.search('name="csrfmiddlewaretoken" value="([^"]+)', form.text):
            self.browser.post(form.url, {"csrfmiddlewaretoken": token[1]}, timeout=30)

    def _listens(self):
        return self.url in self.children[0].output()

    def use_for(self, seconds):
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            for path in PAGES:
                assert self.browser.get(f"{self.url}/{path}", allow_redirects=False, timeout=60).status_code == 200
            assert all(self.list(name) for name in KEPT)
            time.sleep(2)

    def stop(self):
        for child in self.children:
            child.stop(signal.SIGINT)
        for child in self.children:
            assert "Traceback" not in child.output(), child.output()


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, timeout=180, check=True, **options).stdout.strip()


def grant_old_roles(plane):
    for path in (RELEASE / "deploy/rbac").iterdir():
        for each in yaml.safe_load_all(path.read_text()):
            if each["kind"] == "ClusterRoleBinding":
                each["subjects"] = [{"kind": "User", "name": LIMITED}]
            if each["kind"].startswith("ClusterRole") and not plane.api.find(each):
                plane.api.create(each)


def taints(hub):
    members = hub.api.items("/apis/cluster.karmada.io/v1alpha1/clusters")
    return {each["metadata"]["name"] for each in members if TAINT_KEY in str(each["spec"].get("taints"))}


def set_the_scene(down, degraded, hub):
    for plane in (down, degraded, hub):
        grant_old_roles(plane)
    for name, zone in ZONES.items():
        labels = {"topology.kubernetes.io/zone": zone}
        down.api.create(m.node(name, labels=labels))
        degraded.api.create(m.node(name, labels=labels))
    degraded.api.create(m.pod("too-large", requests={"cpu": "100"}))
    for name, server in {"east": down.url, "west": degraded.url, "b": None, "c": None, "d": None, "e": None}.items():
        hub.api.create(m.member("karmada", name, server=server))


def operate(old, down, degraded, hub, pager):
    old.set_policy(poll_seconds=3, taint_after_seconds=5, untaint_after_seconds=5, cleanup_after_seconds=5)
    for plane, lost in ((down, ZONES), (degraded, ["n5"])):
        old.await_cluster(plane.name, state="ready")
        for name in lost:
            plane.api.set_status(m.node(name), m.node_status("Unknown"))
    for name in ("cluster", "other", "b"):
        old.set_modes(name, taint_mode="enforce", cleanup_mode="enforce")
    old.override("b", "taint")
    old.override("other", "protect", namespace="default", name="kept-0")
    make_orphan(degraded, "kept")
    doomed = make_orphan(degraded, "doomed")
    eventually(lambda: taints(hub) == {"east", "b"} and not degraded.api.find(doomed), 60)
    eventually(lambda: len(pager.taken) == 2, LONGER_THAN_A_PAGE_TAKES + 60, 1)


def contents(api):
    """Waiting pods are grouped anew, so those rows are known by their workload and their start."""
    return {
        (name, *((row["name"], row["oldest"]) if name == "pending" else [row["id"]]))
        for name in KEPT
        for row in api.list(name)
    }


def run_old_examples(new, env):
    """The gate, a fit and a hold, as 0.1.0's manual has them."""
    gate, fit, hold = re.findall("```sh\n(.*?)```", (RELEASE / "docs/api.md").read_text(), re.DOTALL)
    env = env | {"SCHEDWATCH_URL": new.url, "SCHEDWATCH_TOKEN": new.tokens["operator"], "CLUSTER": "c"}
    assert set(run("sh", "-c", gate, env=env).split()) == {"other", "c", "d", "e"}
    assert run("sh", "-c", fit, env=env, input=yaml.safe_dump(deployment("web"))) == "other"
    assert '"active":true' in run("sh", "-c", hold, env=env)


@pytest.mark.parametrize("database", ["SQLite", "PostgreSQL"])
def test_nothing_is_lost_moved_or_paged_again(database, request, lab, cluster, other_cluster, hub, tmp_path):
    planes, rolling = (cluster, other_cluster, hub), database == "PostgreSQL"
    set_the_scene(*planes)
    kubeconfig = lab.kubeconfig(tmp_path / "kubeconfig", [Context(plane, user=LIMITED) for plane in planes])
    with ExitStack() as stack:
        pager = stack.enter_context(receiver(Webhook))
        env = environment(tmp_path / "data", ALERT_URLS=pager.patient_url) | {"KUBECONFIG": str(kubeconfig)}
        if rolling:
            env["SCHEDWATCH_DATABASE_URL"] = request.getfixturevalue("postgres").new_database()
            env["SCHEDWATCH_REDIS_URL"] = request.getfixturevalue("redis").url
            env["SCHEDWATCH_SECRET_KEY"] = "for the trial only " * 3
        run(OLD, "migrate", env=env)
        tokens = {role: run(OLD, "token", role, "--role", role, env=env) for role in ("admin", "operator")}
        roles = ("web", "worker", "beat") if rolling else ("up",)
        old = Installation(OLD, roles, tmp_path, env, tokens)
        stack.callback(old.stop)
        operate(old, *planes, pager)
        rows, waiting = contents(old), old.list("pending")
        points = old.send("GET", f"clusters/{old.cluster('other')['id']}/usage/")["results"]
        writes = [len(plane.writes(LIMITED)) for plane in planes]

        if rolling:
            migration = Child([SCHEDWATCH, "migrate"], log=tmp_path / "migrate.log", env=env)
            old.use_for(20)
            assert migration.process.wait(60) == 0, migration.output()
        else:
            old.stop()
        new = Installation(SCHEDWATCH, roles, tmp_path, env, tokens)
        stack.callback(new.stop)
        if rolling:
            new.use_for(20)
            old.use_for(20)
            old.stop()
        new.use_for(LONGER_THAN_A_PAGE_TAKES)

        assert rows - contents(new) == set()
        assert all(new.browser.get(f"{new.url}/pending/{row['id']}/", timeout=60).ok for row in waiting)
        assert len(new.send("GET", f"clusters/{new.cluster('other')['id']}/usage/")["results"]) >= len(points) > 0
        assert [len(plane.writes(LIMITED)) for plane in planes] == writes
        assert (taints(hub), len(pager.taken)) == ({"east", "b"}, 2)
        run_old_examples(new, env)

        for name in ZONES:
            cluster.api.set_status(m.node(name), m.node_status(True))
        eventually(lambda: taints(hub) == {"b"}, 60)
