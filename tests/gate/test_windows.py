"""Planned overrides and recurring windows, on stored rows. The real hub and pod are in the tests beside this."""

from datetime import UTC, datetime, timedelta

import pytest
from django.core.exceptions import ValidationError
from django.utils import timezone

from dashboard.services.overrides import end_override, place_override
from scheduling.alerts.inputs import ending_overrides, silences
from scheduling.models import Cluster, Event, Override, Window
from scheduling.windows import plan_windows, record_starts_and_expiries
from tests.api.client import Api, token_for
from tests.api.rows import add_cluster
from tests.support.rig import status

pytestmark = [pytest.mark.django_db, pytest.mark.both_databases]

SATURDAY = datetime(2027, 1, 9, 2, tzinfo=UTC)
HOUR = timedelta(hours=1)


@pytest.fixture
def go(time_machine):
    """Moves to some hours from Saturday at 02:00. Unless we are off, a worker then does its round."""

    def move(hours, off=False):
        time_machine.move_to(SATURDAY + hours * HOUR, tick=False)
        Cluster.objects.update(judged_at=timezone.now(), observed_at=timezone.now())
        if not off:
            plan_windows(timezone.now())
            record_starts_and_expiries(timezone.now())

    move(-5)
    return move


@pytest.fixture
def east(go):
    add_cluster("dev", group="dev")
    return add_cluster("east", group="prod")


def window(*overrides, name="patching", cron="0 2 * * SAT", minutes=120, group="prod"):
    return Window.objects.create(name=name, group=group, cron=cron, minutes=minutes, overrides=list(overrides))


def closed():
    return list(Cluster.objects.with_status().filter(accepting_work=False).values_list("name", flat=True))


def story():
    events = Event.objects.filter(kind="override").order_by("at", "pk")
    return [((each.at - SATURDAY) / HOUR, each.summary.partition(":")[0]) for each in events]


def hold(cluster, kind, hours, start=None):
    starts_at = None if start is None else SATURDAY + start * HOUR
    return place_override(
        actor="operator",
        cluster=cluster,
        kind=kind,
        reason="Why",
        starts_at=starts_at,
        expires_at=SATURDAY + hours * HOUR,
    )


def test_a_window_shows_ahead_and_closes_only_its_group_for_its_time(go, east):
    window("taint", "silence")
    go(-1)
    assert (closed(), silences(timezone.now()), Override.objects.planned().count()) == ([], {}, 2)
    go(0, off=True)
    assert (closed(), list(silences(timezone.now()))) == (["east"], [east.pk])
    go(1.9)
    assert (closed(), ending_overrides(timezone.now())) == (["east"], [])
    go(2)
    go(3)
    assert (closed(), Override.objects.planned().count()) == ([], 2)
    assert story() == [(0, "Started"), (0, "Started"), (2, "Expired"), (2, "Expired")]


def test_a_window_that_began_while_we_were_off_applies_for_what_is_left(go, east):
    window("taint")
    go(-1)
    go(2 * 168 + 1.5)
    assert closed() == ["east"]
    assert Override.objects.in_force().get().expires_at == SATURDAY + (2 * 168 + 2) * HOUR
    assert story() == [(0, "Started"), (2, "Expired"), (2 * 168 + 1.5, "Started")]


@pytest.mark.parametrize("when", [-1, 0.5])
def test_an_occurrence_that_a_person_ends_stays_ended_and_the_next_comes(go, east, when):
    window("taint")
    go(when)
    end_override(Override.objects.earliest("starts_at"), actor="operator")
    go(1)
    assert closed() == []
    go(168)
    assert closed() == ["east"]


@pytest.mark.parametrize(
    "change",
    [
        lambda: Window.objects.all().delete(),
        lambda: Window.objects.update(cron="30 3 * * SAT"),
        lambda: Window.objects.update(minutes=30),
        lambda: Window.objects.update(overrides=["silence"]),
        lambda: Cluster.objects.update(has_context=False),
    ],
)
def test_overrides_follow_a_change_to_the_window_or_the_fleet(go, east, change):
    window("taint")
    go(0)
    change()
    go(1)
    assert (closed(), story()[:2]) == ([], [(0, "Started"), (1, "Ended")])


def test_a_window_that_is_put_back_applies_again(go, east):
    made = window("taint")
    go(0)
    made.delete()
    go(0.5)
    assert not Override.objects.not_over().exists()
    window("taint")
    go(1)
    assert closed() == ["east"]


def test_a_window_that_starts_again_before_it_ends_is_one_override(go, east):
    window("taint", cron="* 2 * * SAT", minutes=5)
    for minute in range(-1, 64):
        go(minute / 60)
        assert closed() == ["east"] * (minute >= 0)
    go(64 / 60)
    assert (closed(), [what for _, what in story()]) == ([], ["Started", "Expired"])


def test_twins_that_two_workers_made_become_one(go, east):
    window("silence")
    go(-1)
    twin = Override.objects.get()
    twin.pk = None
    twin.save()
    go(-0.5)
    assert Override.objects.count() == 1


def test_where_holds_overlap_the_taint_stays_on(go, east):
    hold(east, "taint", 1)
    hold(east, "untaint", 3, start=-1)
    go(0)
    assert status("east").hold == "taint"
    go(1)
    assert status("east").hold == "untaint"


def test_a_person_can_hold_off_during_a_window_and_a_short_hold_on_does_not_cut_it_short(go, east):
    window("taint")
    go(0)
    hold(east, "taint", 0.25)
    go(0.5)
    assert closed() == ["east"]
    hold(east, "untaint", 1)
    go(1.5)
    assert closed() == []


def test_the_api_plans_lists_and_cancels(go, east):
    api = Api(token_for("operator"))
    body = {"cluster": "east", "kind": "taint", "reason": "Upgrade", "starts_at": "2027-01-09T03:00:00+01:00"}
    refused = api.ask("POST", "overrides/", body | {"expires_at": "2027-01-09T02:00:00Z"})
    assert (refused.status_code, "after the start" in refused.text) == (400, True)
    made = api.ask("POST", "overrides/", body | {"expires_at": "2027-01-09T04:00:00Z"}).json()
    assert (made["starts_at"], made["active"], made["planned"], closed()) == ("2027-01-09T02:00:00Z", False, True, [])
    assert [each["id"] for each in api.ask("GET", "overrides/", planned="true").json()["results"]] == [made["id"]]
    assert api.ask("DELETE", f"overrides/{made['id']}/").status_code == 204
    go(1)
    assert (closed(), story(), Override.objects.begun().count()) == ([], [(-5, "Planned"), (-5, "Cancelled")], 0)


def test_an_expiry_gets_one_row_in_the_history_at_its_own_time(go, east):
    hold(east, "silence", -4)
    go(0)
    go(1)
    assert story()[1:] == [(-4, "Expired")]


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"cron": "weekly"}, "five fields"),
        ({"timezone": "Berlin"}, "not a time zone"),
        ({"minutes": 0}, "from a minute to a week"),
        ({"overrides": ["mute"]}, "not a kind of override"),
        ({"overrides": []}, "at least one"),
        ({"overrides": ["taint", "untaint"]}, "both on and off"),
    ],
)
def test_a_bad_window_names_its_field(fields, said):
    good = {"name": "w", "cron": "0 2 * * SAT", "minutes": 5, "overrides": ["silence"]}
    with pytest.raises(ValidationError, match=said) as raised:
        Window(**good | fields).full_clean()
    assert list(raised.value.message_dict) == list(fields)
