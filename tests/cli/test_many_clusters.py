"""The commands that look once, on more clusters than the process has room for at a time."""

import json
import os
import pty
import subprocess
import sys
from collections import Counter
from contextlib import suppress

import pytest

from dashboard.demo import manifests as m
from dashboard.demo.plane import Context
from tests.support.product import SCHEDWATCH, environment, schedwatch

pytestmark = pytest.mark.real

# Python itself needs some files in order to start, so the limit comes down only afterwards.
WITH_SPARE_FILES = """
import os, resource, sys
import dashboard.cli, dashboard.cli.check, dashboard.cli.fit, dashboard.cli.report
limit = len(os.listdir("/dev/fd")) - 1 + int(sys.argv.pop(1))
resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit))
dashboard.cli.main()
"""


@pytest.fixture(params=["report", "check", "fit"])
def command(request, cluster, tmp_path):
    cluster.api.create(m.node("n1"))
    (tmp_path / "pod.json").write_text(json.dumps(m.pod("new")))
    return [request.param, *[tmp_path / "pod.json"] * (request.param == "fit")]


def with_spare_files(spare, kubeconfig, *arguments):
    line = [sys.executable, "-c", WITH_SPARE_FILES, str(spare), *arguments, "--kubeconfig", kubeconfig]
    return subprocess.run(line, capture_output=True, text=True, check=False, env=environment(kubeconfig.parent))


def test_more_contexts_than_open_files(lab, cluster, tmp_path):
    cluster.api.create(m.node("n1"))
    kubeconfig = lab.kubeconfig(tmp_path / "kubeconfig", [Context(cluster, f"c{number}") for number in range(100)])
    result = with_spare_files(64, kubeconfig, "report", "--json")
    assert Counter(each["state"] for each in json.loads(result.stdout)["clusters"]) == {"ready": 100}


@pytest.mark.parametrize("spare", [2, 4])
def test_running_out_of_files_is_no_verdict_on_a_cluster(command, lab, cluster, tmp_path, spare):
    result = with_spare_files(spare, lab.kubeconfig(tmp_path / "kubeconfig", [cluster]), *command)
    assert (result.returncode, result.stdout) == (4, "")
    assert result.stderr.startswith("schedwatch: this process has run out of open files")


def test_a_429_is_tried_again(command, lab, cluster, make_proxy, tmp_path):
    proxy = make_proxy(cluster)
    rules = [proxy.answer("*", path, status=429, times=1) for path in ("/apis$", "/pods|selfsubjectrules")]
    kubeconfig = lab.kubeconfig(tmp_path / "kubeconfig", [Context(cluster, server=proxy.url)])
    result = schedwatch(*command, "--kubeconfig", kubeconfig, "--timeout", "120")
    assert (result.returncode, [rule.hits for rule in rules]) == (0, [1, 1])
    printed = result.stdout.lower().replace("unknown: we do not check that the pods can get their images", "")
    assert "too many" not in printed and "unknown" not in printed


def test_a_429_that_outlasts_the_deadline_is_reported_at_once(lab, cluster, make_proxy, tmp_path):
    proxy = make_proxy(cluster)
    rule = proxy.answer("GET", "/pods", status=429, retry_after=200)
    kubeconfig = lab.kubeconfig(tmp_path / "kubeconfig", [Context(cluster, server=proxy.url)])
    (found,) = json.loads(schedwatch("report", "--json", "--kubeconfig", kubeconfig).stdout)["clusters"]
    assert (found["state"], rule.hits) == ("unknown", 1) and "429 Too Many Requests" in found["reasons"][0]


def test_only_a_terminal_sees_progress(lab, cluster, tmp_path):
    kubeconfig = lab.kubeconfig(tmp_path / "kubeconfig", [Context(cluster, name) for name in "ab"])
    arguments = ["report", "--json", "--kubeconfig", kubeconfig]
    assert schedwatch(*arguments).stderr == ""

    ours, theirs = pty.openpty()
    env, shown = environment(tmp_path) | {"TERM": "xterm"}, b""
    with subprocess.Popen([SCHEDWATCH, *arguments], stdout=subprocess.PIPE, stderr=theirs, env=env) as child:
        os.close(theirs)
        with suppress(OSError), os.fdopen(ours, "rb", buffering=0) as terminal:  # Linux reports its end as an error.
            while part := terminal.read(2**16):
                shown += part
        assert len(json.load(child.stdout)["clusters"]) == 2
    assert b"Reading clusters" in shown and b"2/2" in shown
