"""What pipelines and the taint cap make of a member that is down."""

import pytest

from dashboard.services.overrides import end_override
from scheduling.alerts import evaluate_alerts
from scheduling.installed import HUB_TYPES
from scheduling.kinds.member import TAINT_KEY
from scheduling.models import Action, Alert, Member
from tests.gate.test_tainting import Fleet, hold
from tests.support.rig import set_policy, status

pytestmark = [pytest.mark.real, pytest.mark.both_databases]


@pytest.fixture
def fleet(request, rig, hub, cluster, make_proxy):
    return Fleet(rig, hub, cluster, make_proxy, getattr(request, "param", "karmada"))


@pytest.mark.parametrize("fleet", HUB_TYPES, indirect=True)
def test_a_member_that_its_hub_has_closed_uses_up_none_of_the_cap(fleet):
    fleet.set_taints(HUB_TYPES[fleet.flavor].health_taints[0], name="b")
    fleet.hub_says(False, "b")
    fleet.await_taint(name="b")
    fleet.nodes_ready(False)
    fleet.assert_nothing_more_is_sent([("b", 200), ("east", 200)])


def test_a_hub_that_loses_every_member_does_not_get_them_back_fenced_off(fleet):
    """Only the hub's word speaks against them. We still cannot see `east` afterwards, so its taint would stay."""
    names = ("b", "c", "east")
    set_policy(untaint_after_seconds=3600)
    fleet.go_blind()
    for name in names:
        fleet.set_taints("cluster.karmada.io/unreachable", name=name)
    for name in names:
        fleet.hub_says(False, name)
    fleet.await_taint(name="b")
    fleet.assert_nothing_more_is_sent([("b", 200)])
    assert set(Action.objects.filter(outcome="skipped").values_list("name", "code")) == {
        ("c", "closed_by_hub"),
        ("east", "closed_by_hub"),
    }
    evaluate_alerts()
    assert not Alert.objects.filter(kind="capped").exists()

    fleet.hub_says(True, *names)
    for name in names:
        fleet.set_taints(*{TAINT_KEY} & fleet.taints(name).keys(), name=name)
    fleet.worker.poll_until(lambda: not any(member.closed_by_hub for member in Member.objects.all()))
    fleet.assert_nothing_more_is_sent([("b", 200)])
    assert [name for name in names if fleet.taints(name)] == ["b"]


def test_members_that_their_hub_has_closed_are_not_the_open_one_that_remains(fleet):
    for name in ("b", "c"):
        fleet.set_taints("cluster.karmada.io/unreachable", name=name)
    fleet.nodes_ready(False)
    fleet.assert_nothing_more_is_sent()
    assert Action.objects.get().code == "last_member"
    fleet.set_taints(name="c")
    fleet.await_taint()


def test_pipelines_hear_no_after_two_polls_while_the_taint_still_waits(fleet):
    set_policy(taint_after_seconds=3600)
    fleet.nodes_ready(False)
    assert status("cluster").accepting_work is True
    fleet.worker.poll_until(lambda: status("cluster").accepting_work is False)
    fleet.assert_nothing_more_is_sent()
    held = hold("untaint")
    assert status("cluster").accepting_work is True
    end_override(held, actor="operator")
    fleet.nodes_ready(True)
    assert status("cluster").accepting_work is True
