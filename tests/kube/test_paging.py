"""A list's next page is asked for as soon as the one before it begins to arrive."""

import asyncio
import json
from contextlib import closing

import pytest

from scheduling.kinds.pod import PODS
from scheduling.kube import listing, loop, paging
from scheduling.kube.client import Client
from scheduling.kube.config.kubeconfig import Catalog
from scheduling.kube.errors import Unreachable
from tests.support.fill import fill

PAGES = 8


class Server:
    """Stands in for a client. A page has one item, which is its number, and takes some rounds of the loop to arrive."""

    def __init__(self, multiplexed=True, hint=None, failing=None):
        self.multiplexed, self.hint, self.failing = multiplexed, hint, failing
        self.asked, self.open, self.most_open = [], 0, 0

    async def read_packed(self, path, *, query, timeout, on_start):
        self.asked.append(number := int(query.get("continue", 0)))
        self.open += 1
        self.most_open = max(self.most_open, self.open)
        try:
            on_start(self.page(number, self.hint or number + 1))
            for _ in range(20):
                await asyncio.sleep(0)
        finally:
            self.open -= 1
        if number == self.failing:
            raise Unreachable("cut short")
        return self.page(number, number + 1)

    async def unpack(self, packed):
        return packed

    def page(self, number, following):
        metadata = {"resourceVersion": "7", "continue": "" if number == PAGES - 1 else str(following)}
        return json.dumps({"kind": "PodList", "metadata": metadata, "items": [number]}, separators=",:").encode()

    def listed(self):
        items = []
        try:
            assert loop.run(listing.read_list(self, PODS, lambda raw: items.append(int(bytes(raw))))) == "7"
        finally:
            loop.run(asyncio.sleep(0))
            assert (self.open, paging._asked_early) == (0, set())
        return items


@pytest.mark.parametrize(("multiplexed", "quick_seconds", "most_open"), [(True, 600, 2), (False, 600, 1), (True, 0, 1)])
def test_pages_travel_together_only_on_one_fast_connection(monkeypatch, multiplexed, quick_seconds, most_open):
    monkeypatch.setattr(paging, "_QUICK_PAGE_SECONDS", quick_seconds)
    server = Server(multiplexed)
    assert server.listed() == server.asked == list(range(PAGES))
    assert min(server.most_open, 2) == most_open
    assert server.most_open <= 1 + paging._MAX_ASKED_EARLY


def test_a_wrong_hint_costs_a_request_and_changes_nothing(monkeypatch):
    monkeypatch.setattr(paging, "_QUICK_PAGE_SECONDS", 600)
    server = Server(hint=99)
    assert server.listed() == list(range(PAGES))
    assert sorted(server.asked) == [*range(PAGES), 99]


@pytest.mark.parametrize("failing", range(PAGES))
def test_a_list_fails_with_any_of_its_pages_and_leaves_no_request_open(failing):
    with pytest.raises(Unreachable, match="cut short"):
        Server(failing=failing).listed()


@pytest.mark.real
@pytest.mark.parametrize("size", [4, 40], ids=["plain", "compressed"])
def test_a_real_server_names_the_next_page_in_its_first_bytes(lab, cluster, tmp_path, monkeypatch, size):
    monkeypatch.setattr(listing, "PAGE_SIZE", size)
    monkeypatch.setattr(listing, "PAGE_BYTES", 0)
    monkeypatch.setattr(paging, "_QUICK_PAGE_SECONDS", 600)
    fill(cluster, nodes=1, pods=4 * size)
    early, ask_early = [], paging.PageRequests._ask_early

    def counted(self, start):
        before = len(self._asked)
        ask_early(self, start)
        early.append(len(self._asked) - before)

    monkeypatch.setattr(paging.PageRequests, "_ask_early", counted)
    [context] = Catalog([str(lab.kubeconfig(tmp_path / "config", [cluster]))]).read().contexts.values()
    names = []
    with closing(Client(context)) as client:
        loop.run(listing.read_list(client, PODS, lambda raw: names.append(json.loads(bytes(raw))["metadata"]["name"])))
    expected = cluster.api.items(f"/api/v1/pods?fieldSelector={PODS.selection.get('fieldSelector', '')}")
    assert names == [each["metadata"]["name"] for each in expected]
    assert early[:2] == [0, 1]
