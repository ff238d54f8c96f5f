"""A small run of what `make differential` does at length."""

import pytest

from tests.differential import cases

pytestmark = pytest.mark.real


def test_what_we_say_will_run_is_what_runs(tmp_path):
    results = cases.run(range(30), tmp_path)

    assert [str(each) for each in results if each.grade == "false yes"] == []
    # The scheduler breaks ties at random, so the same seed can give a cluster whose outcome is a matter of luck.
    assert len(unequal := [str(each) for each in results if each.grade != "equal"]) <= 3, unequal
    assert 8 <= sum(each.case.real["verdict"] for each in results) <= 22

    results[0].case.save(tmp_path)
    assert cases.Case.load(tmp_path / "0.json.gz").replay().grade == results[0].grade
