"""What a namespace has left, from the real quota controller to the page, the API and the CSV."""

import pytest
from django.urls import reverse

from dashboard.accounts.models import User
from dashboard.demo import manifests as m
from scheduling.kinds.resource_quota import RESOURCE_QUOTAS
from scheduling.models import NamespaceUsage
from scheduling.rules.quota_left import limits_of, tightest
from tests.admission.builders import quota
from tests.api.client import Api, token_for
from tests.pages.reading import csv_rows, words
from tests.rules.builders import read, stored

GI = 2**30
LEFT = {
    "the tighter of two": (
        [quota({"cpu": "4"}, {"cpu": "1"}), quota({"requests.cpu": "9"}, {"requests.cpu": "7"})],
        2000,
    ),
    "lowered below its use": ([quota({"cpu": "1"}, {"cpu": "3"})], 0),
    "a fraction": ([quota({"cpu": "1"}, {"cpu": "1m"})], 999),
    "not counted yet": ([quota({"cpu": "1"})], None),
    "a scope is for some pods": ([quota({"cpu": "1"}, {}, scopes=["Terminating"])], None),
    "limits are not requests": ([quota({"limits.cpu": "1"}, {})], None),
}


@pytest.mark.parametrize(("quotas", "left"), LEFT.values(), ids=list(LEFT))
def test_the_cpu_that_is_left(quotas, left):
    limit = tightest(limits_of(read(RESOURCE_QUOTAS, stored(each)) for each in quotas), "cpu")

    assert (limit and limit.left) == left


@pytest.mark.real
def test_it_is_shown_beside_the_requests(rig, other_cluster, client):
    api = other_cluster.api
    api.create(m.node("n", gpus=8))
    api.create(m.pod("bound", node="n", requests={"cpu": "1", m.GPU: "3"}))
    api.create(m.pod("waiting", requests={"cpu": "500m"}))
    team = api.create(quota({"requests.cpu": "4", f"requests.{m.GPU}": "4", "services.loadbalancers": "0"}))
    api.create(quota({"memory": "2Gi"}) | {"metadata": {"name": "idle", "namespace": "kube-public"}})
    other_cluster.start_controllers("resourcequota")
    worker = rig(other_cluster)

    def percents():
        return dict(NamespaceUsage.objects.values_list("name", "quota_percent"))

    worker.poll_until(lambda: percents() == {"default": 75, "kube-public": 0})

    rows = {row["name"]: row for row in Api(token_for("viewer")).rows("namespaces/")}
    cpu = {"quota": "team", "resource": "requests.cpu", "scoped": False, "hard": 4000, "used": 1500, "left": 2500}
    assert (rows["default"]["cpu"], rows["default"]["quotas"][1]) == (1000, cpu)
    assert (rows["kube-public"]["pods"], rows["kube-public"]["quotas"][0]["left"]) == (0, 2 * GI)
    client.force_login(User.objects.create_user("ops", role="viewer"), "django.contrib.auth.backends.ModelBackend")
    page = words(client.get(reverse("namespaces")))
    assert all(
        text in page for text in ("2.5 of 4 left", "1 of 4 left", "2 Gi of 2 Gi left", f"75% of requests.{m.GPU}")
    )
    row = csv_rows(client.get(reverse("namespaces"), {"format": "csv"}))[0]
    assert [row[f"quota_left_{name}"] for name in ("cpu_millicores", "gpus", "memory_bytes")] == ["2500", "1", ""]

    api.delete(team)
    worker.poll_until(lambda: NamespaceUsage.objects.get(name="default").quotas == [])
