"""What a file means, and what is refused."""

import json
from dataclasses import replace

import pytest
import yaml

from dashboard.services.policy_file.reading import read_policy
from dashboard.services.policy_file.values import MAX_BYTES, PolicyError
from tests.policy.files import EXAMPLE

pytestmark = pytest.mark.django_db

WINDOW = "groups: [{name: prod}]\nwindows:\n- name: w\n  cron: 0 2 * * SAT\n  minutes: 60\n  overrides: [silence]\n"
BOMB = "a: &a [x, x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"{new}: &{new} [{', '.join([f'*{old}'] * 10)}]\n" for old, new in zip("abcdefg", "bcdefgh", strict=True)
)
MISTAKES = {
    "an unknown section": ("\ngrups: []", "Line 2: unknown key 'grups'. Did you mean groups?"),
    "an unknown threshold": ("defaults:\n  taint_after: 5", "Line 2, defaults: unknown key 'taint_after'. Did you"),
    "a unit": ("defaults:\n  taint_after_seconds: 5m", "Line 2, defaults.taint_after_seconds: expected a whole"),
    "a leading zero": ("defaults: {poll_seconds: 010}", "in plain digits, found '010'"),
    "a truth for a number": ("defaults: {poll_seconds: true}", "found 'true'"),
    "a number for a truth": ("defaults: {paused: 0}", "expected true or false"),
    "out of range": ("defaults:\n\n  min_ready_percent: 101", "Line 3, defaults.min_ready_percent: Ensure this"),
    "out of range in a group": ("groups:\n- {name: a, policy: {max_deletes_per_hour: -1}}", "or equal to 0"),
    "a blank value": ("defaults:\n  poll_seconds:", "found nothing"),
    "a key twice": ("groups: []\ngroups: []", "Line 2: the key 'groups' is given twice, first on line 1"),
    "a name twice": ("groups:\n- name: a\n- name: a", "Line 3, groups[1].name: the name 'a' is already used on line 2"),
    "no name": ("groups:\n- match: {}", "Line 2, groups[0]: it needs name"),
    "a bad name": ("groups: [{name: a b}]", "'a b' is not valid"),
    "a fleet-wide setting": (
        "groups:\n- name: a\n  policy: {paused: true}",
        "Line 3, groups[0].policy.paused: this is",
    ),
    "a bad mode": ("groups:\n- name: a\n  modes: {taint_mode: on}", "Line 3, groups[0].modes.taint_mode: 'on' is not"),
    "a blank match": ("groups:\n- name: a\n  match:", "Line 3, groups[0].match: expected keys with values"),
    "no names": ("groups: [{name: a, match: {names: []}}]", "names: this is empty"),
    "a blank label": ("groups: [{name: a, match: {labels: {env: }}}]", "labels.env: expected text, found nothing"),
    "a pattern in a label": ("groups: [{name: a, match: {labels: {env: 'p*'}}}]", "'p*' is not valid"),
    "one name without a list": ("groups: [{name: a, match: {names: prod}}]", "expected a list, found 'prod'"),
    "a star without quotes": ("groups: [{name: a, match: {names: [*-prod]}}]", "in quotes"),
    "a tag": ("groups: [{name: a, match: {names: [!dev x]}}]", "as a tag"),
    "a hidden character": ('groups: [{name: a, match: {names: ["a\\0"]}}]', "cannot be seen"),
    "a window's unknown group": (f"{WINDOW}  group: prd", "Line 7, windows[0].group: There is no group 'prd'"),
    "a window's blank group": (f"{WINDOW}  group:", "Line 7, windows[0].group: expected text"),
    "a bad zone": (f"{WINDOW}  timezone: Berlin", "Line 7, windows[0].timezone: "),
    "a bad schedule": (WINDOW.replace("0 2", "0 25"), "Line 4, windows[0].cron: "),
    "a bad override": (WINDOW.replace("silence", "mute"), "Line 6, windows[0].overrides: "),
    "a route's unknown group": ("routes:\n- {group: prod, channels: [pager]}", "Line 2, routes[0].group: There is no"),
    "an unknown channel": ("routes:\n- kinds: [loss]\n  channels: [pagr]", "Line 3, routes[0].channels: There is no"),
    "an unknown kind": ("routes:\n- kinds: [lost]\n  channels: [pager]", "Line 2, routes[0].kinds: "),
    "no channel": ("routes:\n- channels: []", "Line 2, routes[0].channels: "),
    "a tag that is not text": ("defaults: !%c0%80 {}", "has a % escape that is not UTF-8"),
    "a tab": ("defaults:\n\tpoll_seconds: 5", "There is a tab here"),
    "a fence": ("```yaml\ngroups: []\n```", "There is a Markdown fence here"),
    "a no-break space": ("groups:\u00a0[]", "Line 1: expected keys with values, found 'groups:\\xa0[]'"),
    "two documents": ("groups: []\n---\nroutes: []", "Line 3: a second document"),
    "a list": ("- a", "Line 1: expected keys with values"),
    "only a comment": ("# groups: []", "The file is empty"),
    "too deep": ("groups: " + "[" * 100_000, "deeper than the limit"),
    "an alias bomb": (BOMB, "more than the limit of 20,000 values"),
    "a circle": ("groups: &a [*a]", "contains it"),
    "too large": ("#" * (MAX_BYTES + 1), "larger than the limit of 256 KiB"),
    "too many groups": ("groups:\n" + "".join(f"- name: g{n}\n" for n in range(101)), "Line 102, groups[100]: the"),
}


@pytest.mark.parametrize(("text", "message"), MISTAKES.values(), ids=list(MISTAKES))
def test_a_mistake_gives_its_line_and_cause(text, message):
    with pytest.raises(PolicyError) as refusal:
        read_policy(text.encode())
    assert message in str(refusal.value)


def test_another_encoding_is_named():
    with pytest.raises(PolicyError, match="Line 2: this is not text in UTF-8"):
        read_policy("groups: []\n# Zürich\n".encode("cp1252"))


SAVED = {
    "Notepad": EXAMPLE.replace("\n", "\r\n").encode("utf-8-sig"),
    "PowerShell": EXAMPLE.replace("\n", "\r\n").encode("utf-16"),
    "between markers": f"---\n{EXAMPLE}---\n".encode(),
    "JSON with tabs": json.dumps(yaml.safe_load(EXAMPLE), indent="\t").encode(),
}


@pytest.mark.parametrize("data", SAVED.values(), ids=list(SAVED))
def test_a_file_means_the_same_however_it_was_saved(data):
    read = read_policy(data)
    assert read == read_policy(EXAMPLE.encode())
    assert (read.groups[0].policy["taint_after_seconds"], read.windows[0]["timezone"]) == (60, "Europe/Berlin")


def test_labels_stay_as_they_were_written_also_through_an_export():
    read = read_policy(b"groups: [{name: no, match: {labels: {v: 1.10, country: no, zip: 010, empty: ''}}}]")
    assert read.groups[0].match.labels == {"v": "1.10", "country": "no", "zip": "010", "empty": ""}
    fleet_wide = {"poll_seconds": 15, "usage_retention_days": 35, "history_retention_days": 365}
    assert read_policy(replace(read, defaults=read.defaults | fleet_wide).as_yaml().encode()).groups == read.groups


def test_groups_can_share_values_with_anchors():
    text = b"""
groups:
- {name: a, policy: &strict {taint_after_seconds: 1, min_ready_percent: 90}}
- {name: b, policy: {taint_after_seconds: 2, <<: *strict}}
"""
    assert read_policy(text).groups[1].policy == {"taint_after_seconds": 2, "min_ready_percent": 90}
