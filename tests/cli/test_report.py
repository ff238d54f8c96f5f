import json
import subprocess
import sys

import pytest
import yaml

from dashboard.demo import manifests as m
from dashboard.demo.plane import Context
from tests.support.product import environment, schedwatch
from tests.support.rig import changes_sent, make_orphan

pytestmark = pytest.mark.real


@pytest.fixture
def kubeconfig(lab, cluster, tmp_path):
    cluster.api.create(m.node("n1", gpus=4))
    batch = cluster.api.create(m.reservation("batch", node="n1", requests={"cpu": "4"}))
    cluster.api.create(m.pod("p", node="n1", requests={"cpu": "1", m.GPU: "1"}, annotations=m.charged_to(batch)))
    make_orphan(cluster)
    return lab.kubeconfig(tmp_path / "kubeconfig", [cluster])


def report(kubeconfig, *arguments):
    result = schedwatch("report", "--kubeconfig", kubeconfig, "--json", *arguments)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def test_json_has_the_books_and_nothing_is_written(kubeconfig, cluster, tmp_path):
    found = report(kubeconfig)
    (node,) = found["nodes"]
    assert (node["cluster"], node["used"]["cpu"], node["reserved"]["cpu"], node["free"][m.GPU]) == (
        "cluster",
        4000,
        3000,
        3,
    )
    assert [(each["allocated"], each["reported"]) for each in found["reservations"]] == [({"cpu": 1000}, {"cpu": 0})]
    assert {(each["kind"], each["name"]) for each in found["findings"]} == {
        ("missing_claim", "db-0"),
        ("drift", "batch"),
    }
    assert [(each["state"], each["accepting_work"]) for each in found["clusters"]] == [("ready", True)]
    assert (changes_sent(cluster), (tmp_path / "data").exists()) == ([], False)


def test_it_loads_no_django(kubeconfig, tmp_path):
    command = [sys.executable, "-X", "importtime", "manage.py", "report", "--kubeconfig", kubeconfig]
    imports = subprocess.run(command, capture_output=True, text=True, check=True, env=environment(tmp_path)).stderr
    assert "scheduling.one_off_poll" in imports
    assert not any(word in imports for word in ("django", "celery"))


def test_the_table_keeps_cluster_text_as_text(kubeconfig, lab, cluster, hub):
    status = {"conditions": [m.condition("Ready", False, "Down", "\x1b[2J[bold]down[/bold]")]}
    hub.api.create(m.member("karmada", "edge") | {"status": status})
    lab.kubeconfig(kubeconfig, [cluster, hub])
    table = schedwatch("report", "--kubeconfig", kubeconfig).stdout
    assert "\x1b" not in table
    for words in ("[bold]down[/bold]", "not_ready", "4 of 8", "1 of 4", "default/db-0"):
        assert words in table


def test_a_slow_cluster_is_unknown_and_hides_no_other(kubeconfig, lab, cluster, other_cluster, make_proxy):
    proxy = make_proxy(other_cluster)
    proxy.stall("GET", "/pods")
    lab.kubeconfig(kubeconfig, [cluster, Context(other_cluster, server=proxy.url)])
    slow, fine = report(kubeconfig, "--timeout", "12")["clusters"]
    assert (slow["state"], slow["accepting_work"], fine["state"]) == ("unknown", None, "ready")
    assert "pods has not finished" in slow["reasons"][0]


def test_kubeconfigs_as_people_save_them(kubeconfig):
    config = yaml.safe_load(kubeconfig.read_bytes()) | {"current-context": "long gone", "extensions": []}
    clean = report(kubeconfig)["nodes"]
    commented = "# \u00c9quipe plateforme\n---\n" + yaml.safe_dump(config)
    for saved in (
        commented.replace("\n", "\r\n").encode("utf-8-sig"),
        json.dumps(config, indent="\t").encode("utf-8-sig"),
    ):
        kubeconfig.write_bytes(saved)
        assert report(kubeconfig)["nodes"] == clean

    kubeconfig.write_text("clusters: [\n")
    refused = schedwatch("report", "--kubeconfig", kubeconfig)
    assert (refused.returncode, str(kubeconfig) in refused.stderr, "line 2" in refused.stderr) == (2, True, True)


def test_check_fails_if_one_of_the_kubeconfigs_cannot_be_read(kubeconfig, tmp_path):
    assert schedwatch("check", "--kubeconfig", kubeconfig).returncode == 0
    assert schedwatch("check", "--kubeconfig", kubeconfig, "--kubeconfig", tmp_path / "mistyped").returncode == 1
