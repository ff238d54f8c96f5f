"""Questions through the API and the page, to a real pool of simulations."""

import re
from datetime import timedelta
from html import unescape

import pytest
from django.utils import timezone

from dashboard.accounts.models import User
from dashboard.services.fit import simulation
from scheduling.models import Cluster, Worker
from scheduling.tasks import limits, simulations
from scheduling.tasks.app import app, queue_of
from scheduling.tasks.pool import Pool
from tests.api import rows
from tests.fit.builders import HOST, ZONE, cluster_usage, node
from tests.pages.reading import words
from tests.what_if.builders import web_pods

LOSE_X = {"cluster": "a", "lose": f"{ZONE}=x"}


@pytest.fixture(autouse=True)
def _three_pods(fleet):
    """Cluster a runs three pods of 2 cpu in zone x, and has room for two in zone y. So have b and c."""
    objects = node("n1", cpu="6", zone="x"), node("n2", zone="y"), *web_pods("n1", "n1", "n1")
    fleet.sessions["a"].cluster_usage = lambda: cluster_usage(*objects)


def ask(api, **body):
    return api.send("POST", "what-if/", body)


def moved(answer):
    return {each["cluster"]: each["pods"] for each in answer["moved"]}


def test_a_viewer_gets_the_answer(api):
    answer = ask(api, **LOSE_X)
    assert (answer["survives"], answer["displaced"], answer["nodes_to_add"]) == (False, 3, 1)
    assert [(each["pods"], each["cause"]) for each in answer["unplaced"]] == [(1, "resources")]
    assert ask(api, cluster="a", drain=f"{HOST}=n1", surge=1)["survives"] is True
    assert ask(api, cluster="a", drain=f"{HOST}=n1")["survives"] is False


def test_the_maps_show_a_node_that_is_out_of_service_already(fleet, signed_in):
    fleet.sessions["a"].cluster_usage = lambda: cluster_usage(node("n1"), node("n2", ready=False))
    page = signed_in.get("/what-if/", {"cluster": "a", "selector": f"{HOST}=n1"})
    assert page.text.count("n2: out of service") == 2


BAD = {
    "no question": ({}, "move_to", "exactly one"),
    "two questions": ({"drain": "a=b", "lose": "a=b"}, "lose", "exactly one"),
    "an unknown cluster": ({"cluster": "nowhere", "drain": "a=b"}, "cluster", "No cluster is named"),
    "an empty selector": ({"drain": " "}, "drain", "blank"),
    "a broken selector": ({"lose": "zone in (a"}, "lose", "does not parse"),
    "no such node": ({"drain": "pool=none"}, "drain", "pool=none"),
    "a surge on a loss": ({"lose": "a=b", "surge": 1}, "surge", "only to a drain"),
    "a negative surge": ({"drain": "a=b", "surge": -1}, "surge", "greater than or equal to 0"),
    "no such target": ({"move_to": ["b", "z*"]}, "move_to", "No cluster matches 'z*'"),
    "only itself": ({"move_to": ["a"]}, "move_to", "no cluster that could take work"),
}


@pytest.mark.parametrize(("body", "field", "cause"), BAD.values(), ids=list(BAD))
def test_bad_input_is_a_400_that_names_the_cause(api, body, field, cause):
    errors = api.send("POST", "what-if/", {"cluster": "a"} | body, 400)["errors"]
    assert cause in errors[field][0]


@pytest.mark.parametrize("question", [{"drain": f"{HOST}=n2"}, {"move_to": ["*"]}], ids=["drain", "move"])
def test_a_cluster_that_cannot_be_seen_gives_null(fleet, api, question):
    def reason():
        answer = ask(api, cluster="a", **question)
        assert answer["survives"] is None
        return answer["reasons"][0]

    fleet.sessions["a"].cluster_usage = lambda: "the API server has not answered in time"
    assert "has not answered" in reason()
    fleet.sessions["a"].cluster_usage = lambda: 1 / 0
    assert "worker failed" in reason()
    Worker.objects.update(expires_at=timezone.now())
    assert "No worker" in reason()


def test_a_question_that_is_stopped_gives_null(api, monkeypatch):
    monkeypatch.setattr(simulations, "REPLY_SECONDS", 60)
    monkeypatch.setattr(limits, "DEADLINE_SECONDS", 0)
    answer = ask(api, **LOSE_X)
    assert answer["survives"] is None
    assert "time limit" in answer["reasons"][0]


def test_room_in_a_cluster_that_is_not_ready_is_no_yes(api):
    Cluster.objects.filter(name="a").update(judged_state="not_ready", judged_reasons=["The scheduler has stopped."])
    answer = ask(api, cluster="a", drain=f"{HOST}=n1", surge=1)
    assert (answer["survives"], answer["reasons"]) == (None, ["The scheduler has stopped."])


def test_a_second_context_stands_for_its_cluster(fleet, api):
    rows.add_cluster("a again", duplicate_of=fleet.clusters[0])
    assert moved(ask(api, cluster="a again", move_to=["*"])) == {"b": 2, "c": 1}
    assert len(fleet.sent) == 1


def test_a_lost_cluster_is_placed_on_the_clusters_of_several_workers(fleet, api, monkeypatch):
    pools = {}
    for cluster in fleet.clusters:
        Worker.objects.create(name=cluster.name, expires_at=timezone.now() + timedelta(hours=1))
        Cluster.objects.filter(pk=cluster.pk).update(owner=cluster.name)
        pools[queue_of(cluster.name)] = Pool({cluster.pk: fleet.sessions[cluster.name]})
    monkeypatch.setattr(app, "send_task", lambda name, arguments, queue, **_: pools[queue].submit(*arguments))
    answer = ask(api, cluster="a", move_to=["b", "c"])
    assert (answer["survives"], moved(answer)) == (True, {"b": 2, "c": 1})
    Worker.objects.filter(name="b").delete()
    answer = ask(api, cluster="a", move_to=["b", "c"])
    assert (answer["survives"], moved(answer)) == (None, {"c": 2})


def test_a_cluster_that_takes_no_work_gets_none(api):
    Cluster.objects.filter(name="b").update(taint_due_since=timezone.now())
    answer = ask(api, cluster="a", move_to=["*"])
    assert (answer["survives"], moved(answer)) == (False, {"c": 2})


def test_the_answer_names_a_taint_that_may_keep_the_work_away(fleet, api):
    rows.add_member(rows.add_cluster("hub"), fleet.clusters[1], taints=[{"key": "gpu", "effect": "NoSchedule"}])
    assert (
        "Its hub places only work that tolerates gpu:NoSchedule on b."
        in ask(api, cluster="a", move_to=["b", "c"])["notes"]
    )


def test_it_shares_the_limits_of_fit(fleet, api, signed_in, monkeypatch):
    def statuses():
        page = signed_in.get("/what-if/", {"cluster": "a", "selector": f"{ZONE}=x"})
        return [(each.status_code, each["Retry-After"]) for each in (api.ask("POST", "what-if/", LOSE_X), page)]

    monkeypatch.setattr(limits, "MAX_PER_USER", 1)
    with simulation("viewer"):
        assert statuses() == [(429, "5")] * 2
    assert fleet.sent == []
    fleet.pool._slots.acquire("viewer")
    assert statuses() == [(429, "5")] * 2


def test_the_page_draws_the_nodes_and_then_gives_the_verdict(api, signed_in):
    response = signed_in.get("/what-if/", {"cluster": "a", "action": "lose", "selector": f"{ZONE}=x"})
    assert re.findall(r'<i class="[^"]*" title="([^"]*)"', response.text) == [
        *("n1: 100% of cpu, chosen", "n2: 0% of pods"),
        *("n1: out of service", "n2: 100% of cpu, takes 2 pods"),
    ]
    parts = ("This is a simulation", "Before", "After", ask(api, **LOSE_X)["summary"], "Pods with nowhere to go")
    places = [words(response).index(part) for part in parts]
    assert places == sorted(places)


def test_the_page_draws_five_thousand_nodes(fleet, signed_in):
    nodes = [node(f"n{number}", zone="xyz"[number % 3]) for number in range(5000)]
    fleet.sessions["a"].cluster_usage = lambda: cluster_usage(*nodes, *web_pods("n0", "n3"))
    response = signed_in.get("/what-if/", {"cluster": "a", "action": "lose", "selector": f"{ZONE}=x"})
    assert response.context["answer"].survives
    assert (response.text.count('title="n'), response.text.count("out of service")) == (10_000, 1667)
    assert len(response.content) < 700_000


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("cluster=a&selector=", "it is empty"),
        ("cluster=a&selector=pool%3Dnone", "pool=none"),
        ("cluster=nowhere&selector=a", "No cluster is named nowhere"),
        ("cluster=a%00&selector=a", "No cluster is named"),
        ("cluster=a&selector=a&acton=lose", "unknown or repeated: acton"),
        ("cluster=a&selector=a&action=upgrade&surge=", "Surge: Give a number"),
        ("cluster=a&action=move&move_to=", "no cluster that could take work"),
    ],
)
def test_the_page_names_what_is_wrong_with_a_question(signed_in, query, cause):
    response = signed_in.get(f"/what-if/?{query}")
    assert response.status_code == 400
    assert cause in words(response)


def follow(client, url, text):
    return client.get(unescape(re.search(rf'href="([^"]*)"[^>]*>{re.escape(text)}<', client.get(url).text)[1]))


def test_a_node_is_selected_by_its_label_and_a_zone_from_the_heat_map(fleet, signed_in):
    cluster = fleet.clusters[0]
    row = cluster.nodes.create(name="n1.internal", hostname="n1", zone="x")
    assert follow(signed_in, f"/nodes/{row.pk}/", "What if it is drained?").context["answer"].displaced == 3
    assert follow(signed_in, f"/clusters/{cluster.pk}/", "What if?").context["answer"].displaced == 3
    cluster.nodes.update(pool="web")
    cluster.pools.create(name="web", selector=f"{HOST}=n2")
    assert follow(signed_in, f"/clusters/{cluster.pk}/?group=pool", "What if?").context["answer"].displaced == 0


def test_the_dialog_that_holds_a_taint_on_asks_about_the_hubs_other_members(fleet, signed_in):
    User.objects.update(role="operator")

    def taken_by():
        dialog = f"/clusters/{fleet.clusters[0].pk}/override/taint/"
        return {
            each.cluster for each in follow(signed_in, dialog, "Can the others take its work?").context["answer"].moved
        }

    assert taken_by() == {"b", "c"}
    hub = rows.add_cluster("hub")
    for cluster in fleet.clusters[::2]:
        rows.add_member(hub, cluster)
    assert taken_by() == {"c"}
