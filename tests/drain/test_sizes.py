"""Large questions take shortcuts. None of them may give a yes that a small question would not."""

from collections import Counter
from random import Random

import pytest

from scheduling.simulator.queries import move
from scheduling.simulator.queries.standing import standing
from tests.drain.builders import app, as_if_large, ask, budget, outcome, usage
from tests.drain.test_drain import NODES, YES, webhook
from tests.drain.test_move import moved
from tests.fit.builders import HOST, ZONE, apart, node, pod, spread, term, together

MANY = [node(f"n{number}", cpu="16", zone="3") for number in range(30)]
BULK = app("bulk", "a b " * 350, "1m")
ROOMY = [node(name, cpu="16", pods=1000, zone="1") for name in "ab"]
HANGS = {
    "the replacement must join a pod that has yet to be evicted": (
        [app("web", "a a", **together(term())), budget(max_unavailable=1)],
        (False, "web:1:affinity", "web"),
    ),
    "a pod without a controller may use the budget up first": (
        [app("web", "a n0"), pod("web-copy", "a", "web"), budget(min_available=2)],
        (None, "", "web"),
    ),
    "it is only slow": ([app("web", "a a b b"), budget(max_unavailable=1)], YES),
}


@pytest.mark.parametrize(("objects", "expected"), HANGS.values(), ids=list(HANGS))
def test_a_drain_of_700_pods_can_hang_half_way(objects, expected):
    assert outcome(ask([ROOMY, MANY, BULK, *objects], "a b")) == expected


def test_a_webhook_keeps_a_pod_while_a_large_drain_moves_the_other():
    with as_if_large():
        answer = ask([NODES, app("web", "a a"), budget(max_unavailable=1)], **webhook("web-0", "web-1"))
    assert outcome(answer) == YES


def crowded():
    """The small pods would fit anywhere, but prefer the one node that the large pod may use."""
    on_scarce = {"matchExpressions": [{"key": "scarce", "operator": "Exists"}]}
    preferred = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": on_scarce}]}
    return [
        app("small", "a a a", affinity={"nodeAffinity": preferred}),
        app("large", "a", "3", nodeSelector={"scarce": "yes"}),
    ]


SCARCE = [node("scarce", cpu="8", zone="3", labels={"scarce": "yes"}), app("own", "scarce", "4")]
SOURCE = node("a", cpu="16", pods=1000, zone="1", labels={"scarce": "yes"})


@pytest.mark.parametrize("question", [{}, {"lose": True}, {"surge": 0}], ids=["drain", "loss", "upgrade"])
def test_a_preference_can_fill_a_scarce_node(question):
    objects = [SOURCE, *SCARCE, MANY, *crowded()]
    with as_if_large():
        answer = ask(objects, **question)
    # After an upgrade the new node takes the large pod.
    assert answer.survives is (True if "surge" in question else None)


def test_it_can_on_another_cluster_too(monkeypatch):
    monkeypatch.setattr(move, "MAX_SCORED", 0)
    assert moved(usage(SOURCE, *crowded()), east=usage(*SCARCE, MANY[:6])).survives is None


def test_a_standing_yes_needs_every_doubtful_node_to_pass_with_the_scores():
    """The heaviest node is in doubt as well, and passes."""
    heavy = [node("b", cpu="16", zone="1"), app("near", "b", "15", **together(term(ZONE, "near")))]
    others = [node("c", cpu="16", zone="1"), *MANY[:6]]
    scarce = [SCARCE[0], app("own", "scarce", "4", kind="DaemonSet")]
    by_node, _ = standing(usage(SOURCE, *scarce, *heavy, others, *crowded()))
    assert (by_node.survives, by_node.worst) == (None, "a")


def random_cluster(chance):
    names = [f"n{number}" for number in range(6)]
    objects = [node(name, cpu="16", zone=str(number % 3)) for number, name in enumerate(names)]
    for own in ("app0", "app1", "app2"):
        rules = [apart(term(key, app)) for key in (HOST, ZONE) for app in (own, "app0")]
        rules += [together(term(key, app)) for key in (HOST, ZONE) for app in (own, "app0")]
        rules += [spread(ZONE, **term(ZONE, own)), *[{}] * 4]
        on = " ".join(chance.choices(names, k=chance.randint(2, 4)))
        objects.append(app(own, on, unready=[0] * (chance.random() < 0.1), **chance.choice(rules)))
        objects += [budget(own, max_unavailable=1)] * (chance.random() < 0.7)
    return objects, " ".join(chance.sample(names, chance.randint(1, 3)))


@pytest.mark.slow
def test_with_room_to_spare_no_yes_comes_from_evicting_pods_at_once():
    seen = Counter()
    for seed in range(30):
        objects, nodes = random_cluster(Random(seed))
        small = ask(objects, nodes).survives
        with as_if_large():
            large = ask(objects, nodes).survives
        assert small or not large, seed
        seen[large] += 1
    assert min(seen[True], seen[False]) >= 5
