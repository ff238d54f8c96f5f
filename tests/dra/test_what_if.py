import pytest

from dashboard.demo import devices as d
from tests.dra.builders import cluster_usage, held, machine
from tests.drain.builders import app, ask, budget, outcome
from tests.fit.builders import node

KINDS = ("resource_slices", "resource_claims", "device_classes", "resource_claim_templates")
OWN = [app("train", "a a", **d.claiming("gpu")), held("train-0", "a", 0), held("train-1", "a", 1)]
SHARED = [app("train", "a a", **d.claiming(shared=["s"])), held("s", "a", 0, by=["train-0", "train-1"], own=False)]
STUCK = (False, "train:1:devices", "")

CASES = {
    "another node has the devices": ([*OWN, *machine("b")], {}, (True, "", "")),
    "another node has one too few": ([*OWN, *machine("b", 1)], {}, STUCK),
    "many nodes with room have no devices": ([*OWN, *machine("b", 1), *map(node, "cdefgh")], {}, STUCK),
    "the same after a loss": ([*OWN, *machine("b", 1), *map(node, "cdefgh")], {"lose": True}, STUCK),
    "a new node has the devices of the old": (OWN, {"surge": 1}, (True, "", "")),
    "a shared claim moves with its last pod": ([*SHARED, *machine("b", 1)], {}, (True, "", "")),
    "a budget keeps a shared claim where it is": (
        [*SHARED, *machine("b", 1), budget("train", max_unavailable=1, expected_pods=2)],
        {},
        (False, "train:1:devices", "train"),
    ),
    "pods on a lost node keep their shared claim": (
        [*SHARED, *machine("b", 1)],
        {"lose": True},
        (False, "train:2:devices", ""),
    ),
}


def what_if(objects, **question):
    objects = [*machine("a"), *objects]
    snapshot = cluster_usage(*(each for each in objects if isinstance(each, dict))).snapshot
    others = [each for each in objects if not isinstance(each, dict)]
    return ask(others, **question, **{name: snapshot.named(name) for name in KINDS})


@pytest.mark.parametrize(("objects", "question", "expected"), CASES.values(), ids=list(CASES))
def test_replacements_need_devices(objects, question, expected):
    assert outcome(what_if(objects, **question)) == expected


def test_what_is_not_modelled_gives_null():
    answer = what_if([*OWN, *machine("b"), d.claim_template("gpu", d.claim_spec(d.wanted(adminAccess=True)))])
    assert answer.survives is None
    assert "adminAccess" in " ".join(answer.reasons)
