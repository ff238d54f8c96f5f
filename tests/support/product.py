"""The whole product as users run it: a real `schedwatch up`, driven through its API."""

import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import requests

from dashboard.demo.processes import Child, free_port
from tests.support.waiting import eventually

SCHEDWATCH = Path(sys.executable).parent / "schedwatch"
ROLES = ("viewer", "operator", "admin")
QUICK = {"poll_seconds": 1, "taint_after_seconds": 1, "untaint_after_seconds": 1, "cleanup_after_seconds": 1}
# With QUICK a heartbeat holds for 2 s, and a worker that is later than that is sent no question and no extra poll.
LONG_LEASE = {"poll_seconds": 10}


def environment(data_dir, **settings):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("SCHEDWATCH_")}
    inherited.pop("DJANGO_SETTINGS_MODULE", None)
    kept = {"CACHE_DIR": os.environ.get("SCHEDWATCH_CACHE_DIR", ""), "DATA_DIR": data_dir}
    return inherited | {f"SCHEDWATCH_{name}": str(value) for name, value in (kept | settings).items()}


def schedwatch(*arguments, env=None, **options):
    command = [SCHEDWATCH, *map(str, arguments)]
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=120, check=False, **options)


def run_python(code, env):
    """What `code` prints in a process that has set Django up from this environment."""
    command = [sys.executable, "-c", f"import django; django.setup()\n{code}"]
    env = env | {"DJANGO_SETTINGS_MODULE": "dashboard.settings"}
    ran = subprocess.run(command, env=env, capture_output=True, text=True, timeout=120, check=False)
    assert ran.returncode == 0, ran.stderr
    return ran.stdout.strip()


class Api:
    """Users are named after their roles."""

    def __init__(self, url, tokens):
        self.url = url
        self.tokens = tokens

    def call(self, method, path, body=None, *, role="admin", **query):
        url = path if path.startswith("http") else f"{self.url}/api/v1/{path}"
        headers = {"Authorization": f"Bearer {self.tokens[role]}"}
        return requests.request(method, url, json=body, params=query, headers=headers, timeout=30)

    def send(self, method, path, body=None, **options):
        response = self.call(method, path, body, **options)
        assert response.ok, f"{method} {path}: {response.status_code} {response.text}"
        return response.json() if response.content else None

    def list(self, path, **query):
        page = self.send("GET", f"{path}/", **query)
        rows = page["results"]
        while page["next"]:
            page = self.send("GET", page["next"])
            rows += page["results"]
        return rows

    def cluster(self, name):
        return eventually(lambda: self.list("clusters", cluster=name))[0]

    def await_cluster(self, name, timeout=30, **fields):
        def matches():
            found = self.cluster(name)
            assert {field: found[field] for field in fields} == fields, found["reasons"]
            return found

        return eventually(matches, timeout, interval=0.1)

    def await_polls(self, name, count=2):
        """After this, anything that a poll would do about the present state has been done."""
        for _ in range(count):
            last = self.cluster(name)["observed_at"]
            eventually(lambda last=last: self.cluster(name)["observed_at"] != last, interval=0.1)

    def set_policy(self, **fields):
        return self.send("PATCH", "policy/", fields)

    def set_modes(self, name, **modes):
        return self.send("PATCH", f"clusters/{self.cluster(name)['id']}/", modes)

    def override(self, cluster, kind, *, seconds=3600, role="operator", **fields):
        expires_at = (datetime.now(UTC) + timedelta(seconds=seconds)).isoformat()
        body = {"cluster": cluster, "kind": kind, "reason": "a test", "expires_at": expires_at, **fields}
        return self.send("POST", "overrides/", body, role=role)


class Product(Api):
    def __init__(self, folder, kubeconfig, tokens, *arguments, **settings):
        self.port = free_port()
        super().__init__(f"http://127.0.0.1:{self.port}", tokens)
        self.kubeconfig = kubeconfig
        self.env = environment(folder, **settings)
        self._command = [SCHEDWATCH, "up", "--kubeconfig", kubeconfig, "--port", str(self.port), *arguments]
        self._log = folder / "up.log"
        self.child = None

    def start(self):
        self._log.unlink(missing_ok=True)
        self.child = Child(self._command, log=self._log, env=self.env)
        self.child.wait_until(lambda: "Press Ctrl-C" in self.child.output())

    def stop(self):
        """Returns the exit status."""
        status = self.child.stop(signal.SIGINT)
        assert "Traceback" not in self.child.output(), self.child.output()
        return status

    def run(self, *arguments):
        return schedwatch(*arguments, env=self.env)

    def signin_link(self, role="admin"):
        return re.search(r"http\S+", self.run("signin-link", role).stdout).group()


@pytest.fixture(scope="session")
def _prepared_data(tmp_path_factory):
    """A migrated data folder with a user and a token for each role. Copying it saves each test a few seconds."""
    folder = tmp_path_factory.mktemp("prepared")
    tokens = {}
    for role in ROLES:
        made = schedwatch("token", role, "--role", role, env=environment(folder))
        assert made.returncode == 0, made.stderr
        tokens[role] = made.stdout.strip()
    return folder, tokens


@pytest.fixture
def patch_product(monkeypatch, tmp_path):
    """Call it with code for each process started afterwards to run first: to take a deadline out of a test."""

    def patch(code):
        (folder := tmp_path / "patch").mkdir()
        (folder / "sitecustomize.py").write_text(code)
        monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)

    return patch


@pytest.fixture
def product(_prepared_data, lab, tmp_path):
    """Call it with planes or `Context`s, or with a kubeconfig's path. Keywords are SCHEDWATCH_* settings."""
    prepared, tokens = _prepared_data

    def start(*contexts, policy=QUICK, arguments=(), **settings):
        folder = shutil.copytree(prepared, tmp_path / f"product-{free_port()}")
        given = isinstance(contexts[0], Path)
        kubeconfig = contexts[0] if given else lab.kubeconfig(folder / "kubeconfig", list(contexts))
        running = Product(folder, kubeconfig, tokens, *arguments, **settings)
        running.start()
        stack.callback(running.stop)
        if policy:
            running.set_policy(**policy)
        return running

    with ExitStack() as stack:
        yield start
