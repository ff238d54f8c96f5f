import json
import os
import re
import stat
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest
import yaml

from dashboard.demo import crds
from dashboard.demo.lab import Context
from dashboard.demo.plane import ADMIN, LIMITED, PRODUCT
from dashboard.demo.plane import Context as LabContext
from dashboard.demo.processes import free_port
from dashboard.demo.programs import program
from scheduling.kinds.common.permissions import Role
from scheduling.kube import access as access_module
from scheduling.kube import loop
from scheduling.rbac.access import Access, judge
from scheduling.rbac.connecting import CONNECT_STEPS, manifest
from scheduling.rbac.features import FEATURES, needed_by, permissions_of
from scheduling.rbac.policy_rules import Rule
from tests.deploy.manual import blocks
from tests.kube.connecting import Bench, at, config, write
from tests.support.planes import clean_plane
from tests.support.product import schedwatch
from tests.support.waiting import eventually

ROOT = Path(__file__).parents[2]
ACCOUNT = "system:serviceaccount:schedwatch:schedwatch"


@pytest.fixture
def bench(tmp_path):
    with Bench(tmp_path) as made:
        yield made


@pytest.fixture
def as_admin(lab, tmp_path):
    """Run shell commands with kubectl set to an admin of the plane."""

    def run(plane, commands, context=None):
        kubeconfig = lab.kubeconfig(tmp_path / "admin", [Context(plane, context, user=ADMIN)])
        path = os.pathsep.join([str(program("kubectl").parent), str(Path(sys.executable).parent), os.environ["PATH"]])
        environment = os.environ | {"KUBECONFIG": str(kubeconfig), "PATH": path}
        done = subprocess.run(["sh", "-ec", commands], env=environment, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


def review(client):
    return loop.run(access_module.review(client))


def off(access):
    assert access.problem == ""
    return {feature.key: feature.missing for feature in access.features if not feature.on}


def documented_steps():
    section = (ROOT / "docs" / "connecting.md").read_text()
    return re.findall(r"^### \d\. (.*?)\n\n(.*?)\n\n```sh\n(.*?)\n```", section, re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("role", Role)
def test_each_role_file_grants_what_the_table_needs_and_no_more(role):
    text = (ROOT / "deploy" / "rbac" / f"{role}.yaml").read_text()
    assert text == manifest(role)
    assert "*" not in text and "secret" not in text.lower()
    [found] = [each["rules"] for each in yaml.safe_load_all(text) if each["kind"] == "ClusterRole"]
    granted = {
        (verb, group, target, name)
        for rule in msgspec.convert(found, list[Rule])
        for verb in rule.verbs
        for group in rule.api_groups or [""]
        for target in rule.resources + rule.paths
        for name in rule.resource_names or [""]
    }
    assert granted == {(each.verb, each.group, each.resource, each.name) for each in permissions_of(role)}
    verbs = {Role.READ_ONLY: {"get", "list", "watch"}, Role.CLEANUP: {"delete"}, Role.TAINT: {"patch"}}
    assert {verb for verb, *_ in granted} == verbs[role]


def test_the_roles_cover_every_feature():
    assert {each for role in Role for each in permissions_of(role)} == set(needed_by(FEATURES))


def test_the_manual_has_the_steps_of_the_page():
    documented = [(title, " ".join(text.split()), commands) for title, text, commands in documented_steps()]
    assert documented == [
        (each.title + " (optional)" * each.optional, each.text, each.commands) for each in CONNECT_STEPS
    ]


@pytest.mark.real
def test_the_manuals_steps_lead_to_a_least_rights_kubeconfig(cluster, as_admin, tmp_path):
    cluster.start_controllers("serviceaccount-token")
    name = "arn:aws:eks:eu-west-1:1:cluster/prod 'ü'"
    steps = documented_steps()
    outputs = [as_admin(cluster, commands, name) for title, _, commands in steps if "(optional)" not in title]
    assert outputs[-1].startswith(f"{name}: ok\n")
    assert re.findall(r"OFF +(.*)", outputs[-1]) == ["Deleting pods", "Deleting reservations"]
    [file] = (tmp_path / "kubeconfigs").iterdir()
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert cluster.tokens[ADMIN] not in file.read_text()
    assert as_admin(cluster, f"kubectl --kubeconfig {file} auth can-i get secrets -n schedwatch || true") == "no\n"
    as_admin(cluster, "\n".join(commands for title, _, commands in steps if "(optional)" in title))
    [found] = json.loads(schedwatch("check", "--json", "--kubeconfig", file).stdout)["clusters"]
    assert (found["name"], found["user"], found["koordinator"], found["hubs"]) == (name, ACCOUNT, True, [])
    assert off(msgspec.convert(found, Access)) == {}


@pytest.mark.real
def test_a_hub_needs_the_add_on_for_tainting_only(hub, bench, as_admin):
    client = bench.client(at(hub), {"token": hub.tokens[PRODUCT], "as": ACCOUNT})
    as_admin(hub, f"kubectl apply -f {ROOT}/deploy/rbac/read-only.yaml -f {ROOT}/deploy/rbac/cleanup.yaml")
    expected = {
        "clusternet-taint": ("patch managedclusters.clusters.clusternet.io",),
        "karmada-taint": ("patch clusters.cluster.karmada.io",),
        "ocm-taint": ("patch managedclusters.cluster.open-cluster-management.io",),
    }
    eventually(lambda: off(review(client)) == expected)
    as_admin(hub, f"kubectl apply -f {ROOT}/deploy/rbac/taint.yaml")
    eventually(lambda: off(review(client)) == {})
    hub.audit.forget()
    access = review(client)
    assert len(hub.requests()) == 4 + len(access.hubs)  # One look at each hub's resources, and at those of DRA.
    assert (access.hubs, access.koordinator) == (("clusternet", "karmada", "ocm"), False)
    assert msgspec.json.decode(msgspec.json.encode(access), type=Access) == access


@pytest.mark.real
def test_karmada_copies_our_namespace_from_no_step_of_the_manual(other_cluster, as_admin):
    creating = blocks("Helm")[0].partition("kubectl -n schedwatch create secret")[0] + "true"
    for commands in (CONNECT_STEPS[0].commands, creating, "kubectl delete --wait=false namespace schedwatch", creating):
        as_admin(other_cluster, commands)
        labels = other_cluster.api.get("/api/v1/namespaces/schedwatch")["metadata"]["labels"]
        assert labels.get("namespace.karmada.io/skip-auto-propagation") == "true"
        if "delete" in commands:
            finalize = "/api/v1/namespaces/schedwatch/finalize"
            other_cluster.api.request("PUT", finalize, {"metadata": {"name": "schedwatch"}})


@pytest.mark.real
def test_taking_the_rights_back_leaves_the_namespace(other_cluster, as_admin):
    """Karmada has copied that of a 0.1.0 install to every member, and would delete the copies with it."""
    as_admin(
        other_cluster, f"kubectl apply -f {ROOT}/deploy/rbac\n{CONNECT_STEPS[3].commands.rpartition('kubectl')[0]}"
    )
    as_admin(other_cluster, "kubectl label namespace schedwatch namespace.karmada.io/skip-auto-propagation-")
    for _ in range(2):
        as_admin(other_cluster, blocks("Take the rights back")[0])
    left = as_admin(other_cluster, "kubectl get -A -o name clusterroles,clusterrolebindings,serviceaccounts,secrets")
    assert "schedwatch" not in left
    assert other_cluster.api.get("/api/v1/namespaces/schedwatch")["status"]["phase"] == "Active"


@pytest.mark.real
def test_an_ocm_member_is_no_hub(lab, bench):
    claims = crds.OCM | {"metadata": {"name": f"clusterclaims.{crds.OCM['spec']['group']}"}}
    claims["spec"] = claims["spec"] | {"names": {"plural": "clusterclaims", "kind": "ClusterClaim"}}
    member = clean_plane(lab, "other", claims)
    access = review(bench.client(at(member), {"token": member.tokens[LIMITED]}))
    assert access.features and access.hubs == ()
    assert not [feature.key for feature in access.features if "ocm" in feature.key]


@pytest.mark.real
def test_reads_are_tried_where_a_proxy_allows_only_get(lab, cluster, make_proxy, as_admin, tmp_path):
    """As Karmada's cluster proxy does for an account without `create` on clusters/proxy."""
    proxy = make_proxy(cluster, LIMITED)
    proxy.answer("POST", "", status=403)
    kubeconfig = lab.kubeconfig(tmp_path / "config", [Context(cluster, server=proxy.url)])

    def checked():
        [found] = json.loads(schedwatch("check", "--json", "--kubeconfig", kubeconfig).stdout)["clusters"]
        return msgspec.convert(found, Access)

    assert not any(feature.on for feature in checked().features)
    assert off(checked())["readiness"] == ("list nodes", "watch nodes", "list pods", "watch pods")
    as_admin(cluster, f"kubectl apply -f {ROOT}/deploy/rbac/read-only.yaml")
    as_admin(cluster, "kubectl create clusterrolebinding reader --clusterrole=schedwatch-read-only --user=limited")
    eventually(lambda: off(checked()) == {})
    done = schedwatch("check", "--kubeconfig", kubeconfig)
    assert (done.returncode, done.stdout.splitlines()[0]) == (0, "cluster: ok")
    assert re.findall(r"unknown +(.*)", done.stdout) == ["Deleting pods", "Deleting reservations"]
    assert cluster.writes(LIMITED) == []


@pytest.mark.real
def test_the_printed_commands_grant_what_is_missing(cluster, bench, as_admin):
    user = "o'brien $(echo x), ltd"
    client = bench.client(at(cluster), {"token": cluster.tokens[PRODUCT], "as": user})
    access = review(client)
    assert access.user == user and not access.usable
    assert not any(feature.on for feature in access.features)
    assert off(access)["readiness"] == ("list nodes", "watch nodes", "list pods", "watch pods")
    as_admin(cluster, f"{access.features[0].grant}\n{access.features[0].grant}")
    eventually(lambda: review(client).usable)
    assert len(off(review(client))) == len(access.features) - 1
    as_admin(cluster, " &&\n".join(feature.grant for feature in access.features[1:]))
    eventually(lambda: off(review(client)) == {})


@pytest.mark.real
def test_rights_in_one_namespace_count_only_there(cluster, bench, as_admin):
    as_admin(cluster, "kubectl -n kube-system create rolebinding all --clusterrole=cluster-admin --user=limited")
    client = bench.client(at(cluster), {"token": cluster.tokens[LIMITED]})
    in_kube_system = ["identity", "scheduler", "controller-manager"]
    eventually(lambda: [each.key for each in review(client).features if each.on] == in_kube_system)


@pytest.mark.real
def test_an_old_server_whose_authorizer_lists_no_rules_is_asked_one_by_one(cluster, bench, make_proxy):
    proxy = make_proxy(cluster)
    proxy.answer("POST", "selfsubjectrulesreviews", status=201, body={"status": {"incomplete": True}})
    proxy.answer("POST", "selfsubjectreviews", status=404)
    access = review(bench.client({"server": proxy.url}))
    assert (access.user, access.usable, off(access)) == ("", True, {})


@pytest.mark.real
def test_an_unanswered_question_is_not_a_missing_permission(cluster, bench, make_proxy):
    proxy = make_proxy(cluster)
    proxy.answer("POST", "selfsubjectrulesreviews", status=429)
    for client, cause in ((bench.client({"server": proxy.url}), "429"), (bench.client(at(cluster)), "anonymous")):
        access = review(client)
        assert (access.reachable, access.usable, access.features) == (True, False, ())
        assert cause in access.problem


@pytest.mark.real
def test_check_shows_each_cluster_and_fails_if_one_is_not_usable(lab, cluster, tmp_path):
    closed = f"127.0.0.1:{free_port()}"
    contexts = [
        Context(cluster, "[red]good\x1b[2J"),
        Context(cluster, "limited", user=LIMITED),
        Context(cluster, "down", server=f"https://{closed}"),
    ]
    lab.kubeconfig(tmp_path / "config", contexts)
    (tmp_path / "broken").write_text("{")
    done = schedwatch("check", "--kubeconfig", tmp_path)
    good, limited, down = done.stdout.split("\n\n")
    assert good.startswith("[red]good\\x1b[2J: ok") and "Koordinator" in good
    assert limited.startswith("limited: not usable") and "--verb=list,watch --resource=nodes,pods" in limited
    assert down.startswith("down: unreachable") and f"connection refused by {closed}" in down
    assert f"{tmp_path / 'broken'}: not valid YAML" in done.stderr
    assert done.returncode == 1
    statuses = [
        schedwatch("check", "--kubeconfig", tmp_path, "--context", each).returncode for each in ("*good*", "l*")
    ]
    assert statuses == [0, 1]


def test_a_web_page_is_not_taken_for_a_cluster(bench):
    access = review(bench.answering(b"HTTP/1.0 200 OK\r\n\r\n<html>Sign in</html>"))
    problem = "the answer is not what a Kubernetes API server sends (JSON is malformed: invalid character (byte 0))"
    assert access == Access(reachable=False, problem=problem)


@pytest.mark.slow
def test_without_a_context_the_command_says_what_to_do(tmp_path):
    path = write(tmp_path / "config", config())
    cases = {
        (): "schedwatch up --demo",
        ("--kubeconfig", tmp_path / "absent"): f"{tmp_path / 'absent'}: no such file",
        ("--kubeconfig", ""): "--kubeconfig is empty",
        ("--kubeconfig", path, "--context", "west"): 'no context matches "west"\nChoose from east.',
    }
    for args, message in cases.items():
        done = schedwatch("check", *args)
        assert (done.returncode, done.stdout) == (2, "")
        assert message in done.stderr


def test_check_spells_out_what_the_terminal_cannot_show(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    done = schedwatch("check", "--kubeconfig", write(tmp_path / "config", config({"server": ""}, name="münchen")))
    assert done.stdout.startswith("m\\xfcnchen: unreachable")


def test_check_loads_no_django_and_no_models(tmp_path):
    path = write(tmp_path / "config", config({"server": f"https://127.0.0.1:{free_port()}"}))
    code = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); from dashboard.cli import main; main()"
    done = subprocess.run([sys.executable, "-c", code, "check", "--kubeconfig", path], capture_output=True, text=True)
    assert "kubernetes.config.kube_config" in done.stdout
    assert not re.search(r"\bdjango\b|kubernetes\.client\.models\.\w", done.stdout)


@pytest.mark.real
def test_check_and_report_notice_a_hub_whose_members_cannot_be_read(hub, lab, make_proxy, tmp_path):
    proxy = make_proxy(hub)
    proxy.answer("GET", "/apis/cluster.karmada.io/v1alpha1", status=503)
    file = lab.kubeconfig(tmp_path / "kubeconfig", [LabContext(hub, server=proxy.url)])
    checked = schedwatch("check", "--kubeconfig", file)
    assert (checked.returncode, "members cannot be read" in checked.stdout) == (1, True)
    [reported] = json.loads(schedwatch("report", "--json", "--kubeconfig", file).stdout)["clusters"]
    assert reported["state"] == "not_ready"


def test_every_add_on_that_a_cluster_serves_is_named_as_detected():
    groups = {"apps", "resource.k8s.io", "kueue.x-k8s.io", "scheduling.koordinator.sh", "cluster.karmada.io"}
    assert judge(groups, (), "me").detected == ["Karmada hub", "Koordinator", "Kueue"]
