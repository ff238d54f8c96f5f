from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import resolve, reverse
from django.utils import timezone

from dashboard.pages.lists import PAGE_SIZE
from scheduling.models import Node
from tests.pages import seed
from tests.pages.reading import csv_rows, row_ids, words
from tests.pages.site import LISTS, addresses

QUERIES = {
    "fleet": 24,
    "capacity": 15,
    "queues": 12,
    "pools": 13,
    "namespaces": 13,
    "nodes": 13,
    "reservations": 14,
    "findings": 16,
    "pending": 12,
    "incidents": 11,
    "history": 11,
    "overrides": 13,
    "alerts": 14,
    "modes": 13,
    "links": 11,
    "cluster": 38,
    "node": 11,
    "pending_group": 11,
    "event": 10,
}


def count_queries(client, url):
    with CaptureQueriesContext(connection) as queries:
        response = client.get(url)
        if response.streaming:
            csv_rows(response)
    return len(queries)


@pytest.mark.slow
def test_query_counts_are_pinned_and_do_not_grow_with_rows(admin):
    def counts(cluster):
        urls = addresses(cluster)
        pages = {name: urls[name] for name in (*LISTS, "cluster", "node", "pending_group", "event")}
        exports = {f"{name}.csv": f"{urls[name]}?format=csv" for name in LISTS}
        return {name: count_queries(admin, url) for name, url in (pages | exports).items()}

    few = counts(seed.fleet())
    assert counts(seed.fleet(clusters=6, rows=12, prefix="more")) == few
    assert {name: count for name, count in few.items() if not name.endswith(".csv")} == QUERIES


@pytest.mark.parametrize("name", LISTS)
@pytest.mark.slow
def test_every_list_sorts_searches_and_exports(viewer, name):
    url = reverse(name)
    assert 'class="empty"' in viewer.get(url).text
    seed.fleet(clusters=2, rows=2)
    every = row_ids(viewer.get(url))
    assert len(csv_rows(viewer.get(url, {"format": "csv"}))) == len(every) > 1
    for column in resolve(url).func.listing.all_columns():
        for sort in (column.sort, f"-{column.sort}") if column.sort else ():
            assert sorted(row_ids(viewer.get(url, {"sort": sort}))) == sorted(every)
    assert 0 < len(row_ids(viewer.get(url, {"cluster": "member-0"}))) < len(every)
    assert "matches" in words(viewer.get(url, {"q": "no such thing"}))


def test_paging_keeps_the_order_and_the_export_has_every_page(viewer):
    seed.fleet(rows=PAGE_SIZE + 5)
    query = {"sort": "-cpu_percent"}
    first, second = (viewer.get("/nodes/", query | {"page": page}) for page in (1, 2))
    expected = list(Node.objects.order_by("-cpu_percent", "pk"))
    assert row_ids(first) + row_ids(second) == [node.pk for node in expected]
    assert "51 to 55 of 55" in words(second)
    assert "?sort=-cpu_percent&amp;page=2" in first.text
    exported = csv_rows(viewer.get("/nodes/", query | {"page": 2, "format": "csv"}))
    assert [row["name"] for row in exported] == [node.name for node in expected]


def test_amounts_sort_as_numbers(viewer):
    cluster = seed.cluster("one")
    rows = [seed.reservation(cluster, index) for index in range(3)]
    for row, cpu in zip(rows, (9000, 10_000, 500), strict=True):
        row.remaining = {"cpu": cpu}
        row.save()
    assert row_ids(viewer.get("/reservations/", {"sort": "-remaining__cpu"})) == [rows[i].pk for i in (1, 0, 2)]


def test_csv_has_plain_values(viewer):
    seed.fleet()
    (row,) = csv_rows(viewer.get("/nodes/?format=csv"))
    assert (row["used_cpu_millicores"], row["used_memory_bytes"]) == ("3250", str(5 * 2**30))
    assert (row["cluster"], row["ready"], row["old_data"]) == ("member-0", "true", "false")


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("/?state=fine", "State: Select a valid choice. fine is not"),
        ("/?tainted=ture", "Tainted: write true or false."),
        ("/?sort=owner", "Sort: choose one of name,"),
        ("/?sort=--name&format=csv", "Sort: choose one of name,"),
        ("/nodes/?clsuter=member-0", "clsuter: there is no such filter. This list takes cluster, cordoned,"),
        ("/nodes/?clsuter=member-0&format=csv", "clsuter: there is no such filter."),
        ("/nodes/?cluster=a&cluster=member-0&format=csv", "cluster: give it only once."),
        ("/nodes/?cluster=a&cluster=", "cluster: give it only once."),
        ("/nodes/?format=json", "format: write csv, or leave it out."),
        ("/history/?after=yesterday", "After: Give a time such as"),
        ("/nodes/?q=%00", "Search: Null characters are not allowed."),
    ],
)
def test_a_bad_filter_is_named_and_shows_no_rows(viewer, url, message):
    seed.fleet()
    response = viewer.get(url)
    assert (response.status_code, row_ids(response)) == (400, [])
    assert message in words(response)


def test_a_filter_without_a_menu_shows_as_a_chip(viewer):
    seed.fleet(rows=3)
    response = viewer.get("/nodes/?zone=zone-1&ready=true")
    assert len(row_ids(response)) == 1
    assert 'href="?ready=true" title="Drop this filter">Zone: zone-1' in response.text


def test_overrides_list_those_in_force_unless_asked(viewer):
    cluster = seed.cluster("one")
    active, expired = seed.override(cluster), seed.override(cluster, expires_at=timezone.now() - timedelta(seconds=1))
    assert row_ids(viewer.get("/overrides/")) == [active.pk]
    assert row_ids(viewer.get("/overrides/?active=false")) == [expired.pk]
