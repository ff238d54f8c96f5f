import json
import subprocess
import sys
from pathlib import Path

import pytest

from dashboard.demo import manifests as make
from dashboard.demo.plane import LIMITED, Context, write_kubeconfig
from scheduling.kinds.member import TAINT_KEY
from tests.fit.builders import cpu, daemon_set, deployment
from tests.support.programs import program

pytestmark = pytest.mark.real

CHART = Path(__file__).parent / "chart.yaml"
PROGRAM = """
import sys
from dashboard.cli import main
try:
    main()
finally:
    assert "django" not in sys.modules
"""


@pytest.fixture
def ask(tmp_path):
    def run(contexts, source, *options):
        kubeconfig = write_kubeconfig(tmp_path / "kubeconfig", contexts)
        file, text = (source, "") if isinstance(source, Path) else ("-", json.dumps(source))
        command = [sys.executable, "-c", PROGRAM, "fit", file, "--kubeconfig", kubeconfig, *options]
        done = subprocess.run(command, input=text, capture_output=True, text=True, timeout=120)
        assert "Traceback" not in done.stderr, done.stderr
        return done

    return run


def test_the_best_cluster_comes_first_and_nothing_is_written(cluster, other_cluster, ask):
    cluster.api.create(make.node("small", cpu="1"))
    other_cluster.api.create(make.node("large"))

    done = ask([cluster, other_cluster], CHART, "--json")

    best, rest = json.loads(done.stdout)["results"]
    assert done.returncode == 0
    assert [best[key] for key in ("cluster", "replicas", "nodes", "reasons")] == ["other", 3, ["large"], []]
    assert (rest["replicas"], rest["reasons"][-1]) == (2, "small lacks 500m cpu.")
    assert cluster.requests()
    assert cluster.writes() == other_cluster.writes() == []


def test_it_does_not_fit(cluster, ask):
    cluster.api.create(make.node("small", cpu="1"))

    done = ask([cluster], [deployment("a", **cpu("1200m")), deployment("b")])

    assert done.returncode == 1
    assert done.stdout.splitlines()[-8:] == [
        "NO      cluster: 1 of 2 replicas fits.",
        "        Deployment/a: 0 of 1",
        "          The only node, small, has less than 1.2 cpu free.",
        "          - small lacks 200m cpu.",
        "          Lower the pod's request for cpu from 1.2 to 1: then it would run (on small).",
        "        Deployment/b: 1 of 1",
        "          On small.",
        "        Unknown: We do not check that the pods can get their images.",
    ]


def test_a_daemon_set_wants_a_pod_on_each_node(cluster, ask):
    cluster.api.create(make.node("small", cpu="1"))
    cluster.api.create(make.node("large"))

    done = ask([cluster], [daemon_set(requests={"cpu": "2", "memory": "1Gi"}), deployment()])

    assert done.returncode == 1
    assert done.stdout.splitlines()[0].endswith(", on each node that it selects")
    assert done.stdout.splitlines()[-9:-3] == [
        "NO      cluster: 2 of 3 pods fit.",
        "        DaemonSet/agent: 1 of 2 nodes",
        "          On large.",
        "          Node small has less than 2 cpu free.",
        "          - small lacks 1 cpu.",
        "          Lower the pod's request for cpu from 2 to 1: then all 2 pods would run (on large and small).",
    ]


def test_room_in_a_tainted_cluster_does_not_count(cluster, hub, ask):
    cluster.api.create(make.node("large"))
    hub.api.create(make.member("karmada", "cluster", taints=[{"key": TAINT_KEY, "effect": "NoSchedule"}]))

    done = ask([cluster, hub], CHART)

    assert done.returncode == 1
    assert "NO      cluster: The cluster is tainted. All 3 replicas fit." in done.stdout


def test_a_cluster_that_we_cannot_see_leaves_it_open(cluster, ask):
    done = ask([Context(cluster, user=LIMITED)], CHART)

    assert done.returncode == 3
    assert "UNKNOWN cluster: The cluster's state is unknown. We cannot see its nodes" in done.stdout


def test_bad_input_is_refused_before_any_cluster_is_asked(cluster, ask, tmp_path):
    wrong, absent = ask([cluster], deployment(**cpu("1Mb"))), ask([cluster], tmp_path / "absent.yaml")

    assert (wrong.returncode, absent.returncode) == (2, 2)
    assert "standard input: Line 1, document 1, spec.template.spec.containers[0].resources" in wrong.stderr
    assert "absent.yaml: No such file" in absent.stderr
    assert cluster.requests() == []


def test_text_stays_text(cluster, ask):
    nasty = "\x1b[2J\n[red]\u202e"
    cluster.api.create(make.node("a"))
    contexts = [Context(cluster, name="[bold]east")]

    answered = ask(contexts, [deployment(), make.manifest("example.com/v1", "Thing", nasty)])
    refused = ask(contexts, deployment(requests={nasty: "1"}))

    assert "[bold]east" in answered.stdout
    for text in (answered.stdout, refused.stderr):
        assert r"\x1b[2J\n[red]\u202e" in text
        assert all(line.isprintable() for line in text.split("\n"))


def test_all_needs_every_chosen_cluster_but_no_bare_hub(cluster, other_cluster, hub, ask):
    cluster.api.create(make.node("large"))
    other_cluster.api.create(make.node("small", cpu="1"))
    hub.api.create(make.member("karmada", "far-away"))
    fleet = [cluster, other_cluster, hub]

    one_says_no = ask(fleet, CHART, "--all", "--json")
    chosen = ask(fleet, CHART, "--all", "--context", "cluster", "--context", "hub")
    one_is_unseen = ask([cluster, hub], CHART, "--all")

    assert (one_says_no.returncode, json.loads(one_says_no.stdout)["takes_it"]) == (1, False)
    assert (chosen.returncode, one_is_unseen.returncode) == (0, 3)
    assert chosen.stdout.endswith("1 of 1 cluster would take it. A hub without nodes is not counted: hub.\n")


def test_a_server_dry_run_is_asked_for_and_stores_nothing(cluster, ask):
    cluster.api.create(make.node("large"))

    done = ask([cluster], deployment(), "--server-dry-run")

    assert done.returncode == 0
    assert [each.uri.count("dryRun=All") for each in cluster.writes()] == [1, 1]
    assert cluster.api.items("/api/v1/pods") == cluster.api.items("/apis/apps/v1/deployments") == []


def test_a_broken_kubeconfig_may_hide_the_cluster_that_has_room(cluster, ask, tmp_path):
    (tmp_path / "broken").write_text("{")

    assert ask([cluster], CHART).returncode == 1
    assert ask([cluster], CHART, "--kubeconfig", tmp_path / "broken").returncode == 3


def test_an_object_without_a_namespace_goes_where_kubectl_would_put_it(cluster, other_cluster, ask, tmp_path):
    for plane in (cluster, other_cluster):
        plane.api.create(make.node("n1"))
        limits = {"limits": [{"type": "Container", "max": {"cpu": "1"}}]}
        plane.api.create(make.manifest("v1", "LimitRange", "small", metadata={"namespace": "shop"}, spec=limits))
    pod = make.pod("web", containers=[make.container(resources={"requests": {"cpu": "2"}, "limits": {"cpu": "2"}})])
    del pod["metadata"]["namespace"]
    contexts = [Context(cluster, namespace="shop"), other_cluster]

    def verdicts(*options):
        results = json.loads(ask(contexts, pod, "--json", *options).stdout)["results"]
        return {each["cluster"]: each["takes_it"] for each in results}

    def kubectl_may(name):
        command = [program("kubectl"), "--kubeconfig", tmp_path / "kubeconfig", "--context", name]
        command += ["--cache-dir", tmp_path / "cache", "apply", "--dry-run=server", "-f", "-"]
        return subprocess.run(command, input=json.dumps(pod).encode(), capture_output=True, timeout=60).returncode == 0

    assert verdicts() == {"cluster": False, "other": True} == {name: kubectl_may(name) for name in ("cluster", "other")}
    assert verdicts("-n", "default") == {"cluster": True, "other": True}
    assert ask(contexts, pod).stdout.splitlines()[:2] == [
        "Pod/web in shop: 1 x 2 cpu (for cluster)",
        "Pod/web in default: 1 x 2 cpu (for other)",
    ]
