"""What can be asked through the API and the page."""

import json

import pytest
import yaml
from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import Client

from dashboard.demo import manifests as make
from scheduling.models import Cluster, Member
from scheduling.simulator.queries import ranking
from tests.fit.builders import cluster_usage, cpu, deployment, node
from tests.manifests.charts import chart
from tests.pages.reading import words

MIB = 2**20
WEB = yaml.safe_dump(deployment(namespace="", **cpu("2")))


def ask(api, manifest=WEB, status=200, **options):
    return api.send("POST", "fit/", {"manifest": manifest, **options}, status)


@pytest.mark.slow
def test_the_workers_get_the_workloads_and_not_the_chart(fleet, api):
    answer = ask(api, chart(8_000_000).decode(), namespace="team", on_top=True, clusters=["a"], all=True)

    assert (answer["takes_it"], answer["results"][0]["replicas"]) == (True, 10)
    assert len(fleet.sent[0]) < 40_000
    assert json.loads(fleet.sent[0])["request"]["on_top"] is True


@pytest.mark.slow
def test_sixteen_mebibytes_are_taken_and_no_more(fleet, api, signed_in):
    largest = (WEB + "#\n" * (8 * MIB))[: 16 * MIB]

    assert ask(api, largest)["takes_it"]
    assert "limit of 16 MiB" in ask(api, f"{largest}#", 400)["detail"]
    assert "3 of 3 clusters" in signed_in.post("/fit/", {"text": largest}, headers={"HX-Request": "true"}).text
    page = signed_in.post("/fit/", {"text": "#", "uploads": SimpleUploadedFile("a", largest.encode())})
    assert "limit of 16 MiB" in page.text
    assert "16 MiB for a manifest" in ask(api, "#" * 41 * MIB, 413)["detail"]


@pytest.mark.parametrize("body", [{"junk": [[]] * 2 * MIB}, {"manifest": WEB, "clusters": ["a"] * 2 * MIB}])
def test_nothing_but_the_manifest_may_be_large(fleet, api, body):
    api.send("POST", "fit/", body, 400)
    api.send("PATCH", "policy/", body, 413)


ALL = {
    "one is enough": ({}, True),
    "but not for all": ({"all": True}, False),
    "all that are chosen": ({"all": True, "clusters": ["a"]}, True),
    "one is unknown": ({"all": True, "clusters": ["[ac]"]}, None),
    "a no outweighs it": ({"all": True, "clusters": ["b", "c"]}, False),
    "but not for any": ({"clusters": ["b", "c"]}, None),
}


@pytest.mark.parametrize(("options", "takes_it"), ALL.values(), ids=list(ALL))
def test_any_or_all(fleet, api, options, takes_it):
    fleet.sessions["b"].cluster_usage = lambda: cluster_usage(node("n", cpu="1"))
    fleet.sessions["c"].cluster_usage = lambda: "it does not answer"

    assert ask(api, **options)["takes_it"] is takes_it


def test_only_the_closest_clusters_get_advice(fleet, api, monkeypatch):
    monkeypatch.setattr(ranking, "MAX_ADVISED", 1)
    fleet.sessions["c"].cluster_usage = lambda: cluster_usage(node("n", cpu="8"))

    results = ask(api, yaml.safe_dump(deployment(replicas=5, **cpu("2"))))["results"]

    advised = {each["cluster"]: bool(each["fit"]["workloads"][0]["stopped_by"]["suggestion"]) for each in results}
    assert advised == {"c": True, "a": False, "b": False}


def test_a_bare_hub_need_not_take_it_and_its_taints_are_mentioned(fleet, api):
    a, _, hub = fleet.clusters
    Cluster.objects.filter(pk=hub.pk).update(node_count=0, detected=["karmada"])
    fleet.sessions["c"].cluster_usage = cluster_usage
    taints = [{"key": "pool", "value": "gpu", "effect": "NoSchedule"}]
    Member.objects.create(hub=hub, flavor="karmada", name="a", cluster=a, taints=taints)

    answer = ask(api, all=True)

    assert answer["takes_it"] is True
    assert [each["cluster"] for each in answer["results"]] == ["b", "a", "c"]
    assert "pool=gpu:NoSchedule" in answer["results"][1]["reasons"][0]
    assert ask(api, all=True, clusters=["c"])["takes_it"] is False


@pytest.mark.parametrize(
    "options", [{"namespace": "Team A"}, {"clusters": ["absent-*"]}, {"clusters": []}, {"all": "most"}], ids=str
)
def test_a_bad_option_is_named(fleet, api, options):
    assert api.refused("POST", "fit/", {"manifest": WEB, **options}) == set(options)


def test_the_page_reads_the_text_and_the_files_together(fleet, signed_in):
    file = SimpleUploadedFile("db.yaml", yaml.safe_dump(deployment("db", namespace="")).encode("utf-16"))

    page = words(signed_in.post("/fit/", {"text": WEB, "uploads": [file], "namespace": "team", "clusters": "a, b"}))

    assert "2 of 2 clusters would take it" in page
    assert "Deployment/web in team" in page
    assert "Deployment/db in team" in page


def test_the_page_says_each_caveat_once_and_where_it_applies(fleet, signed_in):
    fleet.sessions["b"].cluster_usage = lambda: cluster_usage(node("n"), limit_ranges=None)
    database = make.manifest("example.com/v1", "Database", "db", spec={"replicas": 3})
    upload = SimpleUploadedFile("a.json", json.dumps([deployment(), database]).encode())

    above, table = signed_in.post("/fit/", {"uploads": upload}).text.split('id="answers"')

    assert (above.count("Database/db"), table.count("Database/db")) == (1, 0)
    rows = {name: row for row in table.split("<tr>") for name in "abc" if f">{name}</a>" in row}
    assert {name: row.count("limitranges could not be read") for name, row in rows.items()} == {"a": 0, "b": 1, "c": 0}


def test_the_page_checks_the_csrf_token(fleet, signed_in):
    strict = Client(enforce_csrf_checks=True)
    strict.cookies = signed_in.cookies

    assert strict.post("/fit/", {"text": WEB}).status_code == 403
    assert fleet.sent == []
