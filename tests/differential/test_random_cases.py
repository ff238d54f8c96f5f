"""A small run of what `make differential` does at length."""

import pytest

from tests.differential import cases

pytestmark = pytest.mark.real

# Ties give a seed another cluster each time. These have room to spare, or one workload whose count no order changes.
SEEDS = (10, 11, 14, 23, 24, 30, 32, 37, 40, 44, 47, 49, 52, 55, 64, 78, 79, 81, 85, 88, 90, 91, 95)


def test_what_we_say_will_run_is_what_runs(tmp_path):
    results = cases.run(SEEDS, tmp_path)

    assert [str(each) for each in results if each.grade == "false yes"] == []
    assert len(unequal := [str(each) for each in results if each.grade != "equal"]) <= 1, unequal
    assert 8 <= sum(each.case.real["verdict"] for each in results) <= 18

    results[0].case.save(tmp_path)
    assert cases.Case.load(tmp_path / f"{SEEDS[0]}.json.gz").replay().grade == results[0].grade
