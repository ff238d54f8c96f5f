"""Recurring windows and planned overrides, with our own account of when each applies."""

import json
import math
import time
from dataclasses import dataclass
from datetime import UTC, datetime

import yaml

from tests.faults.fleet import FLAPPING, HUB, PATCHED, PLANNED

# Each lasts a minute, and opens when the minutes of the hour leave `rest` after a division by `every`.
WINDOWS = {
    "freeze": {"group": HUB, "every": 2, "rest": 0, "overrides": ["protect"]},
    "patching": {"group": PATCHED, "every": 2, "rest": 1, "overrides": ["taint", "silence"]},
    "quiet": {"group": "", "every": 3, "rest": 0, "overrides": ["silence"]},
}
# For each kind, the cluster that it is planned on and for how many seconds.
PLANS = {"taint": (PLANNED, (4, 15, 60)), "protect": (HUB, (4, 10)), "silence": (FLAPPING[0], (4, 15))}


@dataclass
class Spell:
    """A request takes effect at some moment while it is under way, so a spell has an inner and an outer span."""

    start: float
    end: float
    surely_from: float
    surely_until: float
    possibly_until: float

    def covers(self, since, until):
        return max(self.start, self.surely_from) <= since and until < min(self.end, self.surely_until)

    def touches(self, since, until):
        return max(self.start, since) <= min(self.end, self.possibly_until, until)


class Timetable:
    def __init__(self, stack, random):
        self._stack, self._random = stack, random
        self.planned = []  # Each override as it was accepted, with its spell.
        self.opened = None  # The life of the windows.

    def open(self):
        """This also puts the policy's defaults back, so it comes first."""
        windows = [
            {"name": name, "cron": f"{each['rest']}-59/{each['every']} * * * *", "minutes": 1}
            | {key: each[key] for key in ("group", "overrides") if each[key]}
            for name, each in WINDOWS.items()
        ]
        groups = [
            {"name": HUB, "match": {"names": [HUB]}, "policy": {"max_deletes_per_hour": 1000}},
            {"name": PATCHED, "match": {"names": [PATCHED]}},
        ]
        began = time.time()
        self._apply({"groups": groups, "windows": windows})
        self.opened = Spell(began, math.inf, time.time(), math.inf, math.inf)

    def close(self):
        policy = yaml.safe_load(self._stack.send("GET", "policy/export/")["file"])
        self.opened.surely_until = time.time()
        self._apply(policy | {"windows": []})
        self.opened.possibly_until = time.time()
        for override, spell in self.planned:
            if spell.touches(time.time(), math.inf):
                self._end(override, spell)

    def plan_ahead(self):
        """One of each kind at a time. Some are cancelled, most likely before they start."""
        for kind, (cluster, lengths) in PLANS.items():
            if any(each["kind"] == kind and spell.touches(time.time(), math.inf) for each, spell in self.planned):
                continue
            start = round(time.time()) + self._random.randint(3, 8)
            end = start + self._random.choice(lengths)
            times = {"starts_at": _stamp(start), "expires_at": _stamp(end)}
            answer = self._stack.call(
                "POST", "overrides/", {"cluster": cluster, "kind": kind, "reason": "planned", **times}, role="operator"
            )
            if answer.status_code == 400 and time.time() >= end:
                continue
            assert answer.ok, answer.text
            self.planned.append((answer.json(), Spell(start, end, time.time(), math.inf, math.inf)))
            if self._random.random() < 0.2:
                self._end(*self.planned[-1])

    def occurrences(self, window):
        """From the opening to the next few minutes."""
        every, rest, opened = WINDOWS[window]["every"], WINDOWS[window]["rest"], self.opened
        for minute in range(int(opened.start // 60), int(time.time() // 60) + 4):
            if minute % every == rest:
                start, end = max(minute * 60, opened.start), minute * 60 + 60
                yield Spell(start, end, opened.surely_from, opened.surely_until, opened.possibly_until)

    def spells(self, cluster, kind):
        found = [spell for each, spell in self.planned if (each["cluster"], each["kind"]) == (cluster, kind)]
        for name, window in WINDOWS.items():
            if window["group"] in ("", cluster) and kind in window["overrides"]:
                found += self.occurrences(name)
        return found

    def surely(self, cluster, kind, since, until):
        """Whether such an override was in force all that time."""
        return any(spell.covers(since, until) for spell in self.spells(cluster, kind))

    def possibly(self, cluster, kind, since, until):
        return any(spell.touches(since, until) for spell in self.spells(cluster, kind))

    def _apply(self, policy):
        self._stack.send("POST", "policy/apply/", {"file": json.dumps(policy)})

    def _end(self, override, spell):
        spell.surely_until = time.time()
        self._stack.send("DELETE", f"overrides/{override['id']}/")
        spell.possibly_until = time.time()


def _stamp(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat()
