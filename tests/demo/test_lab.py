import json
import ssl

import pytest
import urllib3

from dashboard.demo import crds
from dashboard.demo import manifests as m
from dashboard.demo.api import Api, ApiError
from dashboard.demo.plane import LIMITED, PRODUCT
from tests.support.fill import fill
from tests.support.lab import Lab
from tests.support.planes import clean_plane
from tests.support.waiting import eventually

pytestmark = pytest.mark.real


def client(plane, user):
    return Api(plane.url, plane.tokens[user], plane.authority)


def test_audit_log_has_each_users_requests_and_not_the_admins(cluster):
    pod = cluster.api.create(m.pod("web"))
    client(cluster, PRODUCT).delete("/api/v1/namespaces/default/pods/web")
    with pytest.raises(ApiError):
        client(cluster, LIMITED).get("/api/v1/nodes")

    [write] = cluster.writes(user=None)
    assert (write.user, write.verb, write.path, write.code) == (PRODUCT, "delete", cluster.api.path(pod), 200)
    assert write.body["gracePeriodSeconds"] == 0
    assert [(request.verb, request.code) for request in cluster.requests(LIMITED)] == [("list", 403)]


def test_a_cleaned_plane_keeps_nothing(lab, cluster):
    held = m.pod("held", namespace="shop", node="n1", claims=["data"])
    held["metadata"]["finalizers"] = ["example.com/hold"]
    manifests = [m.namespace("shop"), m.node("n1"), held, m.claim("data"), m.volume("disk", claim="data")]
    manifests += [m.statefulset("db"), m.reservation("batch", node="n1"), m.lease()]
    made = [client(cluster, PRODUCT).create(manifest) for manifest in manifests]
    cluster.install_crds(crds.KARMADA)
    cluster.stop()

    clean_plane(lab, cluster.name, crds.RESERVATIONS)

    assert [each["kind"] for each in [*made, crds.KARMADA] if cluster.api.find(each)] == []
    assert cluster.requests() == []


def test_scheduler_and_controllers_run(cluster):
    cluster.api.create(m.node("n1"))
    cluster.api.create(m.statefulset("db", templates=[], requests={"cpu": "250m"}))
    cluster.start_scheduler(leader_elect=True)
    cluster.start_controllers()

    eventually(lambda: 'node="n1",pod="db-0"' in cluster.scheduler_metrics())
    assert cluster.api.get(m.lease())["spec"]["holderIdentity"]


@pytest.mark.parametrize("flavor", ["clusternet", "karmada", "ocm"])
def test_members_are_stored_with_their_status_and_server(hub, flavor):
    stored = hub.api.create(m.member(flavor, "east", ready="Unknown", server="https://east.example"))

    assert stored["status"]["conditions"][0]["status"] == "Unknown"
    del stored["metadata"]
    assert "https://east.example" in str(stored)


def test_certificates_and_service_account_tokens_sign_in(lab, cluster):
    pair = lab.authority.issue("operator")
    tls = ssl.create_default_context(cafile=cluster.authority)
    tls.load_cert_chain(pair.certificate, pair.key)
    urllib3.PoolManager(ssl_context=tls).request("GET", f"{cluster.url}/version")
    account = cluster.api.create(m.manifest("v1", "ServiceAccount", "reader"))
    token = cluster.api.request("POST", f"{cluster.api.path(account)}/token", {"spec": {}})["status"]["token"]
    Api(cluster.url, token, cluster.authority).get("/version")

    assert [request.user for request in cluster.requests(None)] == ["operator", "system:serviceaccount:default:reader"]


def test_files_are_the_owners_alone(tmp_path):
    with Lab(tmp_path / "lab") as lab:  # Other tests put files of their own into the shared one.
        plane = lab.plane("cluster")
        plane.start_scheduler()
        plane.start_controllers("statefulset")
        files = [lab.folder, lab.kubeconfig(tmp_path / "kubeconfig", [plane]), *lab.folder.rglob("*")]

        assert [path for path in files if path.stat().st_mode & 0o077] == []


def test_fill_makes_production_sized_pods(cluster):
    fill(cluster, nodes=5, pods=200)

    pods = cluster.api.items("/api/v1/pods")
    assert (len(cluster.api.items("/api/v1/nodes")), len(pods)) == (5, 200)
    assert 4500 < len(json.dumps(pods, separators=(",", ":"))) / len(pods) < 6000
