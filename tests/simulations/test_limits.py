"""What the API and the pages say at each limit."""

import time
from contextlib import ExitStack
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
import yaml
from django.core.cache import cache
from django.utils import timezone

from dashboard.pages import fit as fit_page
from dashboard.services import fit as fit_service
from dashboard.services.fit import simulation
from scheduling.models import PendingGroup
from scheduling.tasks import limits, simulations
from scheduling.tasks.app import app
from scheduling.tasks.dispatch import POLL, send
from tests.api import rows
from tests.fit.builders import cluster_usage, deployment, node

SMALL = {"cpu": "1", "replicas": 1}


@pytest.fixture
def occupy():
    with ExitStack() as stack:
        yield lambda users: [stack.enter_context(simulation(user)) for user in users]


def ask(api, body=SMALL):
    return {each["cluster"]: each for each in api.send("POST", "fit/", body)["results"]}


def verdicts(answers):
    return {name: each["takes_it"] for name, each in answers.items()}


def test_a_worker_gets_one_message_for_all_of_its_clusters(fleet, api):
    assert verdicts(ask(api)) == {"a": True, "b": True, "c": True}
    assert len(fleet.sent) == 1


@pytest.mark.parametrize(("cpu", "verdict"), [("1", True), ("100", False)])
def test_a_stopped_simulation_is_neither_a_yes_nor_a_no(fleet, api, monkeypatch, cpu, verdict):
    def time_runs_out():
        later = SimpleNamespace(monotonic=lambda: time.monotonic() + 3600, sleep=time.sleep)
        monkeypatch.setattr(limits, "time", later)
        return cluster_usage(node("n"))

    fleet.sessions["b"].cluster_usage = time_runs_out
    answers = ask(api, {"cpu": cpu})
    assert verdicts(answers) == {"a": verdict, "b": None, "c": None}
    for name in "bc":
        assert answers[name]["fit"] is None
        assert "stopped at its time limit" in answers[name]["reasons"][0]


def test_answers_past_the_size_limit_are_left_out_and_say_so(fleet, api, monkeypatch):
    monkeypatch.setattr(simulations, "MAX_ANSWER_BYTES", 600)
    answers = ask(api)
    assert verdicts(answers) == {"a": True, "b": None, "c": None}
    assert "Ask about fewer workloads" in answers["c"]["reasons"][0]


def test_a_channel_that_a_failover_has_closed_leaves_no_answer(fleet, monkeypatch):
    monkeypatch.setattr(app, "send_task", lambda *args, **options: None.client)

    answer = simulations.ask_owner(fleet.clusters[0], {}, "someone", time.monotonic() + 5)

    assert answer == "Its worker cannot be asked: Redis does not answer."
    assert send(POLL, "worker", 1) is False


@pytest.mark.parametrize("fault", [RecursionError(), AttributeError("ours", name="x", obj=1)])
def test_a_fault_of_our_own_is_not_blamed_on_redis(monkeypatch, fault):
    monkeypatch.setattr(app, "send_task", Mock(side_effect=fault))

    with pytest.raises(type(fault)):
        send(POLL, "worker", 1)


def test_a_failure_in_one_cluster_leaves_the_others_their_answers(fleet, api):
    fleet.sessions["b"].cluster_usage = lambda: 1 / 0
    assert verdicts(ask(api)) == {"a": True, "b": None, "c": True}


@pytest.mark.parametrize("padding", [0, 200_000])
def test_a_manifest_that_is_not_read_in_time_is_a_503(fleet, api, monkeypatch, padding):
    body = {"manifest": yaml.safe_dump(deployment()) + "#" * padding}
    with monkeypatch.context() as patch:
        patch.setattr(limits, "DEADLINE_SECONDS", 0)
        response = api.ask("POST", "fit/", body)
    assert (response.status_code, response["Retry-After"], fleet.sent) == (503, "5", [])
    assert ask(api, body)["a"]["takes_it"]


def test_a_large_manifest_does_not_wait_long_for_its_turn(fleet, api, monkeypatch):
    monkeypatch.setattr(limits, "PATIENCE_SECONDS", 0.01)
    monkeypatch.setattr(limits, "DEADLINE_SECONDS", 3600)
    body = {"manifest": yaml.safe_dump(deployment()) + "#" * 200_000}
    with fit_service._reading_large:
        assert "other large manifests" in api.send("POST", "fit/", body, 503)["detail"]
        assert ask(api)["a"]["takes_it"]
    assert ask(api, body)["a"]["takes_it"]


def test_slots_come_back_after_answers_and_after_errors(fleet, api):
    for _ in range(limits.MAX_SIMULATIONS + 1):
        assert api.refused("POST", "fit/", {"manifest": "kind: [Pod"}) == {"manifest"}
        assert ask(api)["a"]["takes_it"]


FULL = {
    "the user's limit": (["viewer"] * 6, 429, "You have 6 simulations running"),
    "everybody's limit": (["ana"] * 4 + ["ben"] * 4, 503, "Schedwatch is running 8 simulations"),
}


@pytest.mark.parametrize(("users", "status", "message"), FULL.values(), ids=list(FULL))
@pytest.mark.slow
def test_every_way_in_is_refused_at_a_limit(fleet, api, signed_in, occupy, users, status, message):
    rows.fill(*fleet.clusters[:2])
    group = PendingGroup.objects.first().pk
    occupy(users[1:])
    assert ask(api)["c"]["takes_it"]
    occupy(users[:1])
    for response in (
        api.ask("POST", "fit/", SMALL),
        api.ask("GET", f"pending/{group}/elsewhere/"),
        signed_in.post("/fit/", SMALL),
        signed_in.get(f"/pending/{group}/elsewhere/"),
    ):
        assert (response.status_code, response["Retry-After"]) == (status, "5")
        assert message in response.text
    swapped = signed_in.post("/fit/", {"text": "kind: MyOwnText"}, headers={"HX-Request": "true"})
    assert swapped.status_code == 200
    assert message in swapped.text
    assert len(fleet.sent) == 1


@pytest.mark.parametrize(("users", "status", "message"), FULL.values(), ids=list(FULL))
def test_a_worker_also_counts_what_other_web_processes_asked(fleet, api, users, status, message):
    for user in users:
        fleet.pool._slots.acquire(user)
    assert message in api.send("POST", "fit/", SMALL, status)["detail"]


def test_the_page_gives_every_verdict_but_bounds_the_details(fleet, signed_in, monkeypatch):
    monkeypatch.setattr(fit_page, "MAX_DETAILED", 4)
    page = signed_in.post("/fit/", {"text": yaml.safe_dump_all([deployment("web"), deployment("db")])}).text
    assert "3 of 3 clusters would take it" in page
    assert page.count("<summary>Details") == 2
    assert page.count("only the best 2 clusters") == 1


@pytest.mark.parametrize("users", [users for users, _, _ in FULL.values()], ids=list(FULL))
@pytest.mark.slow
def test_refusals_use_up_neither_the_address_nor_the_log(fleet, api, occupy, settings, time_machine, caplog, users):
    time_machine.move_to(timezone.now(), tick=False)
    cache.clear()
    settings.REQUESTS_PER_10_SECONDS = 2
    occupy(users)
    for _ in range(4):
        assert "simulations" in api.ask("POST", "fit/", SMALL).text
    assert [api.ask("GET", "clusters/").status_code for _ in range(3)] == [200, 200, 429]
    assert [record for record in caplog.records if record.levelname == "ERROR"] == []
