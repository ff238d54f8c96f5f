"""A small run of what `make drains` does at length."""

import pytest

from tests.differential.what_if import cases

pytestmark = pytest.mark.real


def test_what_we_say_survives_is_what_survives(tmp_path):
    results = cases.run(range(12), tmp_path)

    assert [str(each) for each in results if each.grade in ("false yes", "other pods")] == []
    # The scheduler breaks ties at random, so the same seed can give a cluster whose outcome is a matter of luck.
    assert len(unequal := [str(each) for each in results if each.grade != "equal"]) <= 2, unequal
    assert {each.action for each in results} == {"drain", "loss", "upgrade"}
    assert {each.case.real["verdict"] for each in results} == {True, False}
    assert any(each.case.real["blocked_by"] for each in results)

    results[0].case.save(tmp_path)
    assert cases.Case.load(tmp_path / "0.json.gz").replay().grade == results[0].grade
