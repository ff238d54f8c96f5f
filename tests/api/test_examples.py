"""The examples in docs/api.md, run as they are written."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
import yaml
from django.utils import timezone

from dashboard.demo import manifests
from scheduling.models import Cluster, Policy
from tests.api import rows
from tests.api.client import token_for
from tests.fit.builders import cpu, deployment
from tests.support.product import LONG_LEASE

pytestmark = pytest.mark.real

DOC = (Path(__file__).parents[2] / "docs/api.md").read_text()
CI_STEP, FIT, HOLD = (["sh", "-c", script] for script in re.findall(r"```sh\n(.*?)```", DOC, re.DOTALL))
(JOB,) = map(yaml.safe_load, re.findall(r"```yaml\n(.*?)```", DOC, re.DOTALL))
HOOK = JOB["spec"]["template"]["spec"]["containers"][0]["command"]


@pytest.fixture
def run(live_server):
    Policy.objects.create(poll_seconds=3600)  # No worker keeps the rows fresh.
    rows.add_cluster("east again", duplicate_of=rows.add_cluster("east"))
    rows.add_cluster(rows.AWKWARD)
    rows.add_cluster("blind", "unknown", judged_reasons=['It said "accepting_work":true'])
    rows.add_failed_cluster("failed")
    Cluster.objects.filter(pk=rows.add_cluster("hub").pk).update(detected=["karmada"], node_count=0)

    def run(command, cluster="", token=None):
        variables = {"SCHEDWATCH_URL": live_server.url, "SCHEDWATCH_TOKEN": token or token_for("viewer")}
        env = {"PATH": os.environ["PATH"], "CLUSTER": cluster, **variables}
        result = subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)
        return result.returncode == 0, result.stdout

    return run


def test_the_ci_step_prints_the_clusters_that_take_work(run):
    assert run(CI_STEP) == (True, f"east\n{rows.AWKWARD}\n")
    assert run(CI_STEP, token="wrong") == (False, "")
    Cluster.objects.update(judged_at=None)
    assert run(CI_STEP) == (False, "")


def test_the_hook_passes_only_a_cluster_that_takes_work(run):
    names = ["east", rows.AWKWARD, "hub", "blind", "failed", "nowhere", ""]
    assert [name for name in names if run(HOOK, name)[0]] == ["east", rows.AWKWARD, "hub"]
    assert not run(HOOK, "east", token="wrong")[0]


def test_a_hub_without_nodes_is_listed_as_taking_work_only_when_it_is_named(run):
    def listed(query):
        script = f'curl -fsS -H "Authorization: Bearer $SCHEDWATCH_TOKEN" "$SCHEDWATCH_URL/api/v1/clusters/?{query}"'
        return {each["name"] for each in json.loads(run(["sh", "-c", script])[1])["results"]}

    rows.add_cluster("hub with nodes", detected=["koordinator", "ocm"])
    rows.add_cluster("scaled to zero", detected=["koordinator"], node_count=0)
    assert listed("accepting_work=true") == {"east", "east again", rows.AWKWARD, "hub with nodes", "scaled to zero"}
    assert listed("accepting_work=true&cluster=hub") == listed("accepting_work=true&name=hub") == {"hub"}
    Cluster.objects.filter(name="hub").update(taint_due_since=timezone.now())
    assert listed("accepting_work=false") == {"failed", "hub"}


def test_the_hold_closes_the_hook(run):
    assert not run(HOLD, rows.AWKWARD)[0]
    assert run(HOLD, rows.AWKWARD, token_for("operator"))[0]
    assert not run(HOOK, rows.AWKWARD)[0]


def test_the_fit_example_prints_the_clusters_that_take_the_manifest(product, cluster):
    cluster.api.create(manifests.node("only", cpu="2"))
    up = product(cluster, policy=LONG_LEASE)
    up.await_cluster("cluster", state="ready")
    env = {"PATH": os.environ["PATH"], "SCHEDWATCH_URL": up.url, "SCHEDWATCH_TOKEN": up.tokens["viewer"]}

    def ask(request):
        manifest = json.dumps(deployment(**cpu(request)))
        result = subprocess.run(FIT, input=manifest, env=env, capture_output=True, text=True, timeout=60)
        return result.returncode == 0, result.stdout

    assert [ask(request) for request in ("1", "3", "a typo")] == [(True, "cluster\n"), (False, ""), (False, "")]
