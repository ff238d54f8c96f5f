import random

import pytest

from scheduling.gate.guards import taint_cap_usage
from scheduling.kinds.member import TAINT_KEY
from scheduling.models import Policy
from scheduling.rules.caps import CapUsage, taint_cap
from scheduling.rules.readiness import Readiness, State
from scheduling.rules.taints import TaintClock, advance, rewritten, wanted
from tests.rules.builders import NOW, SECOND

DOWN = Readiness(State.NOT_READY, ())
UP = Readiness(State.READY, (), recovering=True)
BLIND = Readiness(State.UNKNOWN, ())
EMPTY_WITH_PODS_WAITING = Readiness(State.DEGRADED, ())
GAP = "gap"
DUE = [(0, DOWN), (180, DOWN)]

STORIES = {
    "just inside the delay": ([(0, DOWN), (179, DOWN)], None),
    "the delay is used up": (DUE, True),
    "a good moment starts it again": ([(0, DOWN), (100, UP), (101, DOWN), (280, DOWN)], None),
    "unknown starts it again": ([(0, DOWN), (100, BLIND), (101, DOWN), (280, DOWN)], None),
    "a gap starts it again": ([(0, DOWN), (9000, DOWN, GAP), (9179, DOWN)], None),
    "and it then runs out": ([(0, DOWN), (9000, DOWN, GAP), (9180, DOWN)], True),
    "it stays due while recovery is young": ([*DUE, (200, UP), (319, UP)], True),
    "recovery lifts it": ([*DUE, (200, UP), (320, UP)], False),
    "a relapse starts recovery again": ([*DUE, (200, UP), (300, DOWN), (301, UP), (420, UP)], True),
    "a gap starts recovery again": ([*DUE, (200, UP), (9000, UP, GAP)], True),
    "unknown neither adds nor lifts": ([*DUE, (200, BLIND), (9000, BLIND)], None),
    "and it is still due afterwards": ([*DUE, (200, BLIND), (9000, UP)], True),
    "losing the dead nodes is no recovery": (
        [*DUE, (200, EMPTY_WITH_PODS_WAITING), (900, EMPTY_WITH_PODS_WAITING)],
        True,
    ),
    "a well cluster wants none": ([(0, UP)], False),
}


@pytest.mark.parametrize(("story", "expected"), STORIES.values(), ids=list(STORIES))
def test_when_the_taint_is_wanted(story, expected):
    clock = TaintClock()
    delays = {"taint_after": 180 * SECOND, "untaint_after": 120 * SECOND}
    for seconds, readiness, *gap in story:
        clock = advance(clock, readiness, now=NOW + seconds * SECOND, after_gap=bool(gap), **delays)
    assert wanted(clock, readiness.state, None) is expected


@pytest.mark.parametrize("state", State)
def test_a_hold_wins_in_any_state(state):
    assert wanted(TaintClock(recovering_since=NOW), state, "taint") is True
    assert wanted(TaintClock(due_since=NOW), state, "untaint") is False


@pytest.mark.parametrize(
    ("members", "tainted", "percent", "words"),
    [
        (3, 0, 34, ""),
        (3, 1, 34, "cap"),
        (2, 0, 34, ""),
        (10, 0, 0, ""),
        (10, 2, 34, ""),
        (10, 3, 34, "cap"),
        (1, 0, 100, "last"),
        (3, 1, 100, ""),
        (3, 2, 100, "last"),
    ],
)
def test_the_cap(members, tainted, percent, words):
    objection = taint_cap(CapUsage(percent, tainted, members))
    reason = objection.message if objection else ""
    assert words in reason
    assert bool(reason) is bool(words)


THEIRS = {"key": "theirs", "effect": "NoSelect", "timeAdded": "2030-01-01T00:00:00Z", "newer": 1}
OURS = {"key": TAINT_KEY, "value": "NotReady", "effect": "NoSelectIfNew"}
STAMPED = OURS | {"timeAdded": "2030-01-01T00:00:00Z"}


@pytest.mark.parametrize(
    ("before", "effect", "after"),
    [
        ([THEIRS], "NoSelectIfNew", [THEIRS, OURS]),
        ([STAMPED, THEIRS], "NoSelectIfNew", [STAMPED, THEIRS]),
        ([STAMPED, THEIRS], "NoSelect", [THEIRS, OURS | {"effect": "NoSelect"}]),
        ([OURS, OURS], "NoSelectIfNew", [OURS]),
        ([OURS, THEIRS, OURS], None, [THEIRS]),
    ],
)
def test_only_our_entry_changes(before, effect, after):
    assert rewritten(before, effect) == after


@pytest.mark.parametrize("percent", [0, 34, 100])
def test_our_taints_never_cover_a_hub_in_whatever_order_it_closes_and_opens_members(percent):
    members, pick = [("", f"m{number}") for number in range(6)], random.Random(percent)
    policy, tainted = Policy(max_tainted_percent=percent).for_group(""), set()
    for _ in range(500):
        member, closed = pick.choice(members), set(pick.sample(members, pick.randint(0, 6)))
        if not taint_cap(taint_cap_usage(policy, tainted - {member}, closed, 6, for_closed_member=member in closed)):
            tainted.add(member)
    assert 0 < len(tainted) < len(members)
