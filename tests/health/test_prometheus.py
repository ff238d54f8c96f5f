import contextlib
import json
import re
import shutil
import subprocess
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import pytest
import yaml

from dashboard.accounts.models import Token
from dashboard.demo.processes import Child, free_port
from scheduling.models import Policy
from tests.api import rows
from tests.api.client import token_for
from tests.support.programs import program
from tests.support.waiting import eventually

pytestmark = pytest.mark.real

ROOT = Path(__file__).parents[2]
RULES = ROOT / "deploy/prometheus/alerts.yml"
DASHBOARD = json.loads((ROOT / "deploy/grafana/dashboard.json").read_text())


def promtool(*arguments, text=None):
    if not shutil.which("promtool"):
        pytest.skip("promtool is not on PATH. Debian's prometheus package has it; conda-forge's does not.")
    result = subprocess.run(["promtool", *arguments], input=text, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_rules_are_valid():
    promtool("check", "rules", "--lint-fatal", RULES)


def test_the_rules_fire_when_they_should_and_not_before():
    promtool("test", "rules", Path(__file__).with_name("alerts_test.yml"))


def test_the_dashboards_single_figures_are_of_the_present():
    """Over a range, Grafana would go on showing the last green figure after Schedwatch has stopped."""
    targets = [target for panel in DASHBOARD["panels"] if panel["type"] == "stat" for target in panel["targets"]]
    assert {target.get("instant") for target in targets} == {True}


def test_the_metrics_follow_the_naming_rules(client, db):
    rows.add_cluster(rows.AWKWARD)
    promtool("check", "metrics", text=client.get("/metrics", HTTP_AUTHORIZATION=f"Bearer {token_for('viewer')}").text)


def test_prometheus_scrapes_with_the_documented_config_answers_the_dashboard_and_notices_when_it_cannot(
    live_server, tmp_path
):
    Policy.objects.create(poll_seconds=3600)  # No worker keeps the rows fresh.
    rows.fill(rows.add_failed_cluster(rows.AWKWARD), rows.add_cluster("hub"))
    (tmp_path / "schedwatch-token").write_text(f"{token_for('viewer')}\n")
    (tmp_path / "alerts.yml").write_text(RULES.read_text())
    config = yaml.safe_load(re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/metrics.md").read_text(), re.DOTALL)[0])
    config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    config["scrape_configs"][0]["static_configs"] = [{"targets": [live_server.url.removeprefix("http://")]}]
    (tmp_path / "prometheus.yml").write_text(yaml.safe_dump(config))
    address = f"127.0.0.1:{free_port()}"

    def ask(path):
        with build_opener(ProxyHandler({})).open(f"http://{address}/api/v1/{path}", timeout=10) as response:
            return json.load(response)["data"]

    def labels(query):
        with contextlib.suppress(OSError):
            return [series["metric"] for series in ask(f"query?{urlencode({'query': query})}")["result"]]

    stopped = 'ALERTS{alertname="SchedwatchStoppedPolling"}'
    with Child(
        [program("prometheus"), f"--web.listen-address={address}"], log=tmp_path / "log", cwd=tmp_path
    ) as server:
        server.wait_until(lambda: labels("up"))
        # Asked once: a scrape that takes over its second ends the alert until the next.
        not_ready = eventually(lambda: labels('ALERTS{alertname="SchedwatchClusterNotReady"}'), timeout=120)
        assert not_ready[0]["cluster"] == rows.AWKWARD
        eventually(lambda: labels(stopped) == [])
        eventually(lambda: {rule["health"] for rule in ask("rules")["groups"][0]["rules"]} == {"ok"})
        queries = [target["expr"] for panel in DASHBOARD["panels"] for target in panel["targets"]]
        assert len(queries) >= len(DASHBOARD["panels"]) > 0
        for query in queries:
            eventually(lambda query=query: labels(query.replace("$cluster", ".*")))
        Token.objects.all().delete()
        eventually(lambda: labels(stopped))
