"""A verdict must hold in whatever order the controllers create their pods, and however the scheduler breaks ties."""

import random
from unittest import mock

import pytest

from dashboard.demo import manifests as make
from scheduling.simulator.rollout import sampling
from scheduling.simulator.rollout.certainty import swaps_equal_pods
from scheduling.simulator.rollout.outcome import Outcome
from scheduling.simulator.rollout.plan import make_plans
from scheduling.simulator.rollout.question import Question
from scheduling.simulator.rollout.trial import Trial
from tests.fit.builders import HOST, ask, cpu, daemon_set, deployment, node, pod, spread, term, together, workloads
from tests.fit.deployed import apply_over, cluster_with, deployed, quota, rolling, workload
from tests.fit.rollout_cases import SMALL, bump
from tests.fit.test_volumes import CLOUD

TWO = [node("a"), node("b")]
ORDERS = {
    "room in any order": (TWO, [deployment("x", 2, **cpu("1")), deployment("y", **cpu("2"))], True),
    "too little in any order": (TWO, [deployment("x", 2, **cpu("3")), deployment("y", **cpu("2"))], False),
    "small pods first spoil both nodes": (TWO, [deployment("y", **cpu("4")), deployment("x", 2, **cpu("1"))], None),
    "a tie may take the other's only node": (
        TWO,
        [deployment("y", nodeSelector={HOST: "b"}, **cpu("3")), deployment("x", **cpu("3"))],
        None,
    ),
    "scoring keeps it off that node": (
        [node("a", cpu="16"), node("b")],
        [deployment("y", nodeSelector={HOST: "b"}, **cpu("3")), deployment("x", **cpu("3"))],
        True,
    ),
    "a DaemonSet's pod may come too late": (
        [node("a", cpu="8", memory="1Gi"), node("b", memory="64Gi")],
        [daemon_set(**cpu("2")), deployment("x", requests={"cpu": "3", "memory": "900Mi"})],
        None,
    ),
    "where the first replica lands decides": (
        [node("a"), node("b", pods=1)],
        [deployment(replicas=2, **together(term(HOST)))],
        None,
    ),
}


@pytest.mark.parametrize(("nodes", "manifests", "fits"), ORDERS.values(), ids=list(ORDERS))
def test_the_verdict_over_orders_and_ties(nodes, manifests, fits):
    answer = ask(nodes, *manifests)

    assert answer.fits is fits
    assert fits is not None or answer.reasons[-1].startswith("It depends on")


def test_which_old_pod_goes_first_may_decide():
    before, after = bump(replicas=2, spec=rolling(0, 1), changes=cpu("2"), **cpu("3"))

    answer = apply_over([node("a"), node("b", cordoned=True)], deployed(before, "ab"), after)

    assert answer.fits is None


def test_a_cron_job_gets_the_room_that_the_others_leave():
    spec = {"schedule": "0 3 * * *", "jobTemplate": {"spec": workload("Job", 4, **cpu("1"))["spec"]}}

    answer = ask([node("a")], make.manifest("batch/v1", "CronJob", "nightly", spec=spec), deployment(**cpu("3")))

    assert [each.replicas for each in answer.workloads] == [1, 1]


def test_a_cron_job_does_not_race_the_others():
    spec = {"schedule": "0 3 * * *", "jobTemplate": {"spec": workload("Job", 2, **cpu("1"))["spec"]}}

    assert ask(TWO, make.manifest("batch/v1", "CronJob", "nightly", spec=spec), deployment(**cpu("4"))).fits is True


def test_a_no_has_the_count_of_the_usual_order():
    """The StatefulSet makes its next pod sooner than the Deployment, though it is later in the file."""
    before, after = bump(replicas=1, spec={"strategy": {"type": "Recreate"}}, changes=cpu("3"), **SMALL)
    store = deployment("store", 4, kind="StatefulSet", **SMALL)

    answer = apply_over([node("a")], deployed(before, "a"), after, store)

    assert (answer.fits, [each.replicas for each in answer.workloads]) == (False, [0, 4])
    assert "we saw from 2 to 4 of them run" in answer.notes[-1]


def test_a_pod_that_waits_for_its_ephemeral_claim_is_overtaken():
    volume = {"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": make.claim("scratch")["spec"]}}}

    answer = ask([node("a"), CLOUD], deployment("x", volumes=[volume], **cpu("4")), deployment("y", 2, **cpu("2")))

    assert [each.replicas for each in answer.workloads] == [0, 2]


@pytest.mark.parametrize(("other", "fits"), [(make.pod("once"), None), (deployment("retried"), True)])
def test_nothing_tries_again_to_create_a_bare_pod_that_a_surge_leaves_no_quota_for(other, fits):
    before, after = bump(spec=rolling(1, 1), **SMALL)
    limit = quota(pods="4") | {"status": {"hard": {"pods": "4"}, "used": {"pods": "3"}}}

    assert apply_over(TWO, [*deployed(before, "aab"), limit], after, other).fits is fits


def test_a_pod_that_has_had_no_answer_yet_goes_first():
    assert ask([node("a"), pod("p", fields={"refusal": None}, **cpu("3"))], deployment(**cpu("3"))).fits is False


def test_victims_are_listed():
    answer = ask([node("a"), pod("filler", "a", priority=-1, **cpu("4"))], deployment(**cpu("1")))

    assert (answer.fits, answer.summary) == (True, "It fits. That takes preempting 1 pod.")
    assert [(each.name, each.node, each.by) for each in answer.preempts] == [("filler", "a", "Deployment/web")]


def test_the_usual_deploy_takes_one_trial():
    before, after = bump(**SMALL)
    nodes = [node(name) for name in "abcdef"]

    with mock.patch.object(sampling, "Outcome", wraps=sampling.Outcome) as trials:
        assert apply_over(nodes, deployed(before, "abc"), after, deployment("api", 2)).fits is True

    assert trials.call_count == 1


@pytest.mark.parametrize(("in_last_zone", "one_trial"), [(3, True), (2, False)])
def test_so_does_one_with_spread_if_any_zone_could_take_all_new_pods(in_last_zone, one_trial):
    before, after = bump(**SMALL, **spread())
    nodes = [
        node(f"{zone}{number}", zone=zone) for zone, size in (("a", 3), ("b", in_last_zone)) for number in range(size)
    ]

    with mock.patch.object(sampling, "Outcome", wraps=sampling.Outcome) as trials:
        assert apply_over(nodes, deployed(before, ["a0", "a1", "b0"]), after).fits is True

    assert (trials.call_count == 1) is one_trial


def random_update(rng):
    """Of a Deployment on small nodes. Some of these clusters leave the outcome to chance."""
    on = rng.choices(["a", "b", "c", ""], [8, 8, 8, 1], k=rng.randint(1, 6))
    sizes = {name: on.count(name) + rng.choices([0, 0.5, 1, 2, -0.5], [9, 2, 2, 1, 1])[0] for name in "abc"}
    nodes = [node(name, cpu=str(max(0.5, size)), cordoned=rng.random() < 0.08) for name, size in sizes.items()]
    surge, unavailable = rng.choice([(1, 0), (0, 1), (1, 1), (3, 0), (2, 2), ("25%", "25%")])
    before = workload(replicas=len(on), **cpu(rng.choice(["1", "1", "1", "500m", "2"])))
    replicas = max(1, len(on) + rng.choice([0, 0, -1, 1, 3]))
    after = workload(replicas=replicas, image="app:2", spec=rolling(surge, unavailable), **cpu("1"))
    question = Question.of(cluster_with(nodes, deployed(before, on)), workloads(after))
    return question.state, make_plans(question.state, question.pod_sets, question.running)


def test_equal_pods_swap_to_one_outcome_in_any_order():
    verdicts = []
    for state, plans in (random_update(random.Random(seed)) for seed in range(150)):
        if swaps_equal_pods(state, plans[0]):
            trials = (Trial(state, seed, usual=seed > 7) for seed in range(10))
            (count,) = {Outcome(trial, plans, [0]).replicas for trial in trials}
            verdicts.append(count == plans[0].pod_set.replicas)
    assert min(verdicts.count(True), verdicts.count(False)) >= 3
