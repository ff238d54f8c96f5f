"""Real processes whose simulations never end: polls and the deploy gate go on, and further questions are refused."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from dashboard.demo import manifests as m
from tests.scale.stack import PATIENCE, STEADY_POLL_SECONDS
from tests.support.product import Api, environment, schedwatch
from tests.support.waiting import eventually

# Takes the deadline out, and places a workload again and again for as long as a file of its name exists.
ENDLESS = """
import django, pathlib
from scheduling.simulator.queries import fit
real_setup, real_fit = django.setup, fit.fit

def setup(*args, **kwargs):
    real_setup(*args, **kwargs)
    from scheduling.tasks import limits
    limits.DEADLINE_SECONDS = 600

def endless(books, request, **options):
    flag = pathlib.Path({folder!r}, request.pod_sets[0].name)
    while flag.exists():
        flag.with_suffix(".running").touch()
        real_fit(books, request, **options)
    return real_fit(books, request, **options)

django.setup, fit.fit = setup, endless
"""


@pytest.fixture(params=["up", "redis"])
def running(request, patch_product, cluster, tmp_path):
    """Its tokens are those of two viewers and an admin."""
    cluster.api.create(m.node("node"))
    patch_product(ENDLESS.format(folder=str(tmp_path)))
    if request.param == "up":
        started = request.getfixturevalue("product")(cluster, policy={"poll_seconds": STEADY_POLL_SECONDS})
        env = started.env
    else:
        started = request.getfixturevalue("make_stack")(cluster, poll_seconds=STEADY_POLL_SECONDS)
        started.start("worker")
        env = environment(tmp_path, **started.settings)
    tokens = {user: schedwatch("token", user, env=env).stdout.strip() for user in ("ana", "ben")}
    started.await_cluster("cluster", PATIENCE, state="ready")
    return Api(started.url, started.tokens | tokens)


def test_a_full_pool_refuses_more_and_holds_up_neither_polls_nor_the_gate(running, tmp_path):
    def ask(user, name="small"):
        manifest = yaml.safe_dump(m.pod(name, requests={"cpu": "1"}))
        return running.call("POST", "fit/", {"manifest": manifest}, role=user)

    def start(user, count):
        for _ in range(count):
            flags.append(flag := tmp_path / f"endless-{len(flags)}")
            flag.touch()
            held.append(pool.submit(ask, user, flag.name))
        eventually(lambda: all(flag.with_suffix(".running").exists() for flag in flags), PATIENCE)

    def refusal(user):
        response = ask(user)
        return response.status_code, response.headers.get("Retry-After")

    flags, held = [], []
    with ThreadPoolExecutor(8) as pool:
        try:
            start("ana", 6)
            assert refusal("ana") == (429, "5")
            assert (answer := ask("ben")).ok, answer.text
            assert answer.json()["results"][0]["takes_it"] is True
            start("ben", 2)
            assert refusal("admin") == (503, "5")
            running.await_polls("cluster", 1)
            assert [each["name"] for each in running.list("clusters", accepting_work="true")] == ["cluster"]
        finally:
            for flag in flags:
                flag.unlink()
    assert [each.result().json()["results"][0]["takes_it"] for each in held] == [True] * 8
    assert ask("ana").status_code == 200
