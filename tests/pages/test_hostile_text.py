import msgspec
import pytest
from django.template.loader import render_to_string
from django.urls import reverse

from dashboard.pages.context import console_of
from dashboard.pages.fit import answers_context
from scheduling.models import Cluster, Policy, Survival, Worker
from scheduling.simulator.queries.fleet_fit import FleetFit
from scheduling.simulator.results import Cause, ClusterFit, Diagnosis, Fit, NearMiss, WorkloadFit
from scheduling.simulator.what_if.results import WhatIf
from tests.pages import seed
from tests.pages.reading import csv_rows
from tests.pages.site import LISTS, addresses

HOSTILE = "\"'><marquee onx=1>{{7*7}}&"


@pytest.mark.slow
def test_text_from_clusters_and_people_stays_text_on_every_page(admin):
    cluster = seed.fleet(text=HOSTILE)
    hold = seed.override(cluster, "untaint", text=HOSTILE)
    Cluster.objects.update(notice=HOSTILE, unread={HOSTILE: HOSTILE}, labels={HOSTILE: HOSTILE}, group="prod")
    Policy(pk=1, stored_groups=[{"name": "prod", "match": {"names": [HOSTILE]}}]).save()
    Worker.objects.create(name="worker", expires_at=hold.expires_at, problems=[HOSTILE])
    urls = addresses(cluster)
    assert admin.get(urls.pop("export_policy"))["Content-Type"].startswith("application/yaml")
    searches = [f"{urls[name]}?q=%22><marquee>&name=%22><marquee>&sort=<marquee>" for name in LISTS]
    for url in (*urls.values(), *searches, f"{urls['cluster']}?group=pool", reverse("cluster", args=[cluster.pk - 1])):
        response = admin.get(url)
        assert "<marquee" not in response.text, url
        assert "\"'>" not in response.text, url
        assert "&lt;marquee" in response.text or url in (urls["change_policy"], urls["elsewhere"]), url


def test_text_in_a_fit_answer_stays_text(rf, db):
    cluster = seed.cluster(HOSTILE)
    miss = NearMiss(node=HOSTILE, obstacles=(HOSTILE,), sentence=HOSTILE)
    stop = Diagnosis(cause=Cause.TAINTS, sentence=HOSTILE, nearest=(miss,))
    counts = {"wanted": 2, "replicas": 1}
    names = {"workload": HOSTILE, "namespace": HOSTILE, "sentence": HOSTILE}
    workload = WorkloadFit(**names, **counts, requests={HOSTILE: 1}, placements={HOSTILE: 1}, stopped_by=stop)
    found = Fit(**counts, fits=None, nodes=(), summary=HOSTILE, reasons=(), workloads=(workload,), notes=(HOSTILE,))
    answer = ClusterFit(cluster=cluster.name, state="ready", accepting_work=True, fit=found, problem=HOSTILE)
    request = rf.get("/")
    html = render_to_string(
        "fit/answers.html", answers_context(request, FleetFit([answer])) | {"console": console_of(request)}
    )
    assert (html.count("<marquee"), html.count("&lt;marquee")) == (0, 9)


def test_text_in_a_what_if_answer_stays_text(viewer, monkeypatch):
    cluster = seed.fleet(text=HOSTILE)
    named, workload = {"namespace": HOSTILE, "name": HOSTILE}, {"namespace": HOSTILE, "workload": HOSTILE, "pods": 1}
    amounts = {key: {HOSTILE: 1} for key in ("allocatable", "before", "after")}
    fields = {
        **dict.fromkeys(("reasons", "notes", "unknown"), (HOSTILE,)),
        "unplaced": [workload | {"cause": "taints", "sentence": HOSTILE, "scale_up": HOSTILE}],
        "blocked_by": [named | {"reason": HOSTILE}],
        "not_recreated": [named],
        "preempts": [named | dict.fromkeys(("workload", "node", "by"), HOSTILE)],
        "new_nodes": [{"count": 1, "like": HOSTILE}],
        "nodes": [amounts | {"name": HOSTILE, "zone": HOSTILE, "selected": True}],
        "moved": [workload | {"cluster": HOSTILE}],
        "volumes": [named | {"workload": HOSTILE}],
    }
    answer = msgspec.convert({"survives": False, "summary": HOSTILE, **fields}, WhatIf)
    monkeypatch.setattr("dashboard.pages.what_if.what_if_nodes", lambda *_: answer)
    standing = {"survives": False, "pinned": fields["unplaced"]} | dict.fromkeys(
        ("summary", "worst", "selector"), HOSTILE
    )
    verdicts = {"node_loss": False, "zone_loss": False, "node_details": standing, "zone_details": standing}
    Survival.objects.create(cluster=cluster, as_of=cluster.observed_at, ready_node_count=1, **verdicts)
    asked = viewer.get("/what-if/", {"cluster": cluster.name, "selector": "a=b"})
    assert asked.context["answer"] is answer
    for response in (asked, viewer.get("/"), viewer.get("/what-if/", {"cluster": HOSTILE, "selector": HOSTILE})):
        assert "<marquee" not in response.text
        assert "\"'>" not in response.text


@pytest.mark.parametrize("formula", ["=1+1", "+1+1", "-1+1", "@SUM(A1)", " =1+1", "\t=1+1", "\r=1+1", "\n=1+1"])
def test_no_cell_is_a_formula(viewer, formula):
    cluster = seed.cluster(formula, "not_ready", judged_reasons=[formula])
    seed.action(cluster, reason=formula)
    (fleet,), (event,) = (csv_rows(viewer.get(url, {"format": "csv"})) for url in ("/", "/history/"))
    assert {fleet["name"], fleet["reasons"], event["cluster"], event["reason"]} == {f"'{formula.strip()}"}
