import json
import os
import re
import socket
import subprocess
import time
from contextlib import closing
from http.client import HTTPConnection

import pytest
import yaml

from dashboard.demo import manifests as m
from dashboard.demo import plane as planes
from dashboard.demo.api import ApiError
from dashboard.demo.lab import Context
from dashboard.demo.processes import Child, free_port
from scheduling.kube.config.kubeconfig import Catalog
from tests.deploy.manual import ROOT, blocks, run
from tests.deploy.stack import image
from tests.support.product import SCHEDWATCH, environment, schedwatch
from tests.support.programs import program
from tests.support.waiting import eventually

pytestmark = pytest.mark.real

CHART = ROOT / "deploy/helm/schedwatch"
LEAST = ["image=schedwatch:local", "worker.kubeconfigSecrets={kubeconfigs}"]
PUBLIC = "publicUrl=https://schedwatch.example.com"
EVERYTHING = [
    "image=schedwatch:local,imagePullSecrets[0].name=pull,publicUrl=https://Schedwatch.example.com:8443/",
    "ingress.enabled=true,ingress.className=edge,ingress.tlsSecret=tls,ingress.annotations.team=platform",
    "worker.kubeconfigSecrets={east,west.example},worker.serviceAccountName=schedwatch,worker.ownCluster=home",
    "web.env.SCHEDWATCH_PROXY_COUNT=two",
    "networkPolicy.namespaces={edge,monitoring},networkPolicy.cidrs={192.0.2.0/24,2001:db8::/32}",
]


def template(values):
    return [program("helm"), "template", "schedwatch", CHART, "-n", "schedwatch", *(f"--set={each}" for each in values)]


def rendered(values, *options):
    return [document for document in yaml.safe_load_all(run(*template(values), *options)) if document]


def pods(documents):
    templates = (document["spec"]["template"] for document in documents if document["kind"] in ("Deployment", "Job"))
    return {each["spec"]["containers"][0]["name"]: each["spec"] for each in templates}


@pytest.mark.parametrize("values", [LEAST, EVERYTHING], ids=["least", "everything"])
def test_lint(values):
    run(program("helm"), "lint", "--strict", CHART, *(f"--set={each}" for each in values))


@pytest.mark.parametrize(
    ("values", "words"),
    [
        (LEAST[1:], "Set image"),
        (LEAST[:1], "no cluster to watch"),
        ([*LEAST, "ingress.enabled=true"], "needs a publicUrl"),
        ([*LEAST, "worker.ownCluster=home"], "needs worker.serviceAccountName"),
        ([*LEAST, "worker.replica=3"], "replica"),
        ([*LEAST, PUBLIC], "set networkPolicy.namespaces"),
        ([*LEAST, PUBLIC, "networkPolicy=null"], "set networkPolicy.namespaces"),  # As after --reuse-values.
        ([*LEAST, PUBLIC, "networkPolicy.cidrs={192.0.2.1}"], "cidrs"),
    ],
)
def test_values_that_cannot_work_are_refused(values, words):
    refusal = subprocess.run(template(values), capture_output=True, text=True)
    assert refusal.returncode != 0
    assert words in refusal.stderr


def test_only_workers_get_credentials():
    specs = pods(rendered(EVERYTHING))
    assert specs.keys() == {"migrate", "web", "worker", "beat"}
    for secret in ('"secretName"', "ALERT_URLS", "NOTICE_URLS", "serviceAccountName"):
        assert [role for role, spec in specs.items() if secret in json.dumps(spec)] == ["worker"]
    assert [role for role, spec in specs.items() if spec["automountServiceAccountToken"]] == ["worker"]
    assert not any(spec["automountServiceAccountToken"] for spec in pods(rendered(LEAST)).values())


def admitted(values):
    """For each role whose pods a NetworkPolicy selects, the rules that let traffic in."""
    documents, rules = rendered(values), {}
    policies = [each["spec"] for each in documents if each["kind"] == "NetworkPolicy"]
    assert all(policy["policyTypes"] == ["Ingress"] for policy in policies)
    for labels in (
        each["spec"]["template"]["metadata"]["labels"] for each in documents if each["kind"] == "Deployment"
    ):
        for policy in policies:
            if policy["podSelector"]["matchLabels"].items() <= labels.items():
                rules.setdefault(labels["app.kubernetes.io/component"], []).extend(policy.get("ingress", []))
    return rules


def test_only_the_named_peers_reach_a_web_that_believes_forwarded_headers():
    names = {"key": "kubernetes.io/metadata.name", "operator": "In", "values": ["edge", "monitoring"]}
    networks = [{"ipBlock": {"cidr": each}} for each in ("192.0.2.0/24", "2001:db8::/32")]
    port = {"ports": [{"port": 8000}]}
    web = port | {"from": [{"namespaceSelector": {"matchExpressions": [names]}}, *networks]}
    assert admitted(EVERYTHING) == {"web": [web], "worker": [], "beat": []}
    assert admitted(LEAST) == {"web": [port], "worker": [], "beat": []}
    assert admitted([*LEAST, PUBLIC, "networkPolicy.enabled=false"]) == {}


def test_the_migration_comes_first():
    (job,) = (document for document in rendered(LEAST) if document["kind"] == "Job")
    assert job["metadata"]["annotations"]["helm.sh/hook"] == "pre-install,pre-upgrade"


@pytest.mark.parametrize("role", ["worker", "beat"])
@pytest.mark.parametrize("probe", ["startupProbe", "livenessProbe"])
def test_a_probe_passes_only_on_a_fresh_sign_of_life(role, probe, tmp_path):
    (container,) = pods(rendered(LEAST))[role]["containers"]
    command = [word.replace(image()[1]["SCHEDWATCH_DATA_DIR"], ".") for word in container[probe]["exec"]["command"]]

    def passes():
        return subprocess.run(command, cwd=tmp_path, capture_output=True).returncode == 0

    assert not passes()
    (tmp_path / f"{role}.alive").touch()
    assert passes()
    os.utime(tmp_path / f"{role}.alive", (0, time.time() - 90))
    assert not passes()


def test_workers_find_each_mounted_kubeconfig(lab, cluster, tmp_path, monkeypatch):
    documents = rendered(EVERYTHING)
    (worker,) = pods(documents)["worker"]["containers"]
    (own,) = (document["data"]["kubeconfig"] for document in documents if document["kind"] == "ConfigMap")
    for mount in worker["volumeMounts"]:
        folder = tmp_path / mount["mountPath"].lstrip("/")
        folder.mkdir(parents=True)
        if mount["name"].startswith("kubeconfigs"):
            lab.kubeconfig(folder / "config", [Context(cluster, name=folder.name)])
        elif mount["name"] == "own-cluster":
            (folder / "kubeconfig").write_text(own.replace("/var/run/", f"{tmp_path}/"))
    (paths,) = (variable["value"] for variable in worker["env"] if variable["name"] == "KUBECONFIG")
    monkeypatch.setenv("KUBECONFIG", ":".join(f"{tmp_path}{path}" for path in paths.split(":")))
    listing = Catalog().read()
    assert (sorted(listing.contexts), listing.problems) == (["east", "home", "west.example"], [])


def test_web_listens_on_both_ip_families_and_knows_an_ipv4_proxy(tmp_path):
    port = free_port()
    (container,) = pods(rendered(LEAST))["web"]["containers"]
    command = [SCHEDWATCH, *(str(port) if word == "8000" else word for word in container["args"])]
    env = environment(tmp_path, PUBLIC_URL="https://schedwatch.example.com", TRUSTED_PROXIES="127.0.0.1")
    schedwatch("token", "admin", env=env)  # Makes the database.

    def status(host):
        with closing(HTTPConnection(host, port, timeout=60)) as connection:
            connection.request("GET", "/api/v1/clusters/", headers={"X-Forwarded-Proto": "http"})
            return connection.getresponse().status

    with Child(command, log=tmp_path / "log", env=env) as web:
        web.wait_until(lambda: "Serving on" in web.output())
        assert status("127.0.0.1") == 301  # Its header is believed.
        if has_ipv6_loopback():
            assert status("::1") == 401


def has_ipv6_loopback():
    """A container often has IPv6 sockets, but no address."""
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True


@pytest.fixture
def strict_plane(lab, monkeypatch):
    """Other planes do not enforce Pod Security."""
    disabled = [name for name in planes.DISABLED_ADMISSION if name != "PodSecurity"]
    monkeypatch.setattr(planes, "DISABLED_ADMISSION", disabled)
    plane = lab.plane("strict")
    yield plane
    plane.close()


def test_a_real_api_server_admits_all_of_it_as_restricted(lab, strict_plane, tmp_path):
    (tmp_path / "deploy").symlink_to(ROOT / "deploy")
    (tmp_path / "kubeconfigs").mkdir()
    kubeconfig = lab.kubeconfig(tmp_path / "kubeconfigs" / "strict", [strict_plane])
    (tmp_path / "secret.env").write_text("SCHEDWATCH_SECRET_KEY=unused\n")
    path = os.pathsep.join([str(program("helm").parent), str(program("kubectl").parent), os.defpath])
    env = {"PATH": path, "HOME": str(tmp_path), "KUBECONFIG": str(kubeconfig), "IMAGE": "schedwatch:local"}
    # With no kubelet, the migration's Job would never end.
    said = run("sh", "-c", f"exec 2>&1; {blocks('Helm')[0].rstrip()} --no-hooks", cwd=tmp_path, env=env)
    assert "PodSecurity" not in said
    assert "deployment/schedwatch-web -- schedwatch signin-link" in said

    def dry_run(documents):
        command = ["kubectl", "apply", "--server-side", "--force-conflicts", "--dry-run=server", "--validate=strict"]
        options = {"input": yaml.safe_dump_all(documents), "capture_output": True, "text": True, "env": env}
        return subprocess.run([*command, "--warnings-as-errors", "-n", "schedwatch", "-f", "-"], **options)

    for values in (LEAST, [*EVERYTHING, "policy=groups: [],channels={pager}"]):
        documents = rendered(values)
        # The level is enforced only on pods.
        documents += [
            {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": role}, "spec": spec}
            for role, spec in pods(documents).items()
        ]
        answer = dry_run(documents)
        assert (answer.returncode, answer.stderr) == (0, "")
        assert answer.stdout.count("(server dry run)") == len(documents)

    del documents[-1]["spec"]["securityContext"]
    assert 'violates PodSecurity "restricted' in dry_run(documents[-1:]).stderr


def test_the_manuals_argo_cd_hook_is_admitted_as_restricted_and_under_a_quota(strict_plane):
    api = strict_plane.api
    job = yaml.safe_load(re.search(r"```yaml\n(.*?)```", (ROOT / "docs/api.md").read_text(), re.DOTALL)[1])
    api.create(
        m.manifest("v1", "Namespace", "team", metadata={"labels": {"pod-security.kubernetes.io/enforce": "restricted"}})
    )
    hard = {"requests.cpu": "1", "limits.cpu": "1", "requests.memory": "1Gi", "limits.memory": "1Gi"}
    quotas = "/api/v1/namespaces/team/resourcequotas"
    quota = api.request("POST", quotas, {"metadata": {"name": "quota"}, "spec": {"hard": hard}})
    api.request("PUT", f"{quotas}/quota/status", quota | {"status": {"hard": hard, "used": dict.fromkeys(hard, "0")}})

    def create(spec):
        return api.request("POST", "/api/v1/namespaces/team/pods?dryRun=All", {"metadata": {"name": "p"}, "spec": spec})

    def quota_is_in_force():
        containers = [each | {"resources": {}} for each in spec["containers"]]
        try:
            create(spec | {"containers": containers})
        except ApiError as refusal:
            assert "failed quota" in str(refusal)
            return True
        return False

    spec = job["spec"]["template"]["spec"]
    eventually(quota_is_in_force)
    # The image names its user, and a kubelet can check only a number against runAsNonRoot.
    assert create(spec)["spec"]["securityContext"]["runAsUser"] > 0
