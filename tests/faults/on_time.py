"""No window or planned override is lost, doubled, or applied outside its time."""

import time
from collections import Counter

from tests.faults.fleet import ENFORCED, HUB, MANUAL, PATCHED, PLANNED
from tests.faults.timetable import WINDOWS

HOLD_WITHIN_SECONDS = 40  # After refusals the gate waits for up to 20 polls.
_HISTORY = "SELECT cluster_id, at, split_part(summary, ' until ', 1) FROM scheduling_event WHERE kind = 'override'"
_LABELS = {"taint": "Hold the taint on", "protect": "Protect from cleanup", "silence": "Silence alerts"}


def check_holds(run, since):
    """Call it until it passes. Waiting for a hold to end is no way to pass, if it stood for long enough."""
    timetable, began = run.on_call.timetable, time.time()
    tainted, in_doubt = run.fleet.tainted(), run.unsettled()
    clusters = {each["name"]: each for each in run.stack.list("clusters")}
    now = time.time()
    for member in (PATCHED, PLANNED):
        surely, possibly = (ask(member, "taint", began, now) for ask in (timetable.surely, timetable.possibly))
        if surely and clusters[member]["accepting_work"]:
            raise RuntimeError(f"The deploy gate of {member} is open during its hold")
        if member in in_doubt or (member in tainted) in (surely, possibly):
            continue
        unchanged = timetable.surely(member, "taint", since, now) == timetable.possibly(member, "taint", since, now)
        if unchanged and now - since > HOLD_WITHIN_SECONDS:
            raise RuntimeError(f"The taint on {member} does not follow its hold")
        raise AssertionError(f"The taint on {member} does not follow its hold yet")
    return True


def check_writes(run, matched):
    """The gate decides at some moment between an Action's making and its sending."""
    timetable = run.on_call.timetable
    for write in matched:
        decided = write.action.at.timestamp(), write.action.sent_at.timestamp()
        if write.kind == "delete_pod":
            assert not timetable.surely(write.cluster, "protect", *decided), f"Deleted while protected: {write}"
        elif write.kind == "untaint":
            assert not timetable.surely(write.name, "taint", *decided), f"Lifted during a hold: {write}"
        elif write.name in (PATCHED, PLANNED):
            assert timetable.possibly(write.name, "taint", *decided), f"Tainted outside a hold: {write}"


def check_silences(run):
    """Returns how many alerts were silenced, and how many were not."""
    timetable, seen = run.on_call.timetable, Counter()
    # A recovery follows its alert, and no silence mutes the end of an override.
    for alert in run.stack.sql(
        "SELECT a.*, c.name FROM scheduling_alert a JOIN scheduling_cluster c ON c.id = a.cluster_id"
        " WHERE kind NOT IN ('recovered', 'override_ending')"
    ):
        at = alert.at.timestamp()
        if alert.silence:
            assert timetable.possibly(alert.name, "silence", at, at), f"Silenced outside a silence: {alert}"
        elif alert.name in _always_there(run) and not _was_renamed(run, alert.name, at):
            assert not timetable.surely(alert.name, "silence", at, at), f"Not silenced: {alert}"
        seen[bool(alert.silence)] += 1
    return seen[True], seen[False]


def check_rows(run):
    """Each has one row, with its own times, and the history tells its start and its expiry once."""
    timetable = run.on_call.timetable
    rows = run.stack.sql(
        "SELECT o.*, c.name AS on FROM scheduling_override o JOIN scheduling_cluster c ON c.id = cluster_id"
    )
    by_id, expired = {row.id: row for row in rows}, []
    for override, spell in timetable.planned:
        assert override["id"] in by_id, f"A planned override was lost: {override}"
        row = by_id[override["id"]]
        assert (row.on, row.expires_at.timestamp()) == (override["cluster"], spell.end), row
        assert row.starts_at.timestamp() == spell.start if row.starts_at else spell.start <= spell.surely_from, row
        if spell.end < spell.surely_until:
            assert row.ended_at is None, f"Ended by nobody: {row}"
        if spell.end < timetable.opened.surely_until and row.ended_at is None:
            expired.append(row)
        assert row.ended_at or spell.end <= spell.possibly_until, f"Its end was lost: {row}"
    assert sum(row.reason == "planned" for row in rows) == len(timetable.planned), "A planned override was doubled"

    for name, window in WINDOWS.items():
        spells = {spell.end: spell for spell in timetable.occurrences(name)}
        placed = [row for row in rows if row.window == name]
        for row in placed:
            spell = spells.get(row.expires_at.timestamp())
            assert spell, f"Outside its window: {row}"
            assert row.starts_at.timestamp() >= spell.start, f"Before its window: {row}"
            assert window["group"] in ("", row.on), f"Outside its group: {row}"
        for cluster in [window["group"]] if window["group"] else _always_there(run):
            for kind in window["overrides"]:
                for end, spell in spells.items():
                    if spell.surely_from < end < spell.surely_until:
                        own = [
                            row
                            for row in placed
                            if (row.on, row.kind, row.expires_at.timestamp()) == (cluster, kind, end)
                        ]
                        expired += _check_occurrence(run, cluster, spell, own)

    history = Counter(map(tuple, run.stack.sql(_HISTORY)))
    starts = Counter(
        (row.cluster_id, row.starts_at, f"Started: {_LABELS[row.kind]}") for row in expired if row.starts_at
    )
    ends = Counter((row.cluster_id, row.expires_at, f"Expired: {_LABELS[row.kind]}.") for row in expired)
    for line, count in (starts + ends).items():
        # Another, which was ended early, may have started at the same moment.
        twins = sum((row.cluster_id, row.starts_at) == line[:2] for row in rows if row.ended_at)
        assert count <= history[line] <= count + twins, f"The history has {line} {history[line]} times"


def _check_occurrence(run, cluster, spell, rows):
    """Returns its row. While a cluster is between two contexts it is in no window, so it may then have several."""
    if _was_renamed(run, cluster, spell.start, spell.end):
        assert sum(row.ended_at is None for row in rows) <= 1, f"Doubled: {rows}"
        return []
    assert len(rows) == 1, f"{cluster} has {len(rows)} rows for {spell}: {rows}"
    assert rows[0].ended_at is None, f"Ended by nobody: {rows}"
    assert rows[0].starts_at.timestamp() <= max(spell.start, spell.surely_from), f"It started late: {rows}"
    return rows


def _always_there(run):
    return {HUB, *run.fleet.foreign_taints}


def _was_renamed(run, cluster, since, until=None):
    return cluster in (ENFORCED, MANUAL) and any(
        began <= (until or since) and since <= ended for began, ended in run.renames
    )
