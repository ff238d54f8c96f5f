import random
from datetime import timedelta
from urllib.parse import urlencode

import pytest

from dashboard.pages import lists
from scheduling import search
from scheduling.gate import new_delete
from scheduling.gate.audit import record_outcome
from scheduling.models import Change, Event, Outcome, SearchDigest
from scheduling.models.search import BLOCK
from scheduling.retention import prune
from scheduling.rules.reasons import Code
from tests.api.client import Api, token_for
from tests.incidents.watching import at
from tests.pages import seed
from tests.pages.reading import csv_rows, row_ids, words

pytestmark = pytest.mark.both_databases


def fill(clusters, count):
    chance = random.Random(1)
    Event.objects.bulk_create(
        Event(
            at=at(number - count),
            cluster=chance.choice(clusters),
            category=chance.choice(["state", "change"]),
            summary=f"Row {number} is Done.",
            reason=chance.choice(["Usual"] * 99 + ["100% odd_one"]),
        )
        for number in range(count)
    )


@pytest.mark.parametrize(
    ("window", "found"),
    [
        ("from=2030-01-01T01:00+01:00", [60, 0]),
        ("from=2030-01-01T01:00:00%2B01:00&to=2029-12-31T19:01-05:00", [0]),
        ("after=2030-01-01T01:00:30+0100", [60]),
        ("to=2030-01-01 00:00", [-172_800]),
        ("range=hour", [60, 0]),
    ],
)
def test_one_window_for_the_page_the_csv_and_the_api(watch, viewer, window, found):
    ids = {second: seed.action(watch.cluster, at=at(second)).pk for second in (-172_800, 0, 60)}
    watch.stop(100)
    expected = [ids[second] for second in found]
    assert row_ids(viewer.get(f"/history/?{window}")) == expected
    assert len(csv_rows(viewer.get(f"/history/?{window}&format=csv"))) == len(found)
    assert [row["id"] for row in Api(token_for("viewer")).get(f"actions/?{window}")["results"]] == expected


@pytest.mark.parametrize(
    ("window", "message"),
    [
        ("from=yesterday", "Give a time such as"),
        ("from=2030-02-30", "Give a time such as"),
        ("to=0001-01-01T00:00%2B23:00", "1970 or later"),
        ("from=2030-01-02&to=2030-01-01", "Give a time before to."),
        ("from=2999-01-01", "Give a time before now."),
        ("range=day&to=2030-01-01", "Give either a range, or from and to."),
        ("range=decade", "decade"),
    ],
)
def test_a_bad_window_is_named_everywhere(watch, viewer, window, message):
    cluster = f"clusters/{watch.cluster.pk}/"
    for path in ("history/", "incidents/", "incidents/availability/", cluster):
        response = viewer.get(f"/{path}?{window}")
        assert response.status_code == 400, path
        assert message in words(response) or "must be one of" in words(response), path
    for path in ("history/", "incidents/", "availability/", f"{cluster}usage/"):
        response = viewer.get(f"/api/v1/{path}?{window}")
        assert response.status_code == 400, path
        assert message in response.json()["detail"] or "Choose one of" in response.json()["detail"], path


def test_a_clusters_history_has_the_pauses_and_a_search_finds_its_name(watch, viewer):
    own, _ = seed.action(watch.cluster), seed.action(seed.cluster("west"))
    pause = Change.record(actor="ana", kind="pause", summary="Paused every write.")
    Change.record(actor="ana", kind="user", summary="Added a user.")
    assert sorted(row_ids(viewer.get("/history/?cluster=east"))) == [own.pk, pause.pk]
    assert "Paused every write." in words(viewer.get(f"/clusters/{watch.cluster.pk}/"))
    assert row_ids(viewer.get("/history/?q=EAS")) == [own.pk]
    assert len(csv_rows(viewer.get("/history/?q=EAS&format=csv"))) == 1


def test_a_stored_time_is_shown_in_the_readers_zone(watch, viewer):
    Change.record(actor="ana", kind="override", summary="<b> until 2030-01-01 02:00 UTC, not 2030-13-01 02:00 UTC.")
    page = viewer.get("/history/").text
    assert f'&lt;b&gt; until <time data-at="{at(7200).timestamp()}" data-as="minute">' in page


def test_a_search_by_digests_finds_what_reading_every_row_does(watch, viewer, monkeypatch):
    monkeypatch.setattr(search, "_BLOCKS_AT_ONCE", 1)
    monkeypatch.setattr(search, "_FEW", 50)
    fill([watch.cluster, *[seed.cluster("west")] * 30, None], 5 * BLOCK)
    prune(at(0))
    assert SearchDigest.objects.values("block").distinct().count() >= 3
    window = {"from": at(-1900).isoformat(), "to": at(-800).isoformat()}
    for text in ("row 7 is", "ROW 12", "% odd_", "east", "nothing"):
        for others in ({}, {"category": "state"}, window):
            query = {"q": text, **others}
            expected = [
                int(row["summary"].split()[1]) for row in csv_rows(viewer.get("/history/", query | {"format": "csv"}))
            ]
            assert expected or text != "% odd_"
            found, url = [], f"/api/v1/history/?limit=100&{urlencode(query)}"
            while url:
                page = viewer.get(url).json()
                found, url = found + page["results"], page["next"]
            assert [int(row["summary"].split()[1]) for row in found] == expected
            if len(found) > 50:
                assert row_ids(viewer.get("/history/", query | {"page": 2})) == [row["id"] for row in found[50:100]]


def test_a_search_finds_a_reason_that_came_or_changed_later(watch, viewer):
    def attempt():
        action = new_delete(watch.cluster, "delete_pod", "shop", "db-0", "uid", motive="Its claim is gone.")
        action.cause, action.outcome = "standing", Outcome.PENDING
        action.save()
        return action

    first = attempt()
    fill([watch.cluster], 3 * BLOCK)
    for action, reason in ((first, "A timeout"), (attempt(), "A webhook")):
        prune(at(0))
        record_outcome(action, Outcome.FAILED, Code.FORBIDDEN, reason)
        assert row_ids(viewer.get("/history/", {"q": reason})) == [first.pk]
    prune(at(0) + timedelta(days=400))
    assert SearchDigest.objects.values("block").distinct().count() <= 1  # That of the state which still holds.


def test_a_long_history_is_counted_only_so_far_and_can_be_paged_to_its_end(watch, viewer, monkeypatch):
    monkeypatch.setattr(lists, "_MAX_COUNTED", 100)
    fill([watch.cluster], 180)
    assert "More than 100 events" in words(viewer.get("/history/"))
    assert "151 to 180 of 180" in words(viewer.get("/history/?page=4"))
