"""A label at the hub moves a cluster to a group with the same modes, but other thresholds or windows."""

from datetime import timedelta

import pytest
from django.utils import timezone

from dashboard.services.settings import change_labels
from scheduling.groups import assign_groups, hub_and_members
from scheduling.models import Cluster, Event, Override, StateChange
from scheduling.windows import plan_windows
from tests.pages import seed
from tests.policy.files import ENFORCING, OBSERVING, PROD, apply, diff, groups, modes, relabel
from tests.policy.test_modes import member, set_modes
from tests.support.rig import status

pytestmark = [pytest.mark.django_db, pytest.mark.both_databases]

NO_TAINT, NO_CLEANUP = ("observe", "enforce"), ("enforce", "observe")


def policy(of_b="", *windows, mode="enforce"):
    """The groups a and b. Each window is its group and its kind, and is always open."""
    same = f"modes: {{taint_mode: {mode}, cleanup_mode: {mode}}}"
    always = [
        f"{{name: {kind}-{group}, group: {group}, cron: '0 * * * *', minutes: 90, overrides: [{kind}]}}"
        for group, kind in map(str.split, windows)
    ]
    return f"""
groups:
- {{name: a, match: {{labels: {{env: a}}}}, {same}}}
- {{name: b, match: {{labels: {{env: b}}}}, {same}, policy: {{{of_b}}}}}
windows: [{", ".join(always)}]
"""


def moved(text, **fields):
    member("east", {"env": "a"}, **fields)
    apply(text)
    relabel("east", env="b")
    assign_groups()
    plan_windows(timezone.now())
    assert groups()["east"] == "b"


MOVES = {
    "the same terms": (policy(), ENFORCING),
    "more patient terms": (policy("taint_after_seconds: 181, max_deletes_per_hour: 19"), ENFORCING),
    "a higher share of nodes": (policy("min_ready_percent: 100"), NO_TAINT),
    "a sooner taint": (policy("taint_after_seconds: 179"), NO_TAINT),
    "a sooner stall": (policy("stalled_after_seconds: 119"), NO_TAINT),
    "a sooner cleanup": (policy("cleanup_after_seconds: 299"), NO_CLEANUP),
    "more deletes": (policy("max_deletes_per_hour: 21"), NO_CLEANUP),
    "timers that manual does not use": (policy("taint_after_seconds: 0", mode="manual"), ("manual", "manual")),
    "into a hold": (policy("", "b taint"), NO_TAINT),
    "into a hold in manual": (policy("", "b taint", mode="manual"), ("observe", "manual")),
    "into a hold off": (policy("", "b untaint"), NO_TAINT),
    "out of a hold off": (policy("", "a untaint"), NO_TAINT),
    "out of a protection": (policy("", "a protect"), NO_CLEANUP),
    "into a protection and out of a silence": (policy("", "b protect", "a silence"), ENFORCING),
}


@pytest.mark.parametrize(("text", "expected"), MOVES.values(), ids=list(MOVES))
def test_a_mode_under_which_more_would_be_written_waits_for_an_admin(text, expected):
    moved(text)
    assign_groups()
    assert (modes("east"), bool(status("east").notice)) == (expected, "observe" in expected)
    set_modes("east", taint_mode="group", cleanup_mode="group")
    assert ("observe" in modes("east"), status("east").notice) == (False, "")


def test_the_history_names_the_label_and_the_cause():
    moved(policy("cleanup_after_seconds: 0", "a protect"))
    mode, group = Event.objects.filter(kind__in=("group", "mode"))[:2]
    assert (group.summary, mode.summary) == ("group from a to b.", "cleanup_mode from enforce to observe.")
    assert mode.reason.startswith("Its labels changed at its hub: env from a to b.")
    assert "since cleanup_after_seconds from 300 to 0 and losing the window protect-a could" in mode.reason


def test_a_label_does_not_reopen_a_cluster_during_its_maintenance(time_machine):
    moved(policy("", "a taint"))
    [hold] = Override.objects.not_over()
    assert status("east").accepting_work is False
    time_machine.move_to(hold.expires_at)
    plan_windows(timezone.now())
    assert not Override.objects.not_over().exists()


def test_a_label_does_not_open_a_failing_cluster_even_in_observe():
    moved(policy("", "b untaint", mode="observe"), taint_due_since=timezone.now())
    assert status("east").accepting_work is False
    set_modes("east", taint_mode="group")
    plan_windows(timezone.now())
    assert (status("east").accepting_work, Event.objects.filter(kind="mode").get().actor) == (True, "admin")


@pytest.mark.parametrize("by", ["label", "file"])
def test_an_admins_move_applies_at_once_and_in_their_name(by):
    east, text = member("east", {"env": "a"}), policy("taint_after_seconds: 0", "a taint")
    apply(text)
    if by == "label":
        change_labels(east, {"env": "b"}, actor="admin")
    else:
        apply(text.replace("env: a", "env: c").replace("env: b", "env: a"))
    assert (groups()["east"], modes("east"), status("east").accepting_work) == ("b", ENFORCING, True)
    assert Event.objects.filter(kind="group").first().actor == "admin"


@pytest.mark.parametrize(("kind", "writing"), [("protect", 1), ("untaint", 1), ("taint", 1), ("silence", 0)])
def test_the_diff_says_that_a_window_which_holds_writes_back_ends(kind, writing):
    member("east", {"env": "a"})
    apply(policy("", f"a {kind}"))
    assert diff(policy()).begin_writing == ["east"] * writing
    assert diff(policy("taint_after_seconds: 5", f"a {kind}")).begin_writing == []


@pytest.mark.parametrize(("hours", "expected"), [(23, ENFORCING), (25, OBSERVING)])
def test_joining_a_hub_gives_modes_only_to_a_cluster_that_is_new(hours, expected):
    apply(PROD)
    east = seed.cluster("east", is_new=True)
    StateChange.record(east, "ready", "", timezone.now() - timedelta(hours=hours))
    seed.member(seed.cluster("hub"), east, labels={"env": "prod"})
    assign_groups()
    assert (groups()["east"], modes("east")) == ("prod", expected)


def test_a_hubs_poll_reads_its_own_members_with_all_their_contexts():
    seed.cluster("again", duplicate_of=member("east"))
    seed.member(seed.cluster("other-hub"), seed.cluster("west"))
    chosen = Cluster.objects.filter(hub_and_members(status("hub")))
    assert [each.name for each in chosen] == ["again", "east", "hub"]
