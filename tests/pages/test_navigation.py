import re

import pytest

from tests.pages import seed

pytestmark = pytest.mark.django_db


def current(response):
    return re.findall(r'<a [^>]*aria-current="page">([\w ]*\w)', response.text)


def test_pages_for_what_the_fleet_lacks_are_not_offered(viewer):
    def offered():
        page = viewer.get("/capacity/").text
        return [f'href="/{name}/"' in page for name in ("queues", "reservations", "nodes")]

    assert offered() == [False, False, True]
    assert (current(viewer.get("/queues/")), current(viewer.get("/reservations/"))[-1]) == (["Queues"], "Reservations")
    seed.fleet()
    assert offered() == [True, True, True]


@pytest.mark.parametrize(
    ("path", "marked"),
    [
        ("/", ["Fleet"]),
        ("/nodes/", ["Capacity", "Nodes"]),
        ("/alerts/", ["Incidents", "Alerts"]),
        ("/pulse/?path=/fit/", ["Fit"]),
    ],
)
def test_the_bar_and_the_tabs_mark_the_page(viewer, path, marked):
    assert current(viewer.get(path)) == marked
