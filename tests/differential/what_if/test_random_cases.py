"""A small run of what `make drains` does at length."""

import pytest

from scheduling.simulator.what_if.verdict import ORDER, READINESS
from tests.differential.what_if import cases
from tests.differential.what_if.clusters import DisruptedCluster, FixedCluster

pytestmark = pytest.mark.real

ONE_AT_A_TIME = {"maxUnavailable": 1}
# Each with what really happens, and whether its budget blocks.
FIXED = [
    (FixedCluster(101, 1, {"maxUnavailable": 0}), False, True),
    (FixedCluster(102, 2, ONE_AT_A_TIME), False, True),  # Half way through.
    (FixedCluster(103, 1, ONE_AT_A_TIME, lose=True), False, False),
    (FixedCluster(104, 1, ONE_AT_A_TIME, surge=1), True, False),
]
SEEDS = range(8)


def is_left_to_chance(result):
    """The scheduler breaks ties at random, so one seed gives many clusters, and we may rightly be unable to tell."""
    return result.grade == "null" and {ORDER, READINESS}.issuperset(result.answer.reasons)


def test_what_we_say_survives_is_what_survives(tmp_path):
    results = cases.run_clusters([*(each for each, *_ in FIXED), *map(DisruptedCluster, SEEDS)], tmp_path)

    fixed = [
        (each.grade, each.case.real["verdict"], bool(each.case.real["blocked_by"])) for each in results[: len(FIXED)]
    ]
    assert fixed == [("equal", survives, blocked) for _, survives, blocked in FIXED]
    assert [str(each) for each in results if each.grade != "equal" and not is_left_to_chance(each)] == []

    results[0].case.save(tmp_path)
    assert cases.Case.load(tmp_path / "101.json.gz").replay().grade == "equal"
